#include "runtime/gpu/kernel.cuh"
#include "runtime/write.h"

using namespace kiln;

KILN_KERNEL(256, 1) write_words(KILN_ARGUMENTS(kiln_words_to_write) job) {
    for (int64_t i = grid_thread(); i < job.count; i += grid_threads())
        job.to[i] = job.words[i];
}

KILN_KERNEL(256, 1) repeat_bits(KILN_ARGUMENTS(kiln_bits_to_repeat) job) {
    for (int64_t i = grid_thread(); i < job.count; i += grid_threads())
        kiln_repeat_at(&job, i);
}

const void *kiln_write_kernel() {
    return reinterpret_cast<const void *>(write_words);
}

const void *kiln_repeat_kernel() {
    return reinterpret_cast<const void *>(repeat_bits);
}
