// The runtime table of CUDA and HIP.
#include "runtime/device.h"
#include "runtime/gpu/api.cuh"

#include <stdio.h>

#define GPU KILN_GPU_API

using kiln::NativeStream;
using kiln::OnDevice;
using kiln::status_of;

namespace {

#ifdef __HIP__

constexpr const char *vendor = "AMD";
using NativeProperties = hipDeviceProp_t;

void read_vendor_properties(const NativeProperties &native, kiln_properties *properties) {
    properties->shared_bytes = native.sharedMemPerBlock;
}

kiln_status refuse_uncovered(const NativeProperties &native) {
    return kiln_fail(KILN_NO_DEVICE, "this build has no code for %s; rebuild with make hip HIP_ARCH=%s",
                     native.name, native.gcnArchName);
}

hipError_t allocate_pinned(void **data, size_t bytes) {
    return hipHostMalloc(data, bytes, hipHostMallocPortable | hipHostMallocMapped);
}

hipError_t release_pinned(void *data) {
    return hipHostFree(data);
}

bool is_reachable(const hipPointerAttribute_t &pointer, int index) {
    return pointer.devicePointer && (pointer.hostPointer || pointer.device == index);
}

hipError_t start_kernel(const void *kernel, const kiln_grid *grid, void **arguments, NativeStream stream) {
    return hipLaunchKernel(kernel, dim3(grid->blocks), dim3(grid->threads), arguments, grid->shared_bytes,
                           stream);
}

kiln_status count_clusters(const void *kernel, kiln_properties *properties) {
    return KILN_OK;
}

// HIP 5 has no events that reach out of a graph.
kiln_status record_on_replay(int index, kiln_event event, kiln_stream stream) {
    return kiln_fail(KILN_INVALID_ARGUMENT, "calls on cached tables cannot be captured on an AMD GPU");
}

constexpr auto await_on_replay = record_on_replay;

using PointerAttributes = hipPointerAttribute_t;

#else

constexpr const char *vendor = "NVIDIA";
using NativeProperties = cudaDeviceProp;

void read_vendor_properties(const NativeProperties &native, kiln_properties *properties) {
    properties->architecture = native.major * 10 + native.minor;
    properties->shared_bytes = native.sharedMemPerBlockOptin;
}

kiln_status refuse_uncovered(const NativeProperties &native) {
    return kiln_fail(KILN_NO_DEVICE, "this build has no code for %s; rebuild with make CUDA_ARCH=%d%d",
                     native.name, native.major, native.minor);
}

cudaError_t allocate_pinned(void **data, size_t bytes) {
    return cudaHostAlloc(data, bytes, cudaHostAllocPortable | cudaHostAllocMapped);
}

cudaError_t release_pinned(void *data) {
    return cudaFreeHost(data);
}

bool is_reachable(const cudaPointerAttributes &pointer, int index) {
    return pointer.type == cudaMemoryTypeDevice ? pointer.device == index
                                                : pointer.type != cudaMemoryTypeUnregistered;
}

cudaError_t start_kernel(const void *kernel, const kiln_grid *grid, void **arguments, NativeStream stream) {
    constexpr size_t shared_without_asking = 32 << 10; // 48 KiB, less room for static shared memory
    if (grid->shared_bytes > shared_without_asking) {
        cudaFuncAttributes function;
        cudaError_t error = cudaFuncGetAttributes(&function, kernel);
        if (error == cudaSuccess && (size_t)function.maxDynamicSharedSizeBytes < grid->shared_bytes) {
            // Ask for all there is, so that threads which want different amounts cannot undo each other.
            int device = 0, most = 0;
            cudaGetDevice(&device);
            cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
            error = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                         most - (int)function.sharedSizeBytes);
        }
        if (error != cudaSuccess)
            return error;
    }
    cudaLaunchAttribute attributes[2] = {};
    cudaLaunchConfig_t config = {
        dim3(grid->blocks), dim3(grid->threads), grid->shared_bytes, stream, attributes, 0};
    if (grid->early) {
        attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
        attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
    }
    if (grid->cluster_blocks) {
        attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
        attributes[config.numAttrs++].val.clusterDim = {(unsigned)grid->cluster_blocks, 1, 1};
    }
    return cudaLaunchKernelExC(&config, kernel, arguments);
}

// A cluster lies within one group of multiprocessors, and the groups' sizes differ from card to card.
kiln_status count_clusters(const void *kernel, kiln_properties *properties) {
    if (properties->architecture != 90)
        return KILN_OK;
    const int shared = (int)properties->shared_bytes;
    cudaError_t error = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, shared);
    for (unsigned size = 1; size <= KILN_MAX_CLUSTER && error == cudaSuccess; size++) {
        cudaLaunchAttribute cluster = {cudaLaunchAttributeClusterDimension};
        cluster.val.clusterDim = {size, 1, 1};
        const cudaLaunchConfig_t config = {dim3(size), dim3(32), (size_t)shared, nullptr, &cluster, 1};
        error = cudaOccupancyMaxActiveClusters(&properties->resident_clusters[size], kernel, &config);
    }
    return status_of(error, "count the GPU's clusters");
}

kiln_status record_on_replay(int index, kiln_event event, kiln_stream stream) {
    const OnDevice current(index);
    return status_of(
        cudaEventRecordWithFlags(cudaEvent_t(event), NativeStream(stream), cudaEventRecordExternal),
        "capture an event");
}

kiln_status await_on_replay(int index, kiln_event event, kiln_stream stream) {
    const OnDevice current(index);
    return status_of(cudaStreamWaitEvent(NativeStream(stream), cudaEvent_t(event), cudaEventWaitExternal),
                     "capture a wait for an event");
}

