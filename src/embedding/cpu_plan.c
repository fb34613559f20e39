// Lists the uses of each table's rows and sorts them. A stable sort has one result, whoever does the work.
#include "embedding/cpu_plan.h"

#include "embedding/cpu_backend.h"
#include "embedding/cpu_batch.h"

#include <omp.h>
#include <string.h>

enum { MOST_THREADS = 1024, IDS_PER_THREAD = 4096, FREE_SCRATCH_BYTES = 4 << 20 };

// Scratch gets what the workspace's bound leaves: 3 bytes an id and a tenth of a 16-bit gradient.
static int most_threads(const kiln_embedding *e, const kiln_plan *shape, int64_t bytes_per_thread) {
    const int64_t affordable =
        (FREE_SCRATCH_BYTES + 3 * shape->ids + shape->output_count / 5) / bytes_per_thread;
    const int64_t useful = kiln_cpu_shares(shape->ids, e->widest);
    return (int)kiln_max(1, kiln_min(kiln_min(affordable, useful), MOST_THREADS));
}

static kiln_cpu_plan lay_out(const kiln_embedding *e, const kiln_plan *shape, kiln_arena *arena) {
    const int stride = kiln_sum_stride(e->widest);
    kiln_cpu_plan plan = {.floats_per_thread =
                              kiln_max(KILN_GROUP_FLOATS, stride) + KILN_MAX_ARRAYS * stride};
    plan.offsets_are_good = kiln_arena_take(arena, 1, sizeof(bool));
    plan.first_use = kiln_arena_take(arena, e->table_count + 1, sizeof(uint32_t));
    plan.use_count = kiln_arena_take(arena, e->table_count, sizeof(uint32_t));
    plan.uses = kiln_arena_take(arena, shape->ids + KILN_MOST_AHEAD, sizeof(kiln_use));
    plan.spare = kiln_arena_take(arena, shape->ids, sizeof(kiln_use));
    if (shape->scaled) {
        plan.factors = kiln_arena_take(arena, shape->ids, sizeof(float));
        plan.terms = kiln_arena_take(arena, shape->ids, sizeof(kiln_term));
    }
    plan.blocks = kiln_arena_take(arena, shape->ids / KILN_LEAST_BLOCK, sizeof(kiln_use));
    plan.spare_blocks = kiln_arena_take(arena, shape->ids / KILN_LEAST_BLOCK, sizeof(kiln_use));
    plan.block_count = kiln_arena_take(arena, e->table_count, sizeof(uint32_t));
    const int64_t entry_bytes = KILN_TASKS_PER_THREAD * sizeof(int64_t);
    const int64_t float_bytes = plan.floats_per_thread * (int64_t)sizeof(float);
    plan.most_threads = most_threads(e, shape, (int64_t)sizeof *plan.tallies + entry_bytes + float_bytes);
    plan.tallies = kiln_arena_take(arena, plan.most_threads, sizeof *plan.tallies);
    plan.first_entry = kiln_arena_take(arena, plan.most_threads, entry_bytes);
    plan.floats = kiln_arena_take(arena, plan.most_threads, float_bytes);
    return plan;
}

void kiln_cpu_measure_plan(const kiln_embedding *e, const kiln_plan *shape, kiln_arena *arena) {
    lay_out(e, shape, arena);
}

kiln_cpu_plan kiln_cpu_plan_in(const kiln_embedding *e, const kiln_plan *plan) {
    kiln_arena arena = kiln_arena_over(plan->workspace.data);
    return lay_out(e, plan, &arena);
}

static int slices_of_table(const kiln_lookups *lookups, int table) {
    return (lookups->map.first_of_table[table + 1] - lookups->map.first_of_table[table]) * lookups->ranks;
}

static kiln_slice slice_of_table(const kiln_lookups *lookups, int table, int index) {
    const int feature = lookups->map.by_table[lookups->map.first_of_table[table] + index / lookups->ranks];
    return kiln_slice_of(lookups, feature, index % lookups->ranks);
}

static kiln_stretch ids_of(const kiln_lookups *lookups, kiln_slice slice) {
    return (kiln_stretch){kiln_bag_start(lookups, slice.first_bag),
                          kiln_bag_start(lookups, slice.first_bag + slice.bags)};
}

// An id that is not a row gets the number after the last row, so that it is sorted to the end.
KILN_INLINE uint32_t row_of(const kiln_lookups *lookups, kiln_array ids, int64_t at, uint32_t rows) {
    const int64_t id = kiln_integer_at(ids, at);
    if (__builtin_expect(kiln_is_row(id, rows), 1))
        return (uint32_t)id;
    kiln_report_unless_padding(lookups, at, id);
    return rows;
}

// Lists some ids of a slice as uses `next` onwards. With `terms`, a use holds its own number for now.
static void list_uses(const kiln_lookups *lookups, kiln_slice slice, kiln_stretch part, uint32_t rows,
                      kiln_use *uses, kiln_term *terms, uint32_t next) {
    const kiln_array ids = lookups->ids, offsets = lookups->offsets;
    int64_t at = part.begin;
    if (lookups->pooling == KILN_UNPOOLED) {
        for (; at < part.end; at++)
            uses[next++] = (kiln_use){row_of(lookups, ids, at, rows), (uint32_t)at};
        return;
    }
    const int64_t sample = kiln_cpu_bag_holding(lookups, slice, at);
    const uint32_t step = (uint32_t)(slice.output_stride / lookups->unit);
    uint32_t position = (uint32_t)(slice.first_output / lookups->unit + sample * step);
    int64_t bag = slice.first_bag + sample;
    // Many features have one id in every bag, which needs no inner loop.
    for (; !terms && at < part.end && kiln_integer_at(offsets, bag + 1) == at + 1;
         at++, bag++, position += step)
        uses[next++] = (kiln_use){row_of(lookups, ids, at, rows), position};
    for (; at < part.end; bag++, position += step) {
        const int64_t end = kiln_min(part.end, kiln_integer_at(offsets, bag + 1));
        if (!terms) {
            for (; at < end; at++)
                uses[next++] = (kiln_use){row_of(lookups, ids, at, rows), position};
            continue;
        }
        const float share = lookups->pooling == KILN_MEAN ? 1 / kiln_mean_divisor(lookups, bag, rows) : 1;
        for (; at < end; at++, next++) {
            uses[next] = (kiln_use){row_of(lookups, ids, at, rows), next};
            terms[next] = (kiln_term){position, lookups->weights ? lookups->weights[at] * share : share};
        }
    }
}

