# `make help` lists the targets and variables.

## BUILD: where objects, libraries and programs go
BUILD ?= build$(if $(filter hip emulated,$(GPU)),/$(GPU))
## GEN: where generated sources go
GEN ?= gen
## GPU: the GPU back end, one of cuda, hip and none; cuda if nvcc is on PATH
GPU ?= $(if $(shell command -v $(NVCC)),cuda,none)
NVCC ?= nvcc
HIPCC ?= hipcc
## FAMILIES: the families of kernels to build
FAMILIES ?= $(notdir $(basename $(wildcard scripts/make/families/*.mk)))

ifeq ($(wildcard scripts/make/gpu_$(GPU).mk),)
$(error GPU is '$(GPU)', but must be cuda, hip or none)
endif
ifneq ($(words $(BUILD)) $(words $(GEN)),1 1)
$(error BUILD and GEN must each be one path without spaces)
endif

.PHONY: all hip gen build-report clean help FORCE
all: ## build libkiln.so and libkiln.a

include scripts/make/rules.mk
include scripts/make/gpu_$(GPU).mk
$(eval $(call add_folder,runtime))
$(eval $(call add_folder,primitives))
include $(FAMILIES:%=scripts/make/families/%.mk)
include scripts/make/library.mk
include scripts/make/tests.mk
include $(if $(filter src/embedding/%,$(HOST_SOURCES)),scripts/make/demo.mk)
include scripts/make/fuzz.mk
include scripts/make/python.mk
include scripts/make/lint.mk
include scripts/make/install.mk

hip: ## build the libraries for AMD GPUs, in build/hip
	$(Q)$(MAKE) GPU=hip BUILD=$(BUILD)/hip all

gen: $(GENERATED) ## expand templates/ into gen/

build-report: all ## print each file's compile time and size; fail past a budget or on a register spill
	$(Q)scripts/build_report.sh $(SHARED_LIBRARY) $(OBJECTS)

clean: ## remove everything that make wrote
	$(Q)scripts/clean.sh $(BUILD) $(GEN)

help: ## print this list
	@awk -f scripts/help.awk Makefile $(wildcard scripts/make/*.mk scripts/make/families/*.mk)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
