// Linearizing and looking up.
#include "cache/arrays.h"

HOST_TEST(cache_slot_is_fbgemms_hash) {
    const int64_t known[][3] = {{0, 0, 0},       {1, 0, 604},  {2, 5, 447},
                                {12345, 1, 753}, {-1, 5, 289}, {INT64_C(1) << 32, 6, 489}};
    for (int i = 0; i < KILN_COUNT_OF(known); i++)
        CHECK(kiln_lxu_cache_slot(known[i][0], 7) == known[i][1] &&
                  kiln_lxu_cache_slot(known[i][0], 1000) == known[i][2],
              "key %" PRId64, known[i][0]);
    for (int round = 0; round < 100000; round++) {
        const int64_t key = (int64_t)random_bits(&t->random);
        const int64_t sets = 1 + (int64_t)(random_bits(&t->random) >> (2 + round % 62));
        CHECK(kiln_lxu_cache_slot(key, sets) == reference_set(key, sets), "%" PRId64 " in %" PRId64, key,
              sets);
    }
    CHECK(kiln_lxu_cache_slot(1, 0) == -1, "there are no sets");
}

typedef struct {
    kiln_key_space space;
    kiln_cache_batch batch;
    int64_t *features, *keys; // of each id
    int64_t invalid_key;
} sample;

static void draw_space(test *t, int features, bool huge, int64_t *starts, int64_t *rows) {
    int64_t total = 0;
    for (int f = 0; f < features; f++) {
        const int kind = (int)random_below(&t->random, 5);
        rows[f] = 1 + random_below(&t->random, 300);
        starts[f] = kind == 0 ? -1 : total;
        if (kind == 1 && f > 0) { // shares the table before
            starts[f] = starts[f - 1];
            rows[f] = rows[f - 1];
        } else if (kind != 0) {
            total += rows[f] + (huge ? INT64_C(1) << 32 : 0);
        }
    }
    starts[features] = total;
}

// The ids are a slice of a batch that has spare ones at both ends.
static sample draw_sample(test *t, int64_t about, bool huge) {
    const int features = 1 + (int)random_below(&t->random, random_below(&t->random, 4) ? 6 : 300);
    const bool variable = random_below(&t->random, 2);
    const int64_t samples = random_below(&t->random, 8) ? 1 + about / features / 4 : 0;
    int64_t *starts = host_integers(t, features + 1), *rows = host_integers(t, features);
    int64_t *first_bags = host_integers(t, features + 1);
    draw_space(t, features, huge, starts, rows);
    for (int f = 0; f < features; f++)
        first_bags[f + 1] = first_bags[f] + (variable ? random_below(&t->random, 2 * samples + 1) : samples);
    const int64_t bags = first_bags[features];
    int64_t *offsets = host_integers(t, bags + 1);
    offsets[0] = random_below(&t->random, 3);
    for (int64_t bag = 0; bag < bags; bag++)
        offsets[bag + 1] = offsets[bag] + random_below(&t->random, 9);

    const int64_t base = random_below(&t->random, 2) ? random_below(&t->random, offsets[bags] / 2 + 1) : 0;
    const int64_t count = offsets[bags] - base + random_below(&t->random, 3);
    int64_t *ids = host_integers(t, count);
    sample s = {.features = host_integers(t, count),
                .keys = host_integers(t, count),
                .invalid_key = starts[features]};
    for (int64_t i = 0, f = 0; i < count; i++) {
        while (f + 1 < features && base + i >= offsets[first_bags[f + 1]])
            f++;
        const bool in_bag = base + i >= offsets[0] && base + i < offsets[bags];
        ids[i] = in_bag ? random_below(&t->random, rows[f] + 1) - 1 : -5;
        s.features[i] = f;
        s.keys[i] = ids[i] < 0 || starts[f] < 0 ? s.invalid_key : starts[f] + ids[i];
    }
    s.space.starts = upload_integers(t, KILN_I64, features + 1, starts);
    if (random_below(&t->random, 2))
        s.space.rows = upload_integers(t, KILN_I64, features, rows);
    s.batch = (kiln_cache_batch){upload_integers(t, random_index_type(t), count, ids),
                                 upload_integers(t, random_index_type(t), bags + 1, offsets), .base = base};
    if (variable)
        s.batch.first_bags = upload_integers(t, random_index_type(t), features + 1, first_bags);
    return s;
}

