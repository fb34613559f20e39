// The outputs that FBGEMM 1.6.0's CUDA kernels gave on an H100.
#include "cache/arrays.h"
#include "harness/npz.h"

static kiln_array recorded(test *t, const char *name) {
    const kiln_array array = npz_array(t, "data/fbgemm_h100_outputs.npz", name);
    return test_array(t, array.dtype, array.count, array.data);
}

// Then makes `found` unwritten again.
static void expect_recorded(test *t, kiln_array *found, const char *name) {
    const kiln_array expected = recorded(t, name);
    CHECK(found->count == expected.count, "%s has another length", name);
    expect_integers(t, name, *found, fetch_integers(t, expected));
    *found = unwritten_integers(t, found->dtype, found->count);
}

TEST(cache_operators_match_fbgemm) {
    const int64_t invalid_key = 5040;
    const kiln_key_space space = {recorded(t, "cache/cumsum")};
    const kiln_cache_batch batch = {recorded(t, "cache/indices"), recorded(t, "cache/offsets")};
    const kiln_array given = recorded(t, "cache/keys"), state = recorded(t, "cache/state"), none = {0};
    kiln_array keys = unwritten_integers(t, KILN_I64, given.count);
    kiln_array locations = unwritten_integers(t, KILN_I32, given.count);

    CHECK_OK(kiln_linearize_cache_indices(t->device, space, &batch, keys, t->stream));
    expect_recorded(t, &keys, "cache/keys");
    CHECK_OK(kiln_linearize_cache_indices_from_row_idx(t->device, space, recorded(t, "cache/tables"),
                                                       batch.ids, keys, t->stream));
    expect_recorded(t, &keys, "cache/keys_from_row_idx");
    CHECK_OK(kiln_lxu_cache_lookup(t->device, given, state, invalid_key, locations, none, t->stream));
    expect_recorded(t, &locations, "cache/locations");
    CHECK_OK(kiln_linearize_and_lookup(t->device, space, &batch, state, locations, none, t->stream));
    expect_recorded(t, &locations, "cache/locations");
    CHECK_OK(kiln_direct_mapped_lxu_cache_lookup(t->device, given, recorded(t, "cache/direct_state"),
                                                 invalid_key, locations, none, t->stream));
    expect_recorded(t, &locations, "cache/direct_locations");
}
