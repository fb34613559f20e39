#include "harness/gpu_tools.h"
#include "runtime/gpu/api.cuh"

#define GPU KILN_GPU_API

using kiln::NativeStream;
using kiln::status_of;

namespace {

constexpr size_t EVICTION_BYTES = size_t{256} << 20;
constexpr int CYCLES_PER_MICROSECOND = 2000;
constexpr int QUEUE_MICROSECONDS = 400;

__global__ void spin(long long cycles) {
    const long long start = clock64();
    while (clock64() - start < cycles) {
    }
}

// Reading, unlike writing, leaves the timed kernel no dirty lines to write back.
__global__ void evict_l2(uint4 *zeros, size_t count) {
    const size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count && zeros[i].x != 0)
        zeros[i].y = 1;
}

} // namespace

kiln_status gpu_graph_capture(kiln_stream stream, gpu_job *job, void *context, void **graph) {
    KILN_TRY(status_of(GPU(StreamBeginCapture)(NativeStream(stream), GPU(StreamCaptureModeGlobal)),
                       "begin a capture"));
    const kiln_status status = job(context);
    GPU(Graph_t) captured;
    const auto ended = GPU(StreamEndCapture)(NativeStream(stream), &captured);
    KILN_TRY(status);
    KILN_TRY(status_of(ended, "end a capture"));
    const auto error =
        GPU(GraphInstantiateWithFlags)(reinterpret_cast<GPU(GraphExec_t) *>(graph), captured, 0);
    (void)GPU(GraphDestroy)(captured);
    return status_of(error, "instantiate a graph");
}

kiln_status gpu_graph_replay(void *graph, kiln_stream stream) {
    return status_of(GPU(GraphLaunch)(GPU(GraphExec_t)(graph), NativeStream(stream)), "replay a graph");
}

void gpu_graph_destroy(void *graph) {
    (void)GPU(GraphExecDestroy)(GPU(GraphExec_t)(graph));
}

kiln_status gpu_spin(kiln_stream stream, int microseconds, int blocks) {
    spin<<<blocks, 1024, 0, NativeStream(stream)>>>((long long)microseconds * CYCLES_PER_MICROSECOND);
    return status_of(GPU(GetLastError)(), "spin");
}

kiln_status gpu_time(kiln_stream stream, gpu_job *job, void *context, double *microseconds) {
    static uint4 *zeros;
    static GPU(Event_t) start, stop;
    if (!zeros) {
        KILN_TRY(status_of(GPU(Malloc)((void **)&zeros, EVICTION_BYTES), "allocate the eviction buffer"));
        KILN_TRY(status_of(GPU(MemsetAsync)(zeros, 0, EVICTION_BYTES, NativeStream(stream)), "clear it"));
        KILN_TRY(status_of(GPU(EventCreate)(&start), "create an event"));
        KILN_TRY(status_of(GPU(EventCreate)(&stop), "create an event"));
    }
    constexpr size_t count = EVICTION_BYTES / sizeof(uint4);
    evict_l2<<<count / 256, 256, 0, NativeStream(stream)>>>(zeros, count);
    KILN_TRY(gpu_spin(stream, QUEUE_MICROSECONDS, 1));
    KILN_TRY(status_of(GPU(EventRecord)(start, NativeStream(stream)), "record an event"));
    KILN_TRY(job(context));
    KILN_TRY(status_of(GPU(EventRecord)(stop, NativeStream(stream)), "record an event"));
    KILN_TRY(status_of(GPU(EventSynchronize)(stop), "finish the timed work"));
    float milliseconds = 0;
    KILN_TRY(status_of(GPU(EventElapsedTime)(&milliseconds, start, stop), "read the time"));
    *microseconds = 1e3 * milliseconds;
    return KILN_OK;
}
