## CUDA_ARCH: the NVIDIA architectures to compile for, such as "80 90 100"
CUDA_ARCH ?= 90
## NVCCFLAGS: more flags for nvcc, such as -lineinfo
NVCCFLAGS ?=

# sm_80,sm_90 and 8.0;9.0 mean the same as "80 90".
comma := ,
cuda_numbers := $(patsubst sm_%,%,$(subst .,,$(subst ;, ,$(subst $(comma), ,$(CUDA_ARCH)))))
# Hopper's tensor-core instructions exist only in the "a" variant.
cuda_targets := $(sort $(patsubst 90,90a,$(cuda_numbers)))
ifneq ($(filter-out 8% 9% 1%,$(or $(cuda_targets),none)),)
$(error CUDA_ARCH is '$(CUDA_ARCH)', but must list architectures from 80 up, such as "80 90")
endif
cuda_root := $(abspath $(dir $(realpath $(shell command -v $(NVCC))))..)

ifeq ($(shell command -v $(NVCC))$(filter clean help gen,$(MAKECMDGOALS)),)
$(error $(NVCC) is not on PATH; install the CUDA toolkit, or leave GPU unset to build for the CPU alone)
endif

GPU_DESCRIPTION := CUDA_ARCH=$(CUDA_ARCH)
# nvcc parses <cmath> three times over. Its special functions, which no kernel uses, cost 0.2 s a file.
GPU_COMMAND = $(NVCC) -std=c++17 -O2 -D_GLIBCXX_BITS_SPECFUN_H \
    $(foreach arch,$(cuda_targets),-gencode arch=compute_$(arch),code=sm_$(arch)) \
    -Xptxas -v $(addprefix -Xcompiler=,-fPIC -fvisibility=hidden $(WARNINGS)) $(if $(WERROR),-Werror all-warnings) \
    $(INCLUDES) $(NVCCFLAGS)
GPU_LIBRARIES := -L$(cuda_root)/lib64 -L$(cuda_root)/lib -lcudart_static -lstdc++ -lpthread -lrt
