# Compiles the optimizer NAME into a plug-in, with the library's flags. scripts/optimizer/build_plugin.sh runs it.
BUILD := build
GEN := gen
NVCC ?= nvcc
HIPCC ?= hipcc
GPU ?= $(if $(shell command -v $(NVCC)),cuda,$(if $(shell command -v $(HIPCC)),hip,none))
ifeq ($(filter cuda hip none,$(GPU)),)
$(error GPU is '$(GPU)', but must be cuda, hip or none)
endif

plugin.so:
include scripts/make/rules.mk
include scripts/make/gpu_$(GPU).mk
say :=

OBJECTS := $(call gpu_objects,$(wildcard $(GEN)/embedding_backward_*.cu) src/embedding/plugin/gpu.cu) \
    $(call cpu_objects,$(wildcard $(GEN)/embedding_backward_*.c) src/embedding/cpu/slab.c) \
    $(call host_objects,$(GEN)/optimizer_$(NAME).c src/embedding/plugin/entry.c)
$(BUILD)/obj/src/embedding/plugin/entry.c.o: FILE_FLAGS += -DKILN_LAYOUT=$(shell scripts/optimizer/layout.sh) \
    -DKILN_DESCRIPTION=kiln_description_of_$(NAME)

plugin.so: $(OBJECTS)
	@echo "  LINK  $(NAME) ($(GPU_DESCRIPTION))"
	$(Q)$(CC) -shared -Wl,--version-script=scripts/exports.map,-z,defs $(OBJECTS) $(LIBRARIES) $(LDFLAGS) -o $@

.PHONY: FORCE
