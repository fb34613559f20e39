// Compiled into each plug-in: stands in for the library's functions, and hands their work to it.
#include "embedding/plugin.h"
#include "runtime/gpu/api.cuh"

namespace {

const kiln_plugin_host *library;

__global__ void probe() {}

// The library's name for one of this plug-in's kernels, or null. HIP has one runtime for the process. With
// CUDA each side has its own, and they share only the driver's handles.
const void *shared_name_of(const void *kernel) {
#ifdef __HIP__
    return kernel;
#else
    cudaKernel_t handle;
    return cudaGetKernel(&handle, kernel) == cudaSuccess ? handle : nullptr;
#endif
}

} // namespace

void kiln_plugin_connect(const kiln_plugin_host *host) {
    library = host;
}

bool kiln_plugin_covers(const kiln_device *gpu) {
#ifdef __HIP__
    const bool same_vendor = gpu->properties.architecture == 0;
#else
    const bool same_vendor = gpu->properties.architecture != 0;
#endif
    const kiln::OnDevice current(gpu->index);
    KILN_GPU_API(FuncAttributes) attributes;
    const auto error = KILN_GPU_API(FuncGetAttributes)(&attributes, reinterpret_cast<const void *>(probe));
    (void)KILN_GPU_API(GetLastError)();
    return same_vendor && error == KILN_GPU_API(Success);
}

kiln_status kiln_launch(const kiln_device *device, const void *kernel, kiln_grid grid, const void *arguments,
                        kiln_stream stream) {
    const kiln::OnDevice current(device->index);
    const void *shared = shared_name_of(kernel);
    return shared ? library->launch(device, shared, grid, arguments, stream)
                  : library->fail(KILN_DEVICE_ERROR, "cannot load a plug-in's kernel onto %s",
                                  device->properties.name);
}

kiln_status kiln_gpu_prepare_backward(const kiln_backward_job *job, kiln_gpu_backward_args *args) {
    return library->prepare_backward(job, args);
}
