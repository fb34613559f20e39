# The tests' own back end: kernels compiled for the host, under sanitizers. See tests/emulator/.
GPU_DESCRIPTION := emulated GPUs

# A sanitized stack could not be switched cheaply, and the bounds checks cover local arrays anyway. The checks
# left out cost the most to compile and find the least.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize=vptr,null,pointer-overflow,object-size \
    -fno-sanitize-recover=all --param=asan-stack=0 -fno-sanitize-address-use-after-scope
## EMULATED_FLAGS: optimisation and debugging flags for check-emulated
EMULATED_FLAGS ?= -Og -g1
override CFLAGS := $(EMULATED_FLAGS) $(SANITIZERS)
INCLUDES += -Itests -DKILN_EMULATED
ISAS := baseline

GPU_COMMAND = $(CXX) -x c++ -std=c++17 -fno-exceptions -fno-rtti -fno-strict-aliasing -fno-threadsafe-statics \
    $(WARNINGS) -Wno-unknown-pragmas -Wno-maybe-uninitialized $(INCLUDES) $(CFLAGS)
GPU_LIBRARIES := $(SANITIZERS) -lstdc++ -lpthread
LEFT_OUT_SOURCES = $(NATIVE_ONLY_SOURCES)
HOST_SOURCES += $(wildcard tests/emulator/*.c)

# Only the library is on trial, so the scheduler and the references run at full speed.
$(BUILD)/obj/tests/%.c.o: FILE_FLAGS += -O2 -fno-sanitize=all
