// Turns a plan into a launch.
#include "gemm/plan.h"

#if KILN_HAS_HOPPER

// Jobs that run together should cover a square of y, to share the most of x and w in L2; unless all of w
// stays there, and x need pass only once. Half or twice these heights cost up to 1% on an H100.
static int band_rows(const kiln_device *device, const kiln_gemm *gemm) {
    return gemm->n * gemm->k <= (int64_t)device->properties.l2_bytes / 4 ? 512 : 2048;
}

// The copy engine takes several times as long over a row outside the matrix as over one inside. So the
// last tile overlaps the one before, and a matrix shorter than a tile leaves the rest of a stage unwritten;
// what is computed from that is never stored.
static kiln_status map_operand(const kiln_device *device, const kiln_gemm *gemm, kiln_array array,
                               int64_t rows, int tile_rows, int sharers, kiln_hopper_operand *operand) {
    const int64_t loaded = kiln_min(rows, tile_rows);
    operand->box_rows = (int)(sharers == 1 ? loaded : kiln_round_up(loaded, 8 * sharers) / sharers);
    operand->last_top = (int)(rows - loaded);
    return kiln_map_matrices(device, array, gemm->batches, rows, gemm->k, operand->box_rows,
                             operand->read_once, &operand->map);
}

static kiln_status run_on_hopper(const kiln_device *device, const kiln_gemm *gemm, kiln_gemm_plan plan,
                                 kiln_stream stream) {
    const kiln_hopper_tile *tile = plan.tile;
    kiln_hopper_arguments a = {
        .gemm = *gemm,
        .cluster = plan.cluster,
        .jobs_m = (uint32_t)kiln_ceil_div(gemm->m, tile->m),
        .jobs_n = (uint32_t)kiln_ceil_div(gemm->n, (int64_t)tile->n * plan.cluster.n),
        .steps = (int)kiln_ceil_div(gemm->k, KILN_HOPPER_STEP),
        .y_is_aligned = gemm->n % 8 == 0 && (uintptr_t)gemm->y.data % 16 == 0,
        .y_exceeds_l2 = 2 * gemm->batches * gemm->m * gemm->n > (int64_t)device->properties.l2_bytes,
    };
    a.jobs = (uint32_t)gemm->batches * a.jobs_m * a.jobs_n;
    a.band = (uint32_t)kiln_min(kiln_ceil_div(band_rows(device, gemm), tile->m), a.jobs_m);
    a.w.read_once = a.jobs_m == 1;
    a.x.read_once = a.jobs_n == 1;
    KILN_TRY(map_operand(device, gemm, gemm->x, gemm->m, tile->m, plan.cluster.n, &a.x));
    KILN_TRY(map_operand(device, gemm, gemm->w, gemm->n, tile->n, 1, &a.w));
    if (a.y_is_aligned && plan.cluster.k == 1)
        KILN_TRY(kiln_map_matrices(device, gemm->y, gemm->batches, gemm->m, gemm->n, tile->store_rows, false,
                                   &a.y));

    const int cluster_blocks = kiln_cluster_blocks(plan.cluster);
    const int64_t clusters =
        kiln_min(a.jobs, device->properties.resident_clusters[cluster_blocks] * tile->resident_blocks);
    const kiln_grid grid = {.blocks = clusters * cluster_blocks,
                            .threads = tile->threads,
                            .shared_bytes = tile->shared_bytes,
                            .early = true,
                            .cluster_blocks = cluster_blocks > 1 ? cluster_blocks : 0};
    return kiln_launch(device, (const void *)tile->kernel, grid, &a, stream);
}

#endif

kiln_status kiln_gemm_run_plan(const kiln_device *device, const kiln_gemm *gemm, kiln_gemm_plan plan,
                               kiln_stream stream) {
#if KILN_HAS_HOPPER
    if (plan.tile)
        return run_on_hopper(device, gemm, plan, stream);
#endif
#if KILN_HAS_GPU
    return kiln_gemm_portable(device, gemm, plan.portable_tile, stream);
#else
    return kiln_fail(KILN_NO_DEVICE, "this build has no GPU back end");
#endif
}
