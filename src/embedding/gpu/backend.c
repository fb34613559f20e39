// The GPU back end's host side: lays out workspaces and chooses how to split the work.
#include "cache/training/hooks.h"
#include "embedding/gpu/forward.h"
#include "embedding/optimizer_code.h"

#include <stdlib.h>
static int tune(const char *name, int value) {
    const char *text = getenv(name);
    return text ? atoi(text) : value;
}

enum { RESIDENT_BLOCKS = 4 }; // per multiprocessor, of the kernels that move rows

static int64_t resident_blocks(const kiln_embedding *e) {
    return (int64_t)e->device->properties.multiprocessors * RESIDENT_BLOCKS;
}

// ---- Plan and backward

static kiln_gpu_plan lay_out(const kiln_embedding *e, const kiln_plan *shape, kiln_arena *arena) {
    const int64_t ids = shape->ids, tables = e->table_count;
    // A batch is cut into this many update tiles, unless they would be larger than ideal.
    const int64_t enough_tiles =
        resident_blocks(e) * (e->widest > KILN_WIDEST_IN_REGISTERS ? 1 : tune("WAVES", 4));
    const int64_t padded_widest = kiln_round_up(e->widest, 4);
    // Bounds that follow from kiln_update_tile. Each table may also have one tile that is not full.
    const int64_t full_tiles = kiln_max(ids / 512, kiln_min(ids, enough_tiles));
    const int64_t partial_floats =
        2 * (kiln_max(ids + ids / 256, kiln_min(ids, enough_tiles) * padded_widest) + e->total_table_dim +
             3 * tables);
    const int64_t pass_tiles = 2 * (ids / KILN_SORT_TILE);

    kiln_gpu_plan plan = {
        .tile_limit = (int)kiln_max(kiln_ceil_div(ids, enough_tiles), 1),
        .total_count = pass_tiles / 2,
        .most_update_tiles = full_tiles + tables,
    };
    plan.header = kiln_arena_take(arena, 1, sizeof *plan.header);
    plan.now = kiln_arena_take(arena, 1, sizeof *plan.now);
    plan.tables = kiln_arena_take(arena, tables + 1, sizeof *plan.tables);
    plan.slices = kiln_arena_take(arena, shape->slices + 1, sizeof *plan.slices);
    plan.pairs = kiln_arena_take(arena, ids, sizeof *plan.pairs);
    plan.terms = shape->scaled ? kiln_arena_take(arena, ids, sizeof *plan.terms) : NULL;
    plan.partials = kiln_arena_take(arena, partial_floats, sizeof(float));
    plan.spare_pairs = (kiln_pair *)plan.partials;
    plan.totals = kiln_arena_take(arena, plan.total_count, sizeof *plan.totals);
    plan.tile_digits = kiln_arena_take(arena, pass_tiles * KILN_MAX_PASSES * KILN_RADIX, sizeof(uint32_t));
    plan.edges = kiln_arena_take(arena, plan.most_update_tiles, sizeof *plan.edges);
    plan.per_pair = kiln_arena_take(arena, ids, sizeof *plan.per_pair);
    return plan;
}

static void measure_plan(const kiln_embedding *e, const kiln_plan *shape, kiln_arena *arena) {
    lay_out(e, shape, arena);
}

static kiln_gpu_plan find_plan(const kiln_embedding *e, const kiln_plan *plan) {
    kiln_arena arena = kiln_arena_over(plan->workspace.data);
    return lay_out(e, plan, &arena);
}

static kiln_status make_plan(const kiln_embedding *e, const kiln_lookups *lookups, const kiln_plan *plan,
                             kiln_stream stream) {
    kiln_gpu_plan_args args = {*lookups, find_plan(e, plan), plan->slices, kiln_sort_passes(e->most_rows)};
    KILN_TRY(kiln_gpu_survey(e->device, &args, stream));
    KILN_TRY(kiln_gpu_make_pairs(e->device, &args, stream));
    KILN_TRY(kiln_gpu_sort_passes(e->device, &args, stream));
    if (lookups->pooling == KILN_MEAN)
        return kiln_gpu_divide_by_bag(e->device, lookups, &args.plan.terms->scale, 2, stream);
    return KILN_OK;
}

kiln_status kiln_gpu_prepare_backward(const kiln_backward_job *job, kiln_gpu_backward_args *args) {
    const kiln_embedding *e = job->embedding;
    const size_t quad_bytes = 4 * kiln_dtype_size(job->gradient.dtype);
    *args = (kiln_gpu_backward_args){
        .plan = find_plan(e, &job->plan),
        .tables = e->tables,
        .table_count = e->table_count,
        .gradient = job->gradient,
        .unit = job->plan.unit,
        .gradient_in_quads = job->plan.unit % 4 == 0 && (uintptr_t)job->gradient.data % quad_bytes == 0,
        .already_unscaled = job->already_unscaled,
        .has_narrow_tables = e->narrowest <= KILN_WIDEST_IN_REGISTERS,
        .has_wide_tables = e->widest > KILN_WIDEST_IN_REGISTERS,
        .settings = e->settings,
        .faults = e->faults,
        .list = job->list,
        .dense = job->dense,
    };
    if (job->unplanned)
        KILN_TRY(make_plan(e, job->unplanned, &job->plan, job->stream));
    if (!e->cache || job->destination != KILN_TO_OPTIMIZER)
        return KILN_OK;
    args->slots = args->plan.per_pair;
    return kiln_cache_begin_update(job->embedding, &args->plan, job->plan.ids, job->stream);
}

