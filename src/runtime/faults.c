#include "runtime/faults.h"

#include "runtime/device.h"

#include <inttypes.h>
#include <string.h>

static const size_t tallies_bytes = KILN_FAULT_KINDS * sizeof(kiln_fault_tally);
static const size_t alarms_bytes = KILN_FAULT_KINDS * sizeof(kiln_fault_alarm);

kiln_status kiln_fault_log_create(kiln_device *device, kiln_fault_log *log) {
    KILN_TRY(kiln_allocate(device, KILN_DEVICE_MEMORY, tallies_bytes, (void **)&log->tallies));
    KILN_TRY(kiln_allocate(device, KILN_HOST_MEMORY, alarms_bytes, (void **)&log->alarms));
    memset(log->alarms, 0, alarms_bytes);
    KILN_TRY(kiln_fill(device, log->tallies, 0, tallies_bytes, NULL));
    return kiln_synchronize(device, NULL);
}

void kiln_fault_log_destroy(kiln_device *device, kiln_fault_log log) {
    kiln_release(device, KILN_DEVICE_MEMORY, log.tallies);
    kiln_release(device, KILN_HOST_MEMORY, log.alarms);
}

void kiln_report_fault(kiln_fault_log log, kiln_fault_kind kind, int64_t position, int64_t value) {
    if (!log.tallies)
        return;
    kiln_fault_tally *tally = &log.tallies[kind];
    kiln_fault_alarm *alarm = &log.alarms[kind];
#pragma omp critical(kiln_report_fault)
    {
        tally->count++;
        if (~(uint64_t)position > tally->lowest) {
            tally->lowest = ~(uint64_t)position;
            for (int piece = 0; piece < KILN_FAULT_PIECES; piece++)
                tally->pieces[piece] = kiln_fault_piece(position, value, piece);
        }
        if (!alarm->raised || position < alarm->position)
            *alarm = (kiln_fault_alarm){1, position, value};
    }
}

static kiln_status describe(kiln_fault_kind kind, int64_t position, int64_t value) {
    switch (kind) {
    case KILN_FAULT_ID:
        return kiln_fail(KILN_BAD_DATA, "id %" PRId64 " at position %" PRId64 " is out of range", value,
                         position);
    case KILN_FAULT_OFFSET:
        return kiln_fail(KILN_BAD_DATA,
                         "offset %" PRId64 " at position %" PRId64 " is negative, decreasing or past the ids",
                         value, position);
    case KILN_FAULT_GRADIENT:
        return kiln_fail(KILN_BAD_DATA,
                         "the gradient of row %" PRId64 " of table %" PRId64
                         " is infinite or NaN, so the row was not updated",
                         value, position);
    default: return kiln_fail(KILN_BAD_DATA, "integer division by zero at position %" PRId64, position);
    }
}

// The faults that are errors. Bad offsets cause other faults, so they are named first.
static const kiln_fault_kind by_urgency[] = {KILN_FAULT_OFFSET, KILN_FAULT_ID, KILN_FAULT_GRADIENT,
                                             KILN_FAULT_DIVISOR};

kiln_status kiln_fault_log_poll(const kiln_device *device, kiln_fault_log log) {
    for (int i = 0; i < KILN_COUNT_OF(by_urgency); i++) {
        const kiln_fault_alarm *alarm = &log.alarms[by_urgency[i]];
        if (!__atomic_load_n(&alarm->raised, __ATOMIC_ACQUIRE))
            continue;
        const kiln_status status = describe(by_urgency[i], alarm->position, alarm->value);
        if (device->kind == KILN_CPU)
            memset(log.alarms, 0, alarms_bytes);
        return status;
    }
    return KILN_OK;
}

static kiln_fault decode(const kiln_fault_tally *tally) {
    if (tally->count == 0)
        return (kiln_fault){0};
    uint64_t value = 0;
    for (int piece = 0; piece < KILN_FAULT_PIECES; piece++)
        value |= ~tally->pieces[piece] % (1u << KILN_FAULT_PIECE_BITS) << (piece * KILN_FAULT_PIECE_BITS);
    return (kiln_fault){(int64_t)tally->count, (int64_t)~tally->lowest, (int64_t)value};
}

kiln_status kiln_fault_log_check(kiln_device *device, kiln_fault_log log, kiln_faults *faults,
                                 kiln_stream stream) {
    kiln_fault_tally tallies[KILN_FAULT_KINDS];
    KILN_TRY(kiln_copy(device, tallies, log.tallies, tallies_bytes, stream));
    KILN_TRY(kiln_fill(device, log.tallies, 0, tallies_bytes, stream));
    KILN_TRY(kiln_synchronize(device, stream));
    memset(log.alarms, 0, alarms_bytes);

    for (int kind = 0; faults && kind < KILN_FAULT_KINDS; kind++)
        faults->of[kind] = decode(&tallies[kind]);
    for (int i = 0; i < KILN_COUNT_OF(by_urgency); i++) {
        const kiln_fault fault = decode(&tallies[by_urgency[i]]);
        if (fault.count == 0)
            continue;
        describe(by_urgency[i], fault.position, fault.value);
        return kiln_fail(KILN_BAD_DATA, "%s (%" PRId64 " in all)", kiln_last_error(), fault.count);
    }
    return KILN_OK;
}
