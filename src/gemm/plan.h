// Which kernel runs a product on a GPU, and how its blocks share the work.
#pragma once

#include "gemm/hopper.h"
#include "gemm/kernels.h"

typedef struct {
    const kiln_hopper_tile *tile; // NULL for the portable kernel
    kiln_cluster_shape cluster;
    kiln_portable_tile portable_tile;
} kiln_gemm_plan;

enum { KILN_GEMM_MAX_PLANS = KILN_PORTABLE_TILES + 256 };

// Every plan that can run the product on such a GPU; returns how many. These read no array's contents.
int kiln_gemm_list_plans(const kiln_properties *gpu, const kiln_gemm *gemm,
                         kiln_gemm_plan plans[KILN_GEMM_MAX_PLANS]);

// The one that should be fastest.
kiln_gemm_plan kiln_gemm_choose_plan(const kiln_properties *gpu, const kiln_gemm *gemm);

// Runs a product that has been checked and is not empty.
kiln_status kiln_gemm_run_plan(const kiln_device *device, const kiln_gemm *gemm, kiln_gemm_plan plan,
                               kiln_stream stream);

typedef struct {
    char text[48];
} kiln_gemm_plan_name;

kiln_gemm_plan_name kiln_gemm_name_plan(kiln_gemm_plan plan);
