// A stable radix sort of one table's uses by their rows, for one thread or for a team.
#pragma once

#include "embedding/cpu_runs.h"

enum { KILN_DIGIT_BITS = 12, KILN_DIGITS = 1 << KILN_DIGIT_BITS };

typedef struct {
    _Alignas(KILN_LINE_BYTES) uint32_t counts[KILN_DIGITS];
    uint32_t total;
} kiln_tally;

// Either one thread, or every thread of the enclosing parallel region.
typedef struct {
    int member, size;
    kiln_tally *tallies; // for each member
} kiln_team;

static inline void kiln_team_wait(const kiln_team *team) {
    if (team->size > 1) {
#pragma omp barrier
    }
}

// Each member takes one stretch of the items.
typedef struct {
    int64_t begin, end;
} kiln_stretch;

static inline kiln_stretch kiln_stretch_of(const kiln_team *team, int64_t count) {
    return (kiln_stretch){count * team->member / team->size, count * (team->member + 1) / team->size};
}

typedef struct {
    int64_t count;
    int passes, digit_bits; // With no passes, it sorts by insertion.
    kiln_use *sorted, *spare;
    kiln_use *input; // Whichever of the two makes the last pass end in `sorted`.
} kiln_use_sort;

// For rows up to and including `highest`.
kiln_use_sort kiln_prepare_use_sort(kiln_use *sorted, kiln_use *spare, int64_t count, uint32_t highest);

// Each member has written its stretch of the input. All of the result is there when any member returns.
void kiln_sort_uses(const kiln_use_sort *sort, const kiln_team *team);
