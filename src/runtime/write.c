#include "runtime/write.h"

#include <string.h>

enum { THREADS = 256 };

kiln_status kiln_write(const kiln_device *device, void *to, const void *from, size_t bytes,
                       kiln_stream stream) {
    if (device->kind == KILN_CPU) {
        memcpy(to, from, bytes);
        return KILN_OK;
    }
    const int64_t words = (int64_t)(bytes / sizeof(uint64_t));
    for (int64_t done = 0; done < words; done += KILN_WRITE_WORDS) {
        kiln_words_to_write job = {(uint64_t *)to + done, (int)kiln_min(words - done, KILN_WRITE_WORDS)};
        memcpy(job.words, (const uint64_t *)from + done, job.count * sizeof(uint64_t));
        KILN_TRY(
            kiln_launch(device, KILN_IF_GPU(kiln_write_kernel()), (kiln_grid){1, THREADS}, &job, stream));
    }
    return KILN_OK;
}

kiln_status kiln_write_repeated(const kiln_device *device, kiln_array to, uint64_t bits, kiln_stream stream) {
    const kiln_bits_to_repeat job = {to.data, to.count, kiln_dtype_size(to.dtype), bits};
    if (to.count > 0 && bits == 0)
        return device->runtime->fill(device->index, to.data, 0, to.count * job.size, stream);
    if (device->kind == KILN_GPU)
        return kiln_launch(device, KILN_IF_GPU(kiln_repeat_kernel()),
                           (kiln_grid){kiln_ceil_div(to.count, (int64_t)8 * THREADS), THREADS}, &job, stream);
    for (int64_t i = 0; i < to.count; i++)
        kiln_repeat_at(&job, i);
    return KILN_OK;
}
