// The GPU tools of a build that has no real GPU.
#include "harness/gpu_tools.h"

static kiln_status absent(void) {
    return kiln_fail(KILN_NO_DEVICE, "this needs a real GPU");
}

kiln_status gpu_graph_capture(kiln_stream stream, gpu_job *job, void *context, void **graph) {
    return absent();
}

kiln_status gpu_graph_replay(void *graph, kiln_stream stream) {
    return absent();
}

void gpu_graph_destroy(void *graph) {}

kiln_status gpu_spin(kiln_stream stream, int microseconds, int blocks) {
    return absent();
}

kiln_status gpu_time(kiln_stream stream, gpu_job *job, void *context, double *microseconds) {
    return absent();
}