static uint32_t uses_below(const kiln_use *uses, uint32_t count, uint32_t row) {
    uint32_t low = 0, high = count;
    while (low < high) {
        const uint32_t middle = low + (high - low) / 2;
        if (uses[middle].row < row)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

// Hot rows share most of their bags. Summing their blocks in the order of the gradient finds it cached.
static uint32_t list_blocks(const kiln_runs *runs, kiln_use *blocks, kiln_use *spare,
                            const kiln_team *alone) {
    uint32_t count = 0;
    for (int64_t at = 0; at < runs->count; at += runs->block)
        if (kiln_run_covers_block(runs, at))
            blocks[count++] = (kiln_use){runs->uses[at].position, (uint32_t)at};
    const kiln_use_sort sort = kiln_prepare_use_sort(blocks, spare, count, UINT32_MAX);
    if (sort.input != blocks)
        memcpy(sort.input, blocks, count * sizeof *blocks);
    kiln_sort_uses(&sort, alone);
    return count;
}

static void plan_table(const kiln_lookups *lookups, const kiln_cpu_plan *plan, int table,
                       const kiln_team *team, kiln_use *spare) {
    const uint32_t first = plan->first_use[table], count = plan->first_use[table + 1] - first;
    const uint32_t rows = lookups->tables[table].rows;
    const kiln_use_sort sort = kiln_prepare_use_sort(plan->uses + first, spare, count, rows);
    kiln_term *terms = plan->terms ? plan->terms + first : NULL;
    const kiln_stretch mine = kiln_stretch_of(team, count);
    for (int64_t index = 0, before = 0; before < mine.end; index++) {
        const kiln_slice slice = slice_of_table(lookups, table, (int)index);
        const kiln_stretch ids = ids_of(lookups, slice);
        const int64_t next = kiln_max(before, mine.begin);
        const kiln_stretch part = {ids.begin + next - before,
                                   kiln_min(ids.end, ids.begin + mine.end - before)};
        if (part.begin < part.end)
            list_uses(lookups, slice, part, rows, sort.input, terms, (uint32_t)next);
        before += ids.end - ids.begin;
    }
    kiln_sort_uses(&sort, team);
    for (int64_t i = mine.begin; terms && i < mine.end; i++) {
        const kiln_term term = terms[sort.sorted[i].position];
        sort.sorted[i].position = term.position;
        plan->factors[first + i] = term.factor;
    }
    kiln_team_wait(team);
    if (team->member > 0)
        return;
    plan->use_count[table] = uses_below(sort.sorted, count, rows);
    const kiln_runs runs = {.uses = sort.sorted,
                            .count = plan->use_count[table],
                            .block = kiln_block_for(lookups->tables[table].dim)};
    const int64_t slot = first / KILN_LEAST_BLOCK;
    plan->block_count[table] =
        list_blocks(&runs, plan->blocks + slot, plan->spare_blocks + slot, &(kiln_team){0, 1, team->tallies});
}

// One thread to a table needs no barriers and stays in its own cache, but a large table would hold up the
// rest.
static bool needs_team(const kiln_cpu_plan *plan, int table, int64_t total, int threads) {
    const int64_t count = plan->first_use[table + 1] - plan->first_use[table];
    return count >= IDS_PER_THREAD && count > total / (2 * threads);
}

kiln_status kiln_cpu_make_plan(const kiln_embedding *e, const kiln_lookups *lookups, const kiln_plan *shape,
                               kiln_stream stream) {
    const kiln_cpu_plan plan = kiln_cpu_plan_in(e, shape);
    const bool good = *plan.offsets_are_good = kiln_cpu_offsets_are_good(e, lookups);
    uint32_t total = plan.first_use[0] = 0;
    for (int table = 0; table < e->table_count; table++) {
        for (int index = 0; good && index < slices_of_table(lookups, table); index++) {
            const kiln_stretch ids = ids_of(lookups, slice_of_table(lookups, table, index));
            total += (uint32_t)(ids.end - ids.begin);
        }
        plan.first_use[table + 1] = total;
    }

    const int threads = (int)kiln_min(plan.most_threads, kiln_threads_for(e->device, total, IDS_PER_THREAD));
#pragma omp parallel num_threads(threads) if (threads > 1)
    {
        const kiln_team all = {omp_get_thread_num(), omp_get_num_threads(), plan.tallies};
        const kiln_team alone = {0, 1, plan.tallies + all.member};
        kiln_use *my_spare = plan.spare + kiln_stretch_of(&all, total).begin; // Reusing it keeps it cached.
        for (int table = 0; table < e->table_count; table++)
            if (needs_team(&plan, table, total, all.size))
                plan_table(lookups, &plan, table, &all, plan.spare);
#pragma omp for schedule(dynamic) nowait
        for (int table = 0; table < e->table_count; table++)
            if (!needs_team(&plan, table, total, all.size))
                plan_table(lookups, &plan, table, &alone, my_spare);
    }
    return KILN_OK;
}
