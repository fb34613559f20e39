#include "embedding/random_cases.h"

#include <math.h>
#include <stdio.h>

enum { MOST_WEIGHTS = 1 << 17 }; // in a model, unless that leaves a table under three rows

static const kiln_dtype real_types[] = {KILN_F32, KILN_F16, KILN_BF16};

static bool one_in(rng *random, int count) {
    return random_below(random, count) == 0;
}

int begin_rounds(test *t, int usual, int on_a_slowed_gpu) {
    t->random.state += t->device->grid_cap + 64 * (uint64_t)t->device->index;
#ifdef KILN_EMULATED
    return usual;
#else
    return t->slow ? on_a_slowed_gpu : usual;
#endif
}

static int random_dim(rng *random, int widest) {
    static const int usual[] = {1, 2, 3, 4, 4, 7, 8, 12, 16, 32, 33, 64, 100, 128, 128, 256, 520, 1024, 1030};
    static const int huge[] = {2048, 4096, 4099, KILN_MAX_DIM};
    for (;;) {
        const int dim = one_in(random, 16)  ? RANDOM_CHOICE(random, huge)
                        : one_in(random, 8) ? 1 + (int)random_below(random, 300)
                                            : RANDOM_CHOICE(random, usual);
        if (dim <= widest)
            return dim;
    }
}

model_spec random_model(test *t, int most_tables, int widest) {
    static const int64_t row_counts[] = {0,   1,    2,    3,    17,    100,   256,
                                         257, 1000, 1000, 5000, 65536, 65537, 100000};
    static const char *const optimizers[] = {"sgd", "rowwise_adagrad", "adam"};
    rng *random = &t->random;
    model_spec spec = {.table_count = 1 + (int)random_below(random, most_tables), .used_state = true};
    spec.dtype = RANDOM_CHOICE(random, real_types);
    spec.pooling = (kiln_pooling)random_below(random, 3);
    spec.optimizer = RANDOM_CHOICE(random, optimizers);
    spec.round_to_nearest = one_in(random, 3);
    spec.seed = random_bits(random);
    spec.values = one_in(random, 3) ? FINE_VALUES : COARSE_VALUES;
    spec.misaligned = one_in(random, 3);

    const bool one_width = spec.pooling == KILN_UNPOOLED || one_in(random, 3);
    table_shape *tables = test_memory(t, spec.table_count, sizeof *tables);
    for (int table = 0; table < spec.table_count; table++) {
        const int dim = one_width && table > 0 ? tables[0].dim : random_dim(random, widest);
        const int64_t most_rows = kiln_max(3, MOST_WEIGHTS / spec.table_count / dim);
        tables[table] = (table_shape){kiln_min(RANDOM_CHOICE(random, row_counts), most_rows), dim};
    }
    spec.tables = tables;
    if (one_in(random, 2)) {
        spec.feature_count = 1 + (int)random_below(random, spec.table_count + 3);
        int *feature_tables = test_memory(t, spec.feature_count, sizeof *feature_tables);
        for (int feature = 0; feature < spec.feature_count; feature++)
            feature_tables[feature] = (int)random_below(random, spec.table_count);
        spec.feature_tables = feature_tables;
    }
    return spec;
}

batch_recipe random_recipe(const fixture *f, int64_t ids) {
    static const struct {
        int shortest, longest;
    } lengths[] = {{1, 1}, {1, 1}, {0, 1}, {0, 3}, {2, 2}, {0, 9}, {1, 40}, {20, 20}, {30, 130}};
    static const double paddings[] = {0, 0, 0, 0, 0.02, 0.3, 0.3, 0.95};
    rng *random = &f->t->random;
    const int choice = (int)random_below(random, KILN_COUNT_OF(lengths));
    batch_recipe recipe = {.shortest = lengths[choice].shortest, .longest = lengths[choice].longest};
    if (one_in(random, 4)) {
        recipe.long_bags = 1 + (int)random_below(random, 3);
        recipe.long_length = (int)kiln_min(10000, ids / (recipe.long_bags + 1));
        ids -= (int64_t)recipe.long_bags * recipe.long_length;
    }
    const int64_t per_two_samples =
        (int64_t)f->config.feature_count * kiln_max(2, recipe.shortest + recipe.longest);
    recipe.samples = one_in(random, 30) ? 0 : 1 + 2 * ids / per_two_samples;
    recipe.ranks = one_in(random, 4) ? 1 + (int)random_below(random, 5) : 0;
    recipe.skew = one_in(random, 4) ? UNIFORM_IDS : (id_skew)random_below(random, SKEWS);
    recipe.padding = RANDOM_CHOICE(random, paddings);
    recipe.idle_features = one_in(random, 5) ? 0.4 : 0;
    recipe.before_first = one_in(random, 5) ? 1 + (int)random_below(random, 1 + ids / 4) : 0;
    recipe.spare = one_in(random, 4) ? 1 + (int)random_below(random, 1 + ids / 2) : 0;
    recipe.weighted = f->config.pooling != KILN_UNPOOLED && one_in(random, 2);
    recipe.types.narrow_ids = one_in(random, 2);
    recipe.types.narrow_offsets = one_in(random, 2);
    recipe.types.output = RANDOM_CHOICE(random, real_types);
    recipe.types.gradient = RANDOM_CHOICE(random, real_types);
    return recipe;
}

