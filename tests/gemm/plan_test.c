// The planner is a pure function, so it is tested here against descriptions of GPUs.
#include "gemm/plan.h"
#include "harness/test.h"

static const kiln_properties h100 = {
    .architecture = 90, .multiprocessors = 132, .resident_clusters = {0, 132, 66, 39, 30, 22, 17, 15, 15}};
static const kiln_properties a100 = {.architecture = 80, .multiprocessors = 108};

static void require_tiles(test *t) {
    if (!kiln_hopper_tiles[0])
        skip_test(t, "this build has no code for Hopper");
}

static kiln_gemm_plan choose(test *t, const kiln_properties *gpu, kiln_gemm gemm) {
    const kiln_gemm_plan plan = kiln_gemm_choose_plan(gpu, &gemm);
    set_context(t, "%" PRId64 " x %" PRId64 " x %" PRId64 " x %" PRId64 ", with %s", gemm.batches, gemm.m,
                gemm.n, gemm.k, kiln_gemm_name_plan(plan).text);
    return plan;
}

HOST_TEST(gemm_planner_falls_back_only_where_it_must) {
    _Alignas(16) static char memory[32];
    const kiln_array aligned = {memory + 16}, odd = {memory + 8};
    CHECK(!choose(t, &a100, (kiln_gemm){1, 256, 256, 256}).tile, "another card has no wgmma");
    CHECK(!choose(t, &h100, (kiln_gemm){1, 256, 256, 264}).tile, "rows are not aligned");
    CHECK(!choose(t, &h100, (kiln_gemm){1, 256, 256, 0}).tile, "there is nothing to load");
    CHECK(!choose(t, &h100, (kiln_gemm){1, 256, 256, 256, odd, aligned}).tile, "x is not aligned");
    CHECK(!choose(t, &h100, (kiln_gemm){1, 256, 256, 256, aligned, odd}).tile, "w is not aligned");
    CHECK(!choose(t, &h100, (kiln_gemm){1, INT32_MAX, 1, 16}).tile, "coordinates would overflow");
    require_tiles(t);
    CHECK(choose(t, &h100, (kiln_gemm){3, 1, 50257, 16, aligned, aligned, .y = odd}).tile,
          "y may lie anywhere");
}

HOST_TEST(gemm_planner_weighs_every_dimension) {
    require_tiles(t);
    const kiln_gemm_plan large = choose(t, &h100, (kiln_gemm){1, 10240, 10240, 4096});
    CHECK(large.tile->m >= 192 && large.cluster.n == 2, "expected large tiles in pairs");
    CHECK(choose(t, &h100, (kiln_gemm){24, 3, 3072, 4096}).tile->m == 16, "few rows need the flattest tile");
    CHECK(choose(t, &h100, (kiln_gemm){1, 8, 768, 12288}).cluster.k > 2,
          "few tiles and a long k need a split");
    CHECK(choose(t, &h100, (kiln_gemm){50, 8, 768, 12288}).cluster.k == 1,
          "batches fill the GPU without one");
    CHECK(choose(t, &h100, (kiln_gemm){1, 8, 12288, 12288}).cluster.k == 1, "so do columns");
    CHECK(choose(t, &h100, (kiln_gemm){1, 8, 768, 256}).cluster.k == 1, "a short k does not repay one");
}

HOST_TEST(gemm_planner_fits_portable_tiles_to_the_shape) {
    CHECK(choose(t, &a100, (kiln_gemm){8, 4, 4096, 4096}).portable_tile == KILN_PORTABLE_16X32, "few rows");
    CHECK(choose(t, &a100, (kiln_gemm){100, 64, 64, 4096}).portable_tile == KILN_PORTABLE_64X64,
          "small matrices");
    CHECK(choose(t, &a100, (kiln_gemm){1, 4096, 4096, 4096}).portable_tile == KILN_PORTABLE_128X128,
          "large ones");
}

HOST_TEST(gemm_planner_gives_every_block_a_step_and_a_place) {
    require_tiles(t);
    const kiln_properties sliver = {
        .architecture = 90, .multiprocessors = 3, .resident_clusters = {0, 3, 1, 1}};
    for (int round = 0; round < 2000; round++) {
        int64_t sizes[4];
        for (int i = 0; i < 4; i++)
            sizes[i] = 1 + random_below(&t->random, INT64_C(1) << random_below(&t->random, 13));
        const kiln_properties *gpu = round % 2 ? &h100 : &sliver;
        const kiln_gemm_plan plan = choose(t, gpu, (kiln_gemm){sizes[0], sizes[1], sizes[2], 16 * sizes[3]});
        CHECK(plan.tile, "expected tensor cores");
        CHECK(plan.cluster.k <= kiln_ceil_div(16 * sizes[3], KILN_HOPPER_STEP), "a block has no step");
        CHECK(gpu->resident_clusters[kiln_cluster_blocks(plan.cluster)] > 0, "no such cluster fits");
    }
}