static kiln_status backward(const kiln_backward_job *job) {
    const kiln_embedding *e = job->embedding;
    if (job->destination != KILN_TO_OPTIMIZER)
        return kiln_gpu_gradient(job);
    KILN_TRY(e->optimizer->code->gpu[e->dtype](job));
    return kiln_cache_end_use(job->embedding, job->stream);
}

// ---- Forward

extern kiln_gpu_forward kiln_embedding_forward_f32_gpu, kiln_embedding_forward_f16_gpu,
    kiln_embedding_forward_bf16_gpu;
extern kiln_gpu_forward kiln_embedding_weights_gradient_f32_gpu, kiln_embedding_weights_gradient_f16_gpu,
    kiln_embedding_weights_gradient_bf16_gpu;

kiln_pooling_split kiln_split_pooling(int64_t ids, int64_t bags, int64_t lanes, int multiprocessors) {
    const int64_t resident_threads = (int64_t)multiprocessors * RESIDENT_BLOCKS * KILN_BLOCK;
    const int64_t mean_bag = ids / kiln_max(bags, 1), waves = lanes / resident_threads;
    // A bag is long if pooling it alone would outlast an even share of the whole batch.
    const int64_t share =
        (int64_t)((double)ids * (double)lanes / (double)kiln_max(bags, 1) / (double)resident_threads);
    kiln_pooling_split split = {.long_bag = (int)kiln_min(kiln_max(share, tune("LONG", 64)), INT32_MAX)};
    // Short bags come several to a group, to spread the cost of starting a block.
    const int64_t wanted = kiln_min(kiln_min(tune("KIDS", 16) / kiln_max(mean_bag, 1), tune("KMAX", 8)),
                                    waves / tune("KWAVES", 3));
    if (mean_bag <= split.long_bag)
        split.bags_per_group = 1 << kiln_bits_for(wanted / 2 + 1);
    return split;
}

static kiln_pooling_split split_pooling(const kiln_embedding *e, const kiln_lookups *lookups) {
    const int64_t lanes = lookups->lanes, slices = (int64_t)e->map.count * lookups->ranks;
    kiln_pooling_split split =
        kiln_split_pooling(lookups->ids.count, lookups->bags, lanes, e->device->properties.multiprocessors);
    const int64_t lanes_per_tile = (int64_t)KILN_BLOCK * split.bags_per_group;
    if (split.bags_per_group == 0) {
        split.tiles = lookups->bags;
        split.tiles_per_feature = lookups->samples;
    } else if (!lookups->starts && e->narrowest == e->widest) {
        split.tiles_per_feature = kiln_ceil_div(lanes / slices, lanes_per_tile);
        split.tiles = split.tiles_per_feature * slices;
    } else {
        split.tiles = lanes / lanes_per_tile + slices;
    }
    return split;
}

// A team takes up to 32 ids, and fewer where that would leave the device idle or the rows are wide.
static int ids_per_team(const kiln_embedding *e, const kiln_lookups *lookups) {
    const int64_t fewest = kiln_max(32 / kiln_row_lanes(e->widest, 4), 1),
                  teams = resident_blocks(e) * (KILN_BLOCK / 32) * 4;
    return (int)kiln_min(
        32, kiln_max(fewest, kiln_min(lookups->ids.count / teams, tune("TEAMEL", 2048) / e->widest)));
}

static bool all_in_quads(const kiln_embedding *e, kiln_array output) {
    return e->all_in_quads && (uintptr_t)output.data % (4 * kiln_dtype_size(output.dtype)) == 0;
}

static kiln_status forward(const kiln_embedding *e, const kiln_lookups *lookups, kiln_array output,
                           kiln_stream stream) {
    static kiln_gpu_forward *const by_type[KILN_TABLE_TYPES] = {
        kiln_embedding_forward_f32_gpu, kiln_embedding_forward_f16_gpu, kiln_embedding_forward_bf16_gpu};
    const kiln_gpu_forward_args args = {*lookups,
                                        output,
                                        split_pooling(e, lookups),
                                        e->widest,
                                        ids_per_team(e, lookups),
                                        all_in_quads(e, output)};
    return by_type[e->dtype](e->device, &args, stream);
}

static kiln_status weights_gradient(const kiln_embedding *e, const kiln_lookups *lookups, kiln_array gradient,
                                    float *result, kiln_stream stream) {
    static kiln_gpu_forward *const by_type[KILN_TABLE_TYPES] = {kiln_embedding_weights_gradient_f32_gpu,
                                                                kiln_embedding_weights_gradient_f16_gpu,
                                                                kiln_embedding_weights_gradient_bf16_gpu};
    const kiln_gpu_forward_args args = {
        *lookups, gradient, {0}, e->widest, ids_per_team(e, lookups), all_in_quads(e, gradient), result};
    KILN_TRY(by_type[e->dtype](e->device, &args, stream));
    return lookups->pooling == KILN_MEAN ? kiln_gpu_divide_by_bag(e->device, lookups, result, 1, stream)
                                         : KILN_OK;
}

const kiln_embedding_backend kiln_gpu_embedding = {measure_plan, make_plan, backward, forward,
                                                   weights_gradient};