static int64_t draw_id(rng *random, id_skew skew, int64_t rows, int64_t position) {
    int64_t rank = 0;
    switch (skew) {
    case UNIFORM_IDS: return one_in(random, 100) ? rows - 1 : random_below(random, rows);
    case ASCENDING_IDS: return position % rows;
    case SKEWED_IDS: rank = (int64_t)pow((double)rows + 1, random_between(random, 0, 1)) - 1; break;
    case VERY_SKEWED_IDS: rank = (int64_t)fmin(pow(random_between(random, 0, 1), -1.5), 1e9) - 1; break;
    case FEW_IDS: rank = random_below(random, 3); break;
    default: break;
    }
    return rows - 1 - rank * 1000003 % rows; // scatters the hot rows
}

// Returns where each feature's bags start.
static int64_t *draw_sizes(const fixture *f, const batch_recipe *recipe, host_batch *batch) {
    test *t = f->t;
    const int features = f->config.feature_count;
    int64_t *first_bag = test_memory(t, features + 1, sizeof *first_bag);
    batch->ranks = recipe->ranks;
    if (recipe->ranks)
        batch->sizes = test_memory(t, (int64_t)features * recipe->ranks, sizeof(int64_t));
    for (int feature = 0; feature < features; first_bag[++feature] = batch->bags) {
        batch->bags += recipe->ranks ? 0 : recipe->samples;
        for (int rank = 0; rank < recipe->ranks; rank++) {
            const int64_t size = random_below(&t->random, 2 + 2 * recipe->samples / recipe->ranks);
            batch->bags += batch->sizes[feature * recipe->ranks + rank] = one_in(&t->random, 6) ? 0 : size;
        }
    }
    return first_bag;
}

static void draw_offsets(const fixture *f, const batch_recipe *recipe, const int64_t *first_bag,
                         host_batch *batch) {
    rng *random = &f->t->random;
    batch->offsets = test_memory(f->t, batch->bags + 1, sizeof(int64_t));
    int64_t *lengths = batch->offsets + 1;
    for (int feature = 0; feature < f->config.feature_count; feature++) {
        const bool idle = random_between(random, 0, 1) < recipe->idle_features;
        for (int64_t bag = first_bag[feature]; !idle && bag < first_bag[feature + 1]; bag++)
            lengths[bag] = recipe->shortest + random_below(random, recipe->longest - recipe->shortest + 1);
    }
    for (int i = 0; batch->bags > 0 && i < recipe->long_bags; i++)
        lengths[random_below(random, batch->bags)] = recipe->long_length;
    batch->offsets[0] = recipe->before_first;
    for (int64_t bag = 0; bag < batch->bags; bag++)
        batch->offsets[bag + 1] += batch->offsets[bag];
    batch->id_count = batch->offsets[batch->bags] + recipe->spare;
}

// Where there is no row the weight is NaN, which shows if it is used.
static void draw_weights(const fixture *f, host_batch *batch) {
    rng *random = &f->t->random;
    batch->weights = test_memory(f->t, batch->id_count, sizeof(float));
    for (int64_t i = 0; i < batch->id_count; i++) {
        const double weight = random_between(random, -1, 2);
        batch->weights[i] = batch->ids[i] < 0               ? NAN
                            : f->spec.values == FINE_VALUES ? (float)weight
                                                            : (float)(round(4 * weight) / 4);
    }
}

host_batch draw_batch(const fixture *f, const batch_recipe *recipe) {
    rng *random = &f->t->random;
    host_batch batch = {0};
    const int64_t *first_bag = draw_sizes(f, recipe, &batch);
    draw_offsets(f, recipe, first_bag, &batch);
    batch.ids = test_memory(f->t, batch.id_count, sizeof(int64_t));
    for (int64_t i = 0; i < batch.id_count; i++)
        batch.ids[i] = -123456789;
    for (int feature = 0; feature < f->config.feature_count; feature++) {
        const int64_t rows = f->tables[f->config.feature_tables[feature]].rows;
        for (int64_t i = batch.offsets[first_bag[feature]]; i < batch.offsets[first_bag[feature + 1]]; i++) {
            const bool is_padding = rows == 0 || random_between(random, 0, 1) < recipe->padding;
            batch.ids[i] = is_padding ? KILN_PADDING : draw_id(random, recipe->skew, rows, i);
        }
    }
    if (recipe->weighted)
        draw_weights(f, &batch);
    return batch;
}

test_batch *random_batch(const fixture *f, const batch_recipe *recipe) {
    return upload_batch(f, draw_batch(f, recipe), recipe->types);
}

void describe_case(const fixture *f, const batch_recipe *r, const char *prefix) {
    static const char *const poolings[] = {"sum", "mean", "unpooled"};
    static const char *const skews[SKEWS] = {"uniform", "skewed", "very skewed", "few", "equal", "ascending"};
    const model_spec *spec = &f->spec;
    char shapes[160];
    size_t length = 0;
    for (int table = 0; table < spec->table_count && length < sizeof shapes; table++)
        length += snprintf(shapes + length, sizeof shapes - length, " %" PRId64 "x%d", f->tables[table].rows,
                           f->tables[table].dim);
    set_context(f->t,
                "%s: %s, %s%s%s, %d features, %" PRId64 " samples, %d ranks, bags of %d to %d and %d of %d, "
                "%s %s ids, padding %g, %d before and %d spare, %s output, %s gradient, %d %s tables:%s",
                prefix, spec->optimizer ? spec->optimizer : "no optimizer", poolings[spec->pooling],
                r->weighted ? ", weighted" : "", spec->misaligned ? ", misaligned" : "",
                f->config.feature_count, r->samples, r->ranks, r->shortest, r->longest, r->long_bags,
                r->long_length, skews[r->skew], r->types.narrow_ids ? "i32" : "i64", r->padding,
                r->before_first, r->spare, kiln_dtype_name(r->types.output),
                kiln_dtype_name(r->types.gradient), spec->table_count, kiln_dtype_name(spec->dtype), shapes);
}
