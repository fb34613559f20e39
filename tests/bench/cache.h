// The two halves of the cache's benchmark.
#pragma once

#include "bench/embedding_workloads.h"
#include "bench/timing.h"

void time_cache_operators(const bench *b);

// The workload's tables all go to host memory, behind a cache with this share of their rows.
void time_cached_training(const bench *b, const workload *load, double share, kiln_cache_policy policy);
