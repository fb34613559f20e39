// Usage: planted KERNEL GPU [faulty]
// Runs a kernel, as it should be or with a fault planted in it, and fails if the result is wrong.
#include "runtime/gpu/kernel.cuh"

#include <stdio.h>
#include <stdlib.h>

using namespace kiln;

namespace {

constexpr int THREADS = 128;

// Each kernel should write 1 for each thread, from an input of ones.
struct Arguments {
    const int *input;
    int *output;
    bool faulty;
};

KILN_KERNEL(THREADS, 1) read_past_the_end(KILN_ARGUMENTS(Arguments) a) {
    a.output[threadIdx.x] = a.input[threadIdx.x + a.faulty] != 0;
}

KILN_KERNEL(THREADS, 1) shared_past_the_end(KILN_ARGUMENTS(Arguments) a) {
    a.output[threadIdx.x] = dynamic_shared<int>()[threadIdx.x + a.faulty] = 1;
}

KILN_KERNEL(THREADS, 1) misaligned_vector(KILN_ARGUMENTS(Arguments) a) {
    const int4 four = *reinterpret_cast<const int4 *>(a.input + (a.faulty ? 2 : 4));
    a.output[threadIdx.x] = four.w;
}

KILN_KERNEL(THREADS, 1) missing_barrier(KILN_ARGUMENTS(Arguments) a) {
    __shared__ int staged[THREADS];
    staged[threadIdx.x] = a.input[threadIdx.x];
    a.faulty ? sync_team() : __syncthreads();
    a.output[threadIdx.x] = staged[threadIdx.x ^ TEAM];
}

KILN_KERNEL(THREADS, 1) missing_team_barrier(KILN_ARGUMENTS(Arguments) a) {
    dynamic_shared<int>()[threadIdx.x] = a.input[threadIdx.x];
    if (!a.faulty)
        sync_team();
    a.output[threadIdx.x] = dynamic_shared<int>()[threadIdx.x ^ 1];
}

KILN_KERNEL(THREADS, 1) assumed_warp_width(KILN_ARGUMENTS(Arguments) a) {
    const bool first = team_lane() == 0;
    a.output[threadIdx.x] = __popc(a.faulty ? (uint32_t)__ballot(first) : ballot(first));
}

KILN_KERNEL(THREADS, 1) lane_leaves_early(KILN_ARGUMENTS(Arguments) a) {
    a.output[threadIdx.x] = 1;
    if (a.faulty ? threadIdx.x == 5 : threadIdx.x < TEAM)
        return;
    a.output[threadIdx.x] = group_sum(a.input[threadIdx.x]) / TEAM;
}

#define NAMED(kernel)                                                                                        \
    { #kernel, kernel }
const struct {
    const char *name;
    void (*kernel)(KILN_PARAMETER(Arguments));
} kernels[] = {NAMED(read_past_the_end), NAMED(shared_past_the_end),  NAMED(misaligned_vector),
               NAMED(missing_barrier),   NAMED(missing_team_barrier), NAMED(assumed_warp_width),
               NAMED(lane_leaves_early)};

} // namespace

int main(int argc, char **argv) {
    static kiln_device *device;
    if (argc < 3 || kiln_device_open(KILN_GPU, atoi(argv[2]), &device) != KILN_OK)
        return 2;
    alignas(16) static int input[THREADS], output[THREADS];
    for (int &one : input)
        one = 1;
    for (const auto &entry : kernels)
        if (strcmp(entry.name, argv[1]) == 0)
            launch(device, entry.kernel, {1, THREADS, sizeof input}, Arguments{input, output, argc > 3},
                   nullptr);
    kiln_device_close(device);
    const bool right = memcmp(input, output, sizeof input) == 0;
    puts(right ? "right result" : "wrong result");
    return !right;
}