using PointerAttributes = cudaPointerAttributes;

#endif

// The driver can describe this only if the build has code for the current GPU.
__global__ void probe() {}

kiln_status count(int *devices) {
    const auto error = GPU(GetDeviceCount)(devices);
    if (error == GPU(Success))
        return KILN_OK;
    (void)GPU(GetLastError)();
    return kiln_fail(KILN_NO_DEVICE, "no %s GPU with a working driver was found: %s", vendor,
                     GPU(GetErrorString)(error));
}

kiln_status describe(int index, kiln_properties *properties) {
    const OnDevice current(index);
    NativeProperties native;
    KILN_TRY(status_of(GPU(GetDeviceProperties)(&native, index), "read the GPU's properties"));
    snprintf(properties->name, sizeof properties->name, "%.127s", native.name);
    properties->multiprocessors = native.multiProcessorCount;
    properties->warp_lanes = native.warpSize;
    properties->l2_bytes = native.l2CacheSize;
    read_vendor_properties(native, properties);

    KILN_TRY(status_of(GPU(Free)(nullptr), "start the GPU"));
    GPU(FuncAttributes) attributes;
    if (status_of(GPU(FuncGetAttributes)(&attributes, reinterpret_cast<const void *>(probe)), "load kernels"))
        return refuse_uncovered(native);
    return count_clusters(reinterpret_cast<const void *>(probe), properties);
}

kiln_status allocate(int index, kiln_memory_kind kind, size_t bytes, void **data) {
    const OnDevice current(index);
    const bool pinned = kind == KILN_HOST_MEMORY;
    char action[80];
    snprintf(action, sizeof action, "allocate %zu bytes of %s memory", bytes, pinned ? "pinned host" : "GPU");
    return status_of(pinned ? allocate_pinned(data, bytes) : GPU(Malloc)(data, bytes), action);
}

void release(int index, kiln_memory_kind kind, void *data) {
    const OnDevice current(index);
    (void)(kind == KILN_HOST_MEMORY ? release_pinned(data) : GPU(Free)(data));
}

bool can_reach(int index, const void *data) {
    PointerAttributes pointer;
    return status_of(GPU(PointerGetAttributes)(&pointer, data), "look up an address") == KILN_OK &&
           is_reachable(pointer, index);
}

kiln_status copy(int index, void *to, const void *from, size_t bytes, kiln_stream stream) {
    const OnDevice current(index);
    return status_of(GPU(MemcpyAsync)(to, from, bytes, GPU(MemcpyDefault), NativeStream(stream)), "copy");
}

kiln_status fill(int index, void *to, int byte, size_t bytes, kiln_stream stream) {
    const OnDevice current(index);
    return status_of(GPU(MemsetAsync)(to, byte, bytes, NativeStream(stream)), "fill memory");
}

kiln_status synchronize(int index, kiln_stream stream) {
    const OnDevice current(index);
    return status_of(GPU(StreamSynchronize)(NativeStream(stream)), "finish the stream's work");
}

kiln_status create_stream(int index, bool is_urgent, kiln_stream *stream) {
    const OnDevice current(index);
    int lowest = 0, highest = 0;
    KILN_TRY(status_of(GPU(DeviceGetStreamPriorityRange)(&lowest, &highest), "read the streams' priorities"));
    return status_of(GPU(StreamCreateWithPriority)(reinterpret_cast<NativeStream *>(stream),
                                                   GPU(StreamNonBlocking), is_urgent ? highest : 0),
                     "create a stream");
}

void destroy_stream(int index, kiln_stream stream) {
    const OnDevice current(index);
    (void)GPU(StreamDestroy)(NativeStream(stream));
}

using NativeEvent = GPU(Event_t);

kiln_status create_event(int index, kiln_event *event) {
    const OnDevice current(index);
    return status_of(
        GPU(EventCreateWithFlags)(reinterpret_cast<NativeEvent *>(event), GPU(EventDisableTiming)),
        "create an event");
}

void destroy_event(int index, kiln_event event) {
    const OnDevice current(index);
    (void)GPU(EventDestroy)(NativeEvent(event));
}

kiln_status record_event(int index, kiln_event event, kiln_stream stream) {
    const OnDevice current(index);
    return status_of(GPU(EventRecord)(NativeEvent(event), NativeStream(stream)), "record an event");
}

kiln_status await_event(int index, kiln_event event, kiln_stream stream) {
    const OnDevice current(index);
    return status_of(GPU(StreamWaitEvent)(NativeStream(stream), NativeEvent(event), 0), "wait for an event");
}

kiln_status capture_of(int index, kiln_stream stream, uint64_t *capture) {
    const OnDevice current(index);
    GPU(StreamCaptureStatus) status = GPU(StreamCaptureStatusNone);
    unsigned long long id = 0;
    KILN_TRY(status_of(GPU(StreamGetCaptureInfo)(NativeStream(stream), &status, &id), "ask about a capture"));
    *capture = status == GPU(StreamCaptureStatusNone) ? 0 : id + 1;
    return KILN_OK;
}

kiln_status launch(int index, const void *kernel, const kiln_grid *grid, const void *arguments,
                   kiln_stream stream) {
    const OnDevice current(index);
    void *parameters[] = {const_cast<void *>(arguments)};
    return status_of(start_kernel(kernel, grid, parameters, NativeStream(stream)), "launch a kernel");
}

} // namespace

const kiln_runtime *kiln_gpu_runtime() {
    static const kiln_runtime runtime = {
        count,        describe,    allocate,      release,          can_reach,       copy,
        fill,         synchronize, create_stream, destroy_stream,   create_event,    destroy_event,
        record_event, await_event, capture_of,    record_on_replay, await_on_replay, launch};
    return &runtime;
}
