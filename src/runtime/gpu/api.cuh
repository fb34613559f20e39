// The vendor's host API, for the few files that call it. CUDA and HIP differ mostly in the prefix.
#pragma once

#include "runtime/base.h"

#ifdef __HIP__
#    include <hip/hip_runtime.h>
#    define KILN_GPU_API(name) hip##name
#else
#    include <cuda_runtime.h>
#    define KILN_GPU_API(name) cuda##name
#endif

namespace kiln {

using NativeStream = KILN_GPU_API(Stream_t);

inline kiln_status status_of(KILN_GPU_API(Error_t) error, const char *action) {
    if (error == KILN_GPU_API(Success))
        return KILN_OK;
    (void)KILN_GPU_API(GetLastError)(); // Otherwise the next launch would report it again.
    const bool no_memory = error == KILN_GPU_API(ErrorMemoryAllocation);
    return kiln_fail(no_memory ? KILN_OUT_OF_MEMORY : KILN_DEVICE_ERROR, "cannot %s: %s", action,
                     KILN_GPU_API(GetErrorString)(error));
}

// Makes a GPU current until the end of the scope.
class OnDevice {
public:
    explicit OnDevice(int index) : index(index) {
        if (KILN_GPU_API(GetDevice)(&previous) == KILN_GPU_API(Success) && previous != index)
            (void)KILN_GPU_API(SetDevice)(index);
    }
    ~OnDevice() {
        if (previous != index)
            (void)KILN_GPU_API(SetDevice)(previous);
    }

private:
    int index, previous = 0;
};

} // namespace kiln
