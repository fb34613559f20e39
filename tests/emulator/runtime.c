// The runtime table of two emulated GPUs: 0 has an NVIDIA card's limits, and 1 has an AMD card's.
#include "emulator/threads.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static const kiln_properties gpus[] = {
    {"emulated, 32 lanes", .multiprocessors = 2, .warp_lanes = 32, .shared_bytes = 227 << 10,
     .l2_bytes = 1 << 20},
    {"emulated, 64 lanes", .multiprocessors = 3, .warp_lanes = 64, .shared_bytes = 64 << 10,
     .l2_bytes = 1 << 20},
};

static const size_t MAX_ALLOCATION = (size_t)1 << 30;

typedef struct allocation {
    struct allocation *older;
    uintptr_t hidden_address; // complemented, so that the leak checker does not count it as a reference
    size_t bytes;
} allocation;

static allocation *allocations;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// The sanitizers call these. Aborting lets the harness name the test.
KILN_API const char *__asan_default_options(void) {
    return "abort_on_error=1:allocator_may_return_null=1:print_legend=0:quarantine_size_mb=32";
}

KILN_API const char *__ubsan_default_options(void) {
    return "abort_on_error=1:print_stacktrace=1";
}

static kiln_status count(int *devices) {
    *devices = KILN_COUNT_OF(gpus);
    return KILN_OK;
}

static kiln_status describe(int index, kiln_properties *properties) {
    *properties = gpus[index];
    return KILN_OK;
}

static kiln_status allocate(int index, kiln_memory_kind kind, size_t bytes, void **data) {
    allocation *record = malloc(sizeof *record);
    if (!record || bytes > MAX_ALLOCATION || posix_memalign(data, 256, bytes)) {
        free(record);
        return kiln_fail(KILN_OUT_OF_MEMORY, "cannot allocate %zu bytes on an emulated GPU", bytes);
    }
    memset(*data, 0xcd, bytes);
    pthread_mutex_lock(&lock);
    *record = (allocation){allocations, ~(uintptr_t)*data, bytes};
    allocations = record;
    pthread_mutex_unlock(&lock);
    return KILN_OK;
}

// The link that leads to the allocation around `data`, or else the list's last.
static allocation **find(const void *data) {
    allocation **link = &allocations;
    while (*link && (uintptr_t)data - ~(*link)->hidden_address > (*link)->bytes)
        link = &(*link)->older;
    return link;
}

static void release(int index, kiln_memory_kind kind, void *data) {
    pthread_mutex_lock(&lock);
    allocation **link = find(data), *record = *link;
    if (record)
        *link = record->older;
    pthread_mutex_unlock(&lock);
    free(record);
    free(data);
}

static bool can_reach(int index, const void *data) {
    pthread_mutex_lock(&lock);
    const bool found = *find(data) != NULL;
    pthread_mutex_unlock(&lock);
    return found;
}

// Every call works at once, so an event has always happened.
static kiln_status create_event(int index, kiln_event *event) {
    *event = malloc(1);
    return *event ? KILN_OK : kiln_fail(KILN_OUT_OF_MEMORY, "cannot create an event");
}

static void destroy_event(int index, kiln_event event) {
    free(event);
}

static kiln_status pass_event(int index, kiln_event event, kiln_stream stream) {
    return event ? KILN_OK : kiln_fail(KILN_DEVICE_ERROR, "cannot use a null event");
}

static kiln_status capture_of(int index, kiln_stream stream, uint64_t *capture) {
    *capture = 0;
    return KILN_OK;
}

static kiln_status launch(int index, const void *kernel, const kiln_grid *grid, const void *arguments,
                          kiln_stream stream) {
    if (grid->threads < 1 || grid->threads > EMULATOR_MAX_THREADS ||
        grid->shared_bytes > gpus[index].shared_bytes || grid->cluster_blocks)
        return kiln_fail(KILN_DEVICE_ERROR,
                         "cannot launch %d threads with %zu shared bytes in clusters of %d", grid->threads,
                         grid->shared_bytes, grid->cluster_blocks);
    emulator_run((emulator_kernel *)kernel, arguments, grid, gpus[index].warp_lanes);
    return KILN_OK;
}

static kiln_runtime runtime;

static __attribute__((constructor)) void fill_table(void) {
    runtime = *kiln_cpu_runtime();
    runtime.count = count;
    runtime.describe = describe;
    runtime.allocate = allocate;
    runtime.release = release;
    runtime.can_reach = can_reach;
    runtime.create_event = create_event;
    runtime.destroy_event = destroy_event;
    runtime.record_event = runtime.await_event = pass_event;
    runtime.capture_of = capture_of;
    runtime.launch = launch;
}

const kiln_runtime *kiln_gpu_runtime(void) {
    return &runtime;
}
