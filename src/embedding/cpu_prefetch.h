// A core reads random rows only as fast as it has cache misses in flight, so every loop asks for them early.
#pragma once

#include "runtime/base.h"

enum {
    KILN_LINE_BYTES = 64,
    KILN_ROW_START_BYTES = 1024, // From there on, the hardware follows a row by itself.
    KILN_MOST_AHEAD = 128,
};

// How many rows ahead to prefetch, to keep about `in_flight` bytes on their way.
KILN_INLINE int kiln_rows_ahead(int64_t row_bytes, int in_flight) {
    return (int)kiln_max(4, kiln_min(in_flight / row_bytes, KILN_MOST_AHEAD));
}

// Addresses are integers here, since they come from ids that have not been checked yet.
KILN_INLINE void kiln_prefetch_line(uintptr_t address) {
    __builtin_prefetch((const void *)address); // NOLINT(performance-no-int-to-ptr)
}

// Finishes a prefetch of every KILN_LINE_BYTES from `start`, which may stop one line short. Asking for a
// line twice is not free: doing so for each row took dlrm's forward from 19 to 28 ms on Zen 5.
KILN_INLINE void kiln_prefetch_overhang(uintptr_t start, uint64_t bytes) {
    if (start % KILN_LINE_BYTES + (bytes - 1) % KILN_LINE_BYTES >= KILN_LINE_BYTES)
        kiln_prefetch_line(start + bytes - 1);
}

KILN_INLINE void kiln_prefetch_row(uintptr_t row, int64_t row_bytes) {
    const int64_t bytes = kiln_min(row_bytes, KILN_ROW_START_BYTES);
    for (int64_t at = 0; at < bytes; at += KILN_LINE_BYTES)
        kiln_prefetch_line(row + at);
    kiln_prefetch_overhang(row, bytes);
}
