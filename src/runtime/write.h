// Puts host values into device memory, in stream order. They travel as kernel arguments, so nothing waits,
// the source may be reused at once, and a captured graph keeps its own copy.
#pragma once

#include "runtime/device.h"

// `to` and `bytes` are multiples of 8.
KILN_EXTERN kiln_status kiln_write(const kiln_device *device, void *to, const void *from, size_t bytes,
                                   kiln_stream stream);

// Sets every element, of 2, 4 or 8 bytes, to the low bits of `bits`.
KILN_EXTERN kiln_status kiln_write_repeated(const kiln_device *device, kiln_array to, uint64_t bits,
                                            kiln_stream stream);

enum { KILN_WRITE_WORDS = 480 }; // Kernel arguments are limited to 4 KiB.

typedef struct {
    uint64_t *to;
    int count;
    uint64_t words[KILN_WRITE_WORDS];
} kiln_words_to_write;

typedef struct {
    void *to;
    int64_t count;
    size_t size;
    uint64_t bits;
} kiln_bits_to_repeat;

KILN_INLINE void kiln_repeat_at(const kiln_bits_to_repeat *job, int64_t i) {
    if (job->size == 2)
        ((uint16_t *)job->to)[i] = (uint16_t)job->bits;
    else if (job->size == 4)
        ((uint32_t *)job->to)[i] = (uint32_t)job->bits;
    else
        ((uint64_t *)job->to)[i] = job->bits;
}

KILN_EXTERN const void *kiln_write_kernel(void);
KILN_EXTERN const void *kiln_repeat_kernel(void);
