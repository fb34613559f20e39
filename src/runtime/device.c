#include "runtime/device.h"

#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { MAX_THREADS = 4096 };

// A forked child has none of its parent's OpenMP threads, and would wait for them for ever.
static bool is_forked_child;

static void note_fork(void) {
    is_forked_child = true;
}

static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, note_fork);
}

static kiln_status find_runtime(kiln_device_kind kind, const kiln_runtime **runtime) {
    KILN_REQUIRE(kind == KILN_CPU || kind == KILN_GPU, "kind is %d, but must be KILN_CPU or KILN_GPU", kind);
    *runtime = kind == KILN_CPU ? kiln_cpu_runtime() : KILN_IF_GPU(kiln_gpu_runtime());
    if (*runtime)
        return KILN_OK;
    kiln_fail(KILN_NO_DEVICE,
              "this build has no GPU back end; put nvcc on PATH and run make, or run make hip");
    return KILN_NO_DEVICE;
}

int kiln_gpu_count(void) {
    const kiln_runtime *runtime = NULL;
    int count = 0;
    return find_runtime(KILN_GPU, &runtime) == KILN_OK && runtime->count(&count) == KILN_OK ? count : 0;
}

static kiln_status start(kiln_device *device) {
    KILN_TRY(device->runtime->describe(device->index, &device->properties));
    if (device->kind == KILN_CPU) {
        static pthread_once_t once = PTHREAD_ONCE_INIT;
        pthread_once(&once, watch_for_forks);
        KILN_TRY(kiln_choose_isa(&device->isa));
        snprintf(device->properties.name, sizeof device->properties.name, "CPU (%s)",
                 kiln_isa_name(device->isa));
    }
    return kiln_fault_log_create(device, &device->faults);
}

kiln_status kiln_device_open(kiln_device_kind kind, int index, kiln_device **device) {
    KILN_REQUIRE(device, "device is null");
    *device = NULL;
    const kiln_runtime *runtime = NULL;
    int count = 0;
    KILN_TRY(find_runtime(kind, &runtime));
    KILN_TRY(runtime->count(&count));
    if (index < 0 || index >= count)
        return kiln_fail(KILN_NO_DEVICE, "index is %d, but the number of such devices is %d", index, count);

    kiln_device *opened = malloc(sizeof *opened);
    if (!opened)
        return kiln_fail(KILN_OUT_OF_MEMORY, "no host memory for a device");
    *opened = (kiln_device){.kind = kind, .index = index, .runtime = runtime};
    const kiln_status status = start(opened);
    if (status == KILN_OK)
        *device = opened;
    else
        kiln_device_close(opened);
    return status;
}

void kiln_device_close(kiln_device *device) {
    if (device)
        kiln_fault_log_destroy(device, device->faults);
    free(device);
}

const char *kiln_device_name(const kiln_device *device) {
    return device ? device->properties.name : "";
}

kiln_status kiln_device_set_threads(kiln_device *device, int threads) {
    KILN_REQUIRE(device, "device is null");
    KILN_REQUIRE(threads >= 0 && threads <= MAX_THREADS, "threads is %d; the range is 0 to %d", threads,
                 MAX_THREADS);
    device->threads = threads;
    return KILN_OK;
}

int kiln_threads_for(const kiln_device *device, int64_t work, int64_t work_per_thread) {
    if (is_forked_child)
        return 1;
    const int most = device->threads ? device->threads : omp_get_max_threads();
    return (int)kiln_max(1, kiln_min(most, work / work_per_thread));
}

kiln_status kiln_device_check(kiln_device *device, kiln_faults *faults, kiln_stream stream) {
    KILN_REQUIRE(device, "device is null");
    return kiln_fault_log_check(device, device->faults, faults, stream);
}
