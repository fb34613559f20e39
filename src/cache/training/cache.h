// The host's side of an embedding's cache.
#pragma once

#include "cache/training/hooks.h"
#include "cache/training/view.h"
#include "runtime/milestone.h"

// The most fetches whose rows are kept for a batch that has not trained yet.
enum { KILN_LOOKAHEAD = 8 };

typedef struct {
    const void *ids; // NULL once forward has had the batch
    int64_t count;
} kiln_announcement;

typedef struct kiln_cache {
    kiln_cache_view view;
    int64_t ways;
    const int64_t *table_starts, *feature_starts, *feature_rows;
    int64_t *first_bags[2]; // for batches of variable size: training's, and prefetch's

    // Calls that use the tables, commits among them, form one chain. A prefetch lies between two commits.
    kiln_milestone used, committed, prefetched;
    bool pending; // A prefetch may await its commit.
    bool updated; // A row may have changed since the last write-back.
    // Replays happen behind the host's back.
    uint64_t capture;
    bool captured;

    // These only guide what is fetched and evicted.
    int64_t fetches;
    kiln_announcement announced[KILN_LOOKAHEAD]; // by the number of the fetch
    int64_t awaiting_update;                     // the fetch of the last forward, or 0
} kiln_cache;
