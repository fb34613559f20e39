// Which set a key belongs to.
#pragma once

#include "runtime/base.h"

// MurmurHash3's 64-bit finaliser, which FBGEMM's caches use too.
KILN_INLINE uint64_t kiln_hash_key(uint64_t key) {
    key = (key ^ key >> 33) * 0xff51afd7ed558ccd;
    key = (key ^ key >> 33) * 0xc4ceb9fe1a85ec53;
    return key ^ key >> 33;
}

// A number of sets with its reciprocal, since a GPU has no 64-bit divider.
typedef struct {
    uint64_t count, reciprocal;
} kiln_sets;

static inline kiln_sets kiln_sets_of(int64_t count) {
    const kiln_sets sets = {(uint64_t)count, UINT64_MAX / (uint64_t)count};
    return sets;
}

KILN_INLINE int64_t kiln_set_of(kiln_sets sets, int64_t key) {
    const uint64_t hash = kiln_hash_key((uint64_t)key);
    const uint64_t quotient =
        (uint64_t)((unsigned __int128)hash * sets.reciprocal >> 64); // at most 1 too low
    const uint64_t rest = hash - quotient * sets.count;
    return (int64_t)(rest < sets.count ? rest : rest - sets.count);
}