static int64_t size_of_round(const test *t, int round) {
    return round > 1 ? 300 : t->slow ? 7000 : 400000;
}

TEST(cache_linearize_random) {
    for (int round = 0; round < (t->slow ? 12 : 40); round++) {
        set_context(t, "round %d", round);
        const bool huge = round % 2;
        sample s = draw_sample(t, size_of_round(t, round), huge);
        const kiln_array ids = s.batch.ids;
        kiln_array keys = unwritten_integers(t, KILN_I64, ids.count);
        CHECK_OK(kiln_linearize_cache_indices(t->device, s.space, &s.batch, keys, t->stream));
        expect_integers(t, "keys", keys, s.keys);

        s.space.rows = (kiln_array){0};
        keys = unwritten_integers(t, huge ? KILN_I64 : ids.dtype, ids.count);
        CHECK_OK(kiln_linearize_cache_indices_from_row_idx(
            t->device, s.space, upload_integers(t, ids.dtype, ids.count, s.features), ids, keys, t->stream));
        expect_integers(t, "keys from rows", keys, s.keys);
        CHECK_OK(kiln_device_check(t->device, NULL, t->stream));
    }
}

// Holds some of the keys, a few of them twice, and the invalid key too.
static int64_t *draw_state(test *t, const sample *s, int64_t sets, int ways) {
    int64_t *state = host_integers(t, sets * ways);
    memset(state, 0xff, sets * ways * sizeof *state);
    for (int64_t n = 0; n < sets * ways && s->batch.ids.count > 0; n++) {
        const int64_t key = s->keys[random_below(&t->random, s->batch.ids.count)];
        const int64_t near_miss = n % 8 ? 0 : INT64_C(1) << 32;
        state[reference_set(key, sets) * ways + random_below(&t->random, ways)] = key ^ near_miss;
    }
    return state;
}

static void check_lookups(test *t, const sample *s, kiln_array keys, int ways) {
    const int64_t count = keys.count, sets = 1 + random_below(&t->random, 40);
    const int64_t *held = draw_state(t, s, sets, ways);
    int64_t *expected = host_integers(t, count), misses = 0;
    for (int64_t i = 0; i < count; i++) {
        const int64_t first = reference_set(s->keys[i], sets) * ways;
        expected[i] = -1;
        for (int way = ways - 1; way >= 0 && s->keys[i] != s->invalid_key; way--)
            if (held[first + way] == s->keys[i])
                expected[i] = first + way;
        misses += expected[i] < 0 && s->keys[i] != s->invalid_key;
    }

    const kiln_array state = upload_integers(t, KILN_I64, sets * ways, held);
    const kiln_array counters = zeroed_integers(t, random_index_type(t), 6);
    kiln_array locations = unwritten_integers(t, KILN_I32, count);
    CHECK_OK((ways == 1 ? kiln_direct_mapped_lxu_cache_lookup : kiln_lxu_cache_lookup)(
        t->device, keys, state, s->invalid_key, locations, counters, t->stream));
    expect_integers(t, "locations", locations, expected);
    EXPECT_INTEGERS(counters, 0, 0, 0, 0, 0, misses);
    if (ways == 1)
        return;
    locations = unwritten_integers(t, KILN_I32, count);
    CHECK_OK(
        kiln_linearize_and_lookup(t->device, s->space, &s->batch, state, locations, counters, t->stream));
    expect_integers(t, "fused locations", locations, expected);
    EXPECT_INTEGERS(counters, 0, 0, 0, 0, 0, 2 * misses);
}

TEST(cache_lookup_random) {
    for (int round = t->slow; round < (t->slow ? 9 : 40); round++) {
        set_context(t, "round %d", round);
        const bool huge = round % 2;
        const sample s = draw_sample(t, size_of_round(t, round), huge);
        const kiln_array keys = upload_integers(t, huge ? KILN_I64 : KILN_I32, s.batch.ids.count, s.keys);
        check_lookups(t, &s, keys, KILN_CACHE_WAYS);
        check_lookups(t, &s, keys, 1);
    }
}

