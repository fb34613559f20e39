// Moves rows between the tables and the cache, a team to a row.
#include "cache/scalar.h"
#include "cache/training/gpu/pools.cuh"
#include "embedding/gpu/collective.cuh"

namespace kiln {
namespace {

// A row's part in every array.
struct Row {
    const kiln_storage *storage;
    uint32_t index;
};

KILN_DEVICE Row at_home(const kiln_cache_view &cache, const kiln_pool &pool, uint32_t key) {
    const int member = last_where(pool.first_member, pool.end_member,
                                  [&](int m) { return cache.members[m].first_key <= key; });
    return {&cache.tables[cache.members[member].table].home, key - cache.members[member].first_key};
}

KILN_DEVICE Row in_way(const kiln_pool &pool, uint32_t way) {
    return {&pool.rows, way - pool.first_set * WAYS};
}

KILN_DEVICE void copy(const kiln_cache_view &cache, const kiln_pool &pool, Row to, Row from) {
    const int32_t *row_bytes = cache.tables[cache.members[pool.first_member].table].row_bytes;
    for (int array = 0; array < KILN_MAX_ARRAYS && row_bytes[array] > 0; array++) {
        const int64_t bytes = row_bytes[array];
        kiln_copy_row(to.storage->arrays[array] + to.index * bytes,
                      from.storage->arrays[array] + from.index * bytes, bytes);
    }
}

KILN_DEVICE void write_back(const kiln_cache_view &cache, const kiln_pool &pool, uint32_t way) {
    copy(cache, pool, at_home(cache, pool, cache.keys[way]), in_way(pool, way));
}

struct Swap {
    const kiln_pool &pool;
    uint32_t way, nth; // of its pool

    KILN_DEVICE Swap(const kiln_cache_view &cache, kiln_move move)
        : pool(cache.pools[last_where(0, cache.pool_count,
                                      [&](int p) { return cache.pools[p].first_set * WAYS <= move.swap; })]),
          way(cache.swaps[move.swap]), nth(move.swap - pool.first_set * WAYS) {}

    KILN_DEVICE bool is_staged() const {
        return nth < pool.staging_rows;
    }
    KILN_DEVICE Row staged() const {
        return {&pool.staging, nth};
    }
};

// With fixed shares, the teams would drift apart into different regions.
KILN_DEVICE uint32_t take_move(const kiln_cache_view &cache) {
    return shuffle(team_lane() == 0 ? atomicAdd(&cache.status->moves_taken, 1u) : 0, 0);
}

// An update may run beside this and tear either copy. It then leaves a stamp, which the commit sees.
KILN_KERNEL(KILN_CACHE_THREADS, 4) stage_rows(KILN_ARGUMENTS(kiln_cache_view) cache) {
    const uint32_t moves = cache.status->moves, now = cache.status->clock;
    uint32_t write_backs = 0;
    for (uint32_t i = take_move(cache); i < moves; i = take_move(cache)) {
        const kiln_move move = cache.moves[i];
        const Swap swap(cache, move);
        const uint32_t changed_at = move.leaves ? shuffle(cache.changed_at[swap.way], 0) : 0;
        if (changed_at != 0 && changed_at != now) {
            write_back(cache, swap.pool, swap.way);
            write_backs++;
        } else if (!move.leaves && swap.is_staged()) {
            copy(cache, swap.pool, swap.staged(), at_home(cache, swap.pool, cache.incoming[swap.way]));
        }
    }
    tally(&cache.status->statistics.write_backs, write_backs);
}

// The last block to get here starts the next tick.
KILN_DEVICE void finish_commit(const kiln_cache_view &cache) {
    kiln_cache_status *status = cache.status;
    __threadfence();
    __syncthreads();
    if (threadIdx.x != 0 || atomicAdd(&status->finished_blocks, 1u) != gridDim.x - 1)
        return;
    __threadfence();
    for (int p = 0; p < cache.pool_count; p++) {
        status->statistics.loads += cache.swap_counts[p];
        cache.swap_counts[p] = 0;
    }
    if (status->fetched)
        status->clock = max(status->clock + 1, 1u);
    status->fetched = false;
    status->moves = status->moves_taken = status->finished_blocks = 0;
}

// Does nothing if there has been no fetch since the last one.
KILN_KERNEL(KILN_CACHE_THREADS, 4) commit(KILN_ARGUMENTS(kiln_cache_view) cache) {
    const uint32_t now = cache.status->clock;
    uint32_t evictions = 0, write_backs = 0;
    for (int64_t i = grid_team(); i < cache.status->moves; i += grid_teams()) {
        const kiln_move move = cache.moves[i];
        if (move.leaves) {
            evictions++;
            continue;
        }
        const Swap swap(cache, move);
        const uint32_t way = swap.way, key = cache.incoming[way];
        const bool is_fresh = swap.is_staged() && cache.bypassed_at[way / WAYS] != now;
        if (cache.changed_at[way] == now) {
            write_back(cache, swap.pool, way);
            write_backs++;
        }
        copy(cache, swap.pool, in_way(swap.pool, way),
             is_fresh ? swap.staged() : at_home(cache, swap.pool, key));
        if (team_lane() == 0) {
            cache.keys[way] = key;
            cache.incoming[way] = KILN_NO_KEY;
            cache.used_at[way] = now;
            cache.changed_at[way] = 0;
        }
    }
    for (int64_t region = grid_thread(); region < KILN_REGIONS; region += grid_threads())
        cache.regions->moves[region] = cache.regions->placed[region] = 0;
    tally(&cache.status->statistics.evictions, evictions);
    tally(&cache.status->statistics.write_backs, write_backs);
    finish_commit(cache);
}

KILN_KERNEL(KILN_CACHE_THREADS, 4) write_back_all(KILN_ARGUMENTS(kiln_cache_view) cache) {
    uint32_t write_backs = 0;
    for (const kiln_pool *pool = cache.pools; pool < cache.pools + cache.pool_count; pool++) {
        for (int64_t set = grid_team(); set < pool->sets; set += grid_teams()) {
            const uint32_t first_way = (pool->first_set + (uint32_t)set) * WAYS;
            uint32_t changed = ballot(cache.changed_at[first_way + team_lane()] != 0);
            cache.changed_at[first_way + team_lane()] = 0;
            for (write_backs += __popc(changed); changed; changed &= changed - 1)
                write_back(cache, *pool, first_way + __ffs((int)changed) - 1);
        }
    }
    tally(&cache.status->statistics.write_backs, write_backs);
}

} // namespace
} // namespace kiln

const void *kiln_stage_kernel() {
    return reinterpret_cast<const void *>(kiln::stage_rows);
}

const void *kiln_commit_kernel() {
    return reinterpret_cast<const void *>(kiln::commit);
}

const void *kiln_write_back_kernel() {
    return reinterpret_cast<const void *>(kiln::write_back_all);
}
