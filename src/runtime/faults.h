// The record of bad data that kernels write and the host reads.
#pragma once

#include "runtime/base.h"

// A 64-bit atomic cannot hold a position and a value, so the value is kept in pieces, each under its
// position: the minimum of every piece then belongs to the lowest position.
enum { KILN_FAULT_PIECE_BITS = 22, KILN_FAULT_PIECES = 3 };

// All zeros when clear. `lowest` and `pieces` are stored complemented, so they only ever rise.
typedef struct {
    unsigned long long count, lowest, pieces[KILN_FAULT_PIECES];
} kiln_fault_tally;

// The first fault met, where the host sees it without waiting.
typedef struct {
    int64_t raised, position, value;
} kiln_fault_alarm;

// Kernels take this by value. Both arrays have an entry for each kiln_fault_kind. A zeroed log ignores
// reports.
typedef struct {
    kiln_fault_tally *tallies; // device memory
    kiln_fault_alarm *alarms;  // pinned host memory
} kiln_fault_log;

KILN_INLINE unsigned long long kiln_fault_piece(int64_t position, int64_t value, int piece) {
    const uint64_t bits = (uint64_t)value >> (piece * KILN_FAULT_PIECE_BITS);
    return ~((uint64_t)position << KILN_FAULT_PIECE_BITS | bits % (1u << KILN_FAULT_PIECE_BITS));
}

KILN_EXTERN kiln_status kiln_fault_log_create(kiln_device *device, kiln_fault_log *log);
KILN_EXTERN void kiln_fault_log_destroy(kiln_device *device, kiln_fault_log log);

// For CPU kernels, from any thread. GPU kernels have kiln::report_fault.
KILN_EXTERN void kiln_report_fault(kiln_fault_log log, kiln_fault_kind kind, int64_t position, int64_t value);

// What an operator returns after queueing its work. It never waits. On the CPU it reports the faults
// of this call alone; on a GPU, any that have become visible since the last check.
KILN_EXTERN kiln_status kiln_fault_log_poll(const kiln_device *device, kiln_fault_log log);

// Waits for the stream, reports and clears. `faults` may be NULL.
KILN_EXTERN kiln_status kiln_fault_log_check(kiln_device *device, kiln_fault_log log, kiln_faults *faults,
                                             kiln_stream stream);
