// What a kiln_embedding holds.
#pragma once

#include "embedding/lookups.h"
#include "embedding/step.h"
#include "runtime/device.h"

// The memory of one array of one table, or of the cache, whose `table` is -1.
typedef struct {
    uintptr_t begin, end;
    int table, array;
} kiln_extent;

struct kiln_embedding {
    kiln_device *device;
    const struct kiln_embedding_backend *backend;
    const kiln_optimizer *optimizer;
    uint64_t identity; // Never reused, so that a plan cannot outlive its handle unnoticed.
    kiln_dtype dtype;
    kiln_pooling pooling;
    int table_count;
    uint32_t most_rows;
    bool all_in_quads, all_in_vectors; // The second says that weights can be moved 16 bytes at a time.
    int narrowest, widest, total_dim;
    int unit; // the greatest common divisor of the dims
    int64_t total_rows, total_weights, total_table_dim;

    // For planning beside forward, on a GPU.
    kiln_stream planning_stream;
    kiln_event planning_event;

    // In host memory.
    kiln_table_view *host_tables;
    kiln_feature *host_features;
    kiln_extent *extents; // by address
    int extent_count;

    // In device memory, all within `block`.
    void *block;
    const kiln_table_view *tables;
    kiln_feature_map map;
    kiln_feature_map list_map; // one feature per table
    const char *zeros;
    kiln_settings *settings;
    kiln_fault_log faults;

    struct kiln_cache *cache; // NULL unless the device is a GPU and a table is cached
};

// Refuses an array that overlaps the weights or state of any table.
KILN_EXTERN kiln_status kiln_require_outside_tables(const kiln_embedding *embedding, const char *name,
                                                    kiln_array array);

// Counts the cache's memory among that of the tables.
KILN_EXTERN kiln_status kiln_claim_cache_memory(kiln_embedding *embedding, kiln_array memory);

static inline int kiln_feature_count(const kiln_embedding_config *config) {
    return config->feature_tables || config->feature_count ? config->feature_count : config->table_count;
}

// Checks the numbers of tables and features, and the tables' shapes and type.
KILN_EXTERN kiln_status kiln_require_table_shapes(const kiln_embedding_config *config);

// Checks the config against the device, and fills in the handle's host side.
KILN_EXTERN kiln_status kiln_describe_tables(kiln_embedding *embedding, const kiln_embedding_config *config);
