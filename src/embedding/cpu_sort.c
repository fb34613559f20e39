#include "embedding/cpu_sort.h"

#include <string.h>

enum { MOST_FOR_INSERTION = 24 };

kiln_use_sort kiln_prepare_use_sort(kiln_use *sorted, kiln_use *spare, int64_t count, uint32_t highest) {
    kiln_use_sort sort = {.count = count, .sorted = sorted, .spare = spare, .input = sorted};
    if (count <= MOST_FOR_INSERTION || highest == 0)
        return sort;
    const int bits = kiln_bits_for((int64_t)highest + 1);
    // Few uses do not repay many counters.
    sort.passes = (int)kiln_ceil_div(bits, kiln_min(kiln_bits_for(count), KILN_DIGIT_BITS));
    sort.digit_bits = (int)kiln_ceil_div(bits, sort.passes);
    sort.input = sort.passes % 2 ? spare : sorted;
    return sort;
}

static void sort_by_insertion(kiln_use *uses, int64_t count) {
    for (int64_t i = 1; i < count; i++) {
        const kiln_use use = uses[i];
        int64_t place = i;
        for (; place > 0 && uses[place - 1].row > use.row; place--)
            uses[place] = uses[place - 1];
        uses[place] = use;
    }
}

KILN_INLINE void place_digits(kiln_tally *tallies, int members, kiln_stretch digits, uint32_t place) {
    for (int64_t digit = digits.begin; digit < digits.end; digit++) {
        for (int member = 0; member < members; member++) {
            const uint32_t count = tallies[member].counts[digit];
            tallies[member].counts[digit] = place;
            place += count;
        }
    }
}

// Turns each count into where that member's first use of that digit goes. Members share out the digits.
static void counts_to_places(const kiln_team *team, uint32_t digits) {
    const kiln_stretch mine = kiln_stretch_of(team, digits);
    if (team->size == 1) {
        place_digits(team->tallies, 1, mine, 0);
        return;
    }
    kiln_team_wait(team);
    uint32_t total = 0, before = 0;
    for (int member = 0; member < team->size; member++)
        for (int64_t digit = mine.begin; digit < mine.end; digit++)
            total += team->tallies[member].counts[digit];
    team->tallies[team->member].total = total;
    kiln_team_wait(team);
    for (int member = 0; member < team->member; member++)
        before += team->tallies[member].total;
    place_digits(team->tallies, team->size, mine, before);
    kiln_team_wait(team);
}

static void count_digits(const kiln_use *from, kiln_stretch mine, int shift, uint32_t mask,
                         uint32_t *counts) {
    memset(counts, 0, (mask + 1) * sizeof *counts);
#pragma GCC unroll 4
    for (int64_t i = mine.begin; i < mine.end; i++)
        counts[from[i].row >> shift & mask]++;
}

static void move_uses(const kiln_use *from, kiln_stretch mine, int shift, uint32_t mask, uint32_t *places,
                      kiln_use *to) {
#pragma GCC unroll 4
    for (int64_t i = mine.begin; i < mine.end; i++) {
        const kiln_use use = from[i];
        kiln_use *place = to + places[use.row >> shift & mask]++;
        *place = use;
        // Too many streams for the hardware to follow: 1.5 against 2.7 ns a use for 4M uses on Zen 5.
        kiln_prefetch_line((uintptr_t)place + KILN_LINE_BYTES);
    }
}

void kiln_sort_uses(const kiln_use_sort *sort, const kiln_team *team) {
    if (sort->passes == 0) {
        kiln_team_wait(team);
        if (team->member == 0)
            sort_by_insertion(sort->sorted, sort->count);
        kiln_team_wait(team);
    }
    const kiln_stretch mine = kiln_stretch_of(team, sort->count);
    const uint32_t mask = (1u << sort->digit_bits) - 1;
    uint32_t *counts = team->tallies[team->member].counts;
    const kiln_use *from = sort->input;
    for (int pass = 0; pass < sort->passes; pass++) {
        kiln_use *to = from == sort->sorted ? sort->spare : sort->sorted;
        count_digits(from, mine, pass * sort->digit_bits, mask, counts);
        counts_to_places(team, mask + 1);
        move_uses(from, mine, pass * sort->digit_bits, mask, counts, to);
        kiln_team_wait(team);
        from = to;
    }
}