TEST(cache_lookup_never_matches_an_empty_way) {
    const kiln_array keys = INTEGERS(KILN_I64, -1, -2), state = test_array(t, KILN_I64, 64, NULL);
    const kiln_array locations = unwritten_integers(t, KILN_I32, 2), none = {0};
    CHECK_OK(kiln_lxu_cache_lookup(t->device, keys, state, 100, locations, none, t->stream));
    EXPECT_INTEGERS(locations, -1, -1);
    CHECK_OK(kiln_direct_mapped_lxu_cache_lookup(t->device, keys, state, 100, locations, none, t->stream));
    EXPECT_INTEGERS(locations, -1, -1);
}

TEST(cache_linearize_reports_bad_data) {
    kiln_key_space space = {INTEGERS(KILN_I64, 0, 4, 10), INTEGERS(KILN_I64, 4, 6)};
    kiln_cache_batch batch = {INTEGERS(KILN_I32, 3, 4, -1, -2), INTEGERS(KILN_I32, 0, 2, 4)};
    kiln_array keys = unwritten_integers(t, KILN_I64, 4);
    expect_faults(t, kiln_linearize_cache_indices(t->device, space, &batch, keys, t->stream), KILN_FAULT_ID,
                  (kiln_fault){2, 1, 4});
    EXPECT_INTEGERS(keys, 3, 10, 10, 10);

    space.rows = (kiln_array){0}; // As in FBGEMM, id 4 is then the next table's first row.
    CHECK_OK(kiln_linearize_cache_indices(t->device, space, &batch, keys, t->stream));
    EXPECT_INTEGERS(keys, 3, 4, 10, 10);

    batch.first_bags = INTEGERS(KILN_I32, 0, 1, 99);
    expect_faults(t, kiln_linearize_cache_indices(t->device, space, &batch, keys, t->stream),
                  KILN_FAULT_OFFSET, (kiln_fault){1, 2, 99});
    batch = (kiln_cache_batch){batch.ids, INTEGERS(KILN_I64, 0, 3, 1)};
    expect_faults(t, kiln_linearize_cache_indices(t->device, space, &batch, keys, t->stream),
                  KILN_FAULT_OFFSET, (kiln_fault){1, 2, 1});

    space.starts = INTEGERS(KILN_I64, 0, INT32_MAX, 77);
    keys = unwritten_integers(t, KILN_I32, 4);
    expect_faults(t,
                  kiln_linearize_cache_indices_from_row_idx(t->device, space, INTEGERS(KILN_I32, 0, 1, 2, -1),
                                                            batch.ids, keys, t->stream),
                  KILN_FAULT_ID, (kiln_fault){3, 1, 4});
    EXPECT_INTEGERS(keys, 3, -1, 77, 77);
}

