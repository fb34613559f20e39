# A fuzz target is tests/fuzz/targets/FAMILY.c. The library's host code is compiled again, by clang, so that
# libFuzzer sees its branches. The kernels are the emulator's objects, which already have the sanitizers.
## FUZZ_SECONDS: how long make fuzz runs each target
FUZZ_SECONDS ?= 600
## FUZZ_RUNS: instead, this many inputs from a fixed seed
FUZZ_RUNS ?=
FUZZ_CC ?= clang
FUZZ_TARGETS := $(notdir $(basename $(wildcard $(foreach name,primitives $(FAMILIES),tests/fuzz/targets/$(name).c))))
FUZZ_SOURCES := $(wildcard tests/fuzz/*.c) tests/harness/buffers.c
FUZZ_SOURCES_embedding := tests/embedding/fixture.c tests/embedding/verify.c tests/reference/embedding.c
PROGRAM_SOURCES += $(FUZZ_SOURCES) $(FUZZ_TARGETS:%=tests/fuzz/targets/%.c)

.PHONY: fuzz
fuzz: ## fuzz the C interface on the CPU and the emulator; fuzz-FAMILY runs one target

ifeq ($(GPU),emulated)
FUZZ_SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_COMMAND = $(FUZZ_CC) -std=c11 -D_GNU_SOURCE -fopenmp -O1 -g1 -Wno-pass-failed $(INCLUDES) $(FUZZ_SANITIZERS) \
    -fsanitize=fuzzer-no-link
$(eval $(call remember,$(BUILD)/flags/FUZZ_COMMAND,FUZZ_COMMAND))
$(eval $(call compile,.c,.c.fuzz.o,CC,FUZZ_COMMAND))
watched := $(call host_objects,$(filter-out %/plugin.c,$(filter src/%,$(HOST_SOURCES))))
FUZZ_OBJECTS := $(watched:.o=.fuzz.o) $(filter-out $(watched),$(OBJECTS)) $(HARNESS_OBJECTS)

$(FUZZ_TARGETS:%=$(BUILD)/bin/fuzz_%): $(BUILD)/bin/fuzz_%: $(FUZZ_OBJECTS) $(BUILD)/flags/LINK_INPUTS \
    $$(call host_objects,tests/fuzz/targets/$$*.c $(FUZZ_SOURCES) $$(FUZZ_SOURCES_$$*))
	$(call say,LINK)
	$(Q)scripts/compile.sh $@ $(FUZZ_CC) $(filter %.o,$^) $(FUZZ_SANITIZERS) -fsanitize=fuzzer -fopenmp -lm -ldl

fuzz: $(FUZZ_TARGETS:%=fuzz-%)
fuzz-%: $(BUILD)/bin/fuzz_% FORCE
	$(Q)scripts/fuzz.sh $< $(BUILD)/fuzz/$* $(FUZZ_SECONDS) $(FUZZ_RUNS)
else
fuzz:
	$(Q)$(MAKE) GPU=emulated BUILD=$(BUILD)/emulated $@
fuzz-%: FORCE
	$(Q)$(MAKE) GPU=emulated BUILD=$(BUILD)/emulated $@
endif
