// A core reads random rows only as fast as it has cache misses in flight, so every loop asks for them early.
#pragma once

#include "runtime/base.h"

enum {
    KILN_LINE_BYTES = 64,
    KILN_ROW_START_BYTES = 1024, // From there on, the hardware follows a row by itself.
    KILN_MOST_AHEAD = 64,
};

// How many rows ahead to prefetch, to keep about `in_flight` bytes on their way.
KILN_INLINE int kiln_rows_ahead(int64_t row_bytes, int in_flight) {
    return (int)kiln_max(4, kiln_min(in_flight / row_bytes, KILN_MOST_AHEAD));
}

// Addresses are integers here, since they come from ids that have not been checked yet.
KILN_INLINE void kiln_prefetch_line(uintptr_t address) {
    __builtin_prefetch((const void *)address); // NOLINT(performance-no-int-to-ptr)
}

// The number of prefetches does not depend on the address, so that the loop's end is predicted.
KILN_INLINE void kiln_prefetch_row(uintptr_t row, int64_t bytes) {
    const int64_t last = kiln_min(bytes, KILN_ROW_START_BYTES) - 1;
    for (int64_t at = 0; at < last; at += KILN_LINE_BYTES)
        kiln_prefetch_line(row + at);
    kiln_prefetch_line(row + last);
}