TEST(cache_keys_refuse_bad_arguments) {
    const kiln_key_space space = {INTEGERS(KILN_I64, 0, 4, 10)};
    const kiln_array ids = INTEGERS(KILN_I64, 1, 2, 3), offsets = INTEGERS(KILN_I64, 0, 1, 3), none = {0};
    const kiln_array keys = test_array(t, KILN_I64, 3, NULL), locations = test_array(t, KILN_I32, 3, NULL);
    const kiln_array state = test_array(t, KILN_I64, 32, NULL);
#define LINEARIZE(space, keys, ...)                                                                          \
    kiln_linearize_cache_indices(t->device, space, &(kiln_cache_batch){__VA_ARGS__}, keys, t->stream)
    CHECK_REFUSED(kiln_linearize_cache_indices(t->device, space, NULL, keys, t->stream), "batch is null");
    CHECK_REFUSED(LINEARIZE(space, locations, ids, offsets), "keys has type i32");
    CHECK_REFUSED(LINEARIZE(space, ids, ids, offsets), "overlaps ids");
    CHECK_REFUSED(LINEARIZE(space, INTEGERS(KILN_I64, 0), ids, offsets), "keys has 1 elements");
    CHECK_REFUSED(LINEARIZE(space, keys, ids, INTEGERS(KILN_I64, 0, 3)), "multiple of the 2 features");
    CHECK_REFUSED(LINEARIZE(space, keys, ids, offsets, INTEGERS(KILN_I32, 0, 1)), "first_bags has 2");
    CHECK_REFUSED(LINEARIZE(space, keys, ids, offsets, .base = -1), "base is -1");
    CHECK_REFUSED(LINEARIZE(((kiln_key_space){space.starts, INTEGERS(KILN_I64, 4)}), keys, ids, offsets),
                  "rows has 1");
    CHECK_REFUSED(
        kiln_linearize_cache_indices_from_row_idx(t->device, space, locations, ids, keys, t->stream),
        "features has type i32");
    CHECK_REFUSED(kiln_lxu_cache_lookup(NULL, ids, state, 10, locations, none, t->stream), "device is null");
    CHECK_REFUSED(kiln_lxu_cache_lookup(t->device, ids, test_array(t, KILN_I64, 40, NULL), 10, locations,
                                        none, t->stream),
                  "multiple of 32");
    CHECK_REFUSED(kiln_lxu_cache_lookup(t->device, ids, state, 10, locations, state, t->stream),
                  "overlaps state");
    EXPECT_INTEGERS(keys, -1, -1, -1);
}

static int64_t integer_at(test *t, kiln_array array, int64_t i) {
    const kiln_array one = {(char *)array.data + i * kiln_dtype_size(array.dtype), 1, array.dtype};
    return *fetch_integers(t, one);
}

// Every id is 0 but the last. The second feature starts past position 2^32.
LARGE_TEST(cache_linearizes_and_looks_up_past_2_to_32) {
    const int64_t boundary = (INT64_C(1) << 32) + 100, count = boundary + 100;
    const kiln_key_space space = {INTEGERS(KILN_I64, 5, 20, 30), INTEGERS(KILN_I64, 10, 10)};
    const kiln_cache_batch batch = {test_array(t, KILN_I32, count, NULL),
                                    INTEGERS(KILN_I64, 0, boundary, count)};
    const kiln_array keys = test_array(t, KILN_I64, count, NULL);
    CHECK_OK(kiln_fill(t->device, batch.ids.data, 0, count * sizeof(int32_t), t->stream));
    CHECK_OK(kiln_copy(t->device, (int32_t *)batch.ids.data + count - 1, &(int32_t){7}, sizeof(int32_t),
                       t->stream));
    CHECK_OK(kiln_linearize_cache_indices(t->device, space, &batch, keys, t->stream));

    int64_t held[KILN_CACHE_WAYS] = {[3] = 5, [9] = 27};
    const kiln_array state = upload_integers(t, KILN_I64, KILN_CACHE_WAYS, held);
    const kiln_array locations = unwritten_integers(t, KILN_I32, count),
                     counters = zeroed_integers(t, KILN_I64, 6);
    const int64_t expected[][3] = {
        {0, 5, 3}, {INT64_C(1) << 31, 5, 3}, {boundary - 1, 5, 3}, {boundary, 20, -1}, {count - 1, 27, 9}};
    for (int fused = 0; fused < 2; fused++) {
        CHECK_OK(
            fused ? kiln_linearize_and_lookup(t->device, space, &batch, state, locations, counters, t->stream)
                  : kiln_lxu_cache_lookup(t->device, keys, state, 30, locations, counters, t->stream));
        for (int i = 0; i < KILN_COUNT_OF(expected); i++)
            CHECK(integer_at(t, keys, expected[i][0]) == expected[i][1] &&
                      integer_at(t, locations, expected[i][0]) == expected[i][2],
                  "position %" PRId64 " is wrong", expected[i][0]);
        EXPECT_INTEGERS(counters, 0, 0, 0, 0, 0,
                        fused ? 198 : 99); // so every other key was written, and found
        CHECK_OK(kiln_fill(t->device, locations.data, 0x99, count * sizeof(int32_t), t->stream));
    }
}
