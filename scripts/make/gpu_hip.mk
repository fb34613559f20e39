## HIP_ARCH: the AMD architectures to compile for, such as "gfx90a gfx942 gfx1030"
HIP_ARCH ?= gfx90a
## HIPFLAGS: more flags for hipcc
HIPFLAGS ?=

hip_root := $(abspath $(dir $(realpath $(shell command -v $(HIPCC))))..)
ifeq ($(shell command -v $(HIPCC))$(filter clean help gen,$(MAKECMDGOALS)),)
$(error $(HIPCC) is not on PATH; install ROCm, or run scripts/setup.sh hip)
endif

GPU_DESCRIPTION := HIP_ARCH=$(HIP_ARCH)
# Left to guess, hipcc hands the work to nvcc wherever it finds one.
export HIP_PLATFORM := amd
# Neither an unrolling hint that clang does not take, nor a branch-free & of conditions, is a fault.
GPU_COMMAND = $(HIPCC) -x hip -std=c++17 -O2 $(HIP_ARCH:%=--offload-arch=%) -fPIC -fvisibility=hidden $(WARNINGS) \
    -Wno-pass-failed -Wno-bitwise-instead-of-logical $(INCLUDES) $(HIPFLAGS)
GPU_LIBRARIES := -L$(hip_root)/lib $(if $(filter-out /usr,$(hip_root)),-Xlinker -rpath=$(hip_root)/lib) -lamdhip64 -lstdc++
