## CUDA_ARCH: the NVIDIA architectures to compile for, such as "80 90 100"
CUDA_ARCH ?= 90
## NVCCFLAGS: more flags for nvcc, such as -lineinfo
NVCCFLAGS ?=

# Hopper's tensor-core instructions exist only in the "a" variant.
cuda_targets := $(patsubst 90,90a,$(CUDA_ARCH:sm_%=%))
cuda_root := $(abspath $(dir $(realpath $(shell command -v $(NVCC))))..)

ifeq ($(shell command -v $(NVCC))$(filter clean help gen,$(MAKECMDGOALS)),)
$(error $(NVCC) is not on PATH; install the CUDA toolkit, or leave GPU unset to build for the CPU alone)
endif

GPU_DESCRIPTION := CUDA_ARCH=$(CUDA_ARCH)
GPU_COMMAND = $(NVCC) -std=c++17 -O2 $(foreach arch,$(cuda_targets),-gencode arch=compute_$(arch),code=sm_$(arch)) \
    -Xptxas -v $(addprefix -Xcompiler=,-fPIC -fvisibility=hidden $(WARNINGS)) $(if $(WERROR),-Werror all-warnings) \
    $(INCLUDES) $(NVCCFLAGS)
GPU_LIBRARIES := -L$(cuda_root)/lib64 -L$(cuda_root)/lib -lcudart_static -lstdc++ -lpthread -lrt
