// A user's optimizer comes with no error analysis. So the rule is also run on inputs that are off by a
// few roundings, and a kernel may be as far from the exact result as those runs are. That allows for
// cancellation, and for an input that sits on a threshold.
#include "embedding/optimizer_trial.h"
#include "embedding/optimizer_code.h"
#include "embedding/verify.h"

#include <math.h>

enum { WIDEST = 1030, NUDGED_RUNS = 6 };
static const double nudge = 0x1p-20;

// One width in each of the kernels' regimes, with enough narrow rows to fill more than one slab.
static const table_shape shapes[] = {{70, 1}, {9, 6}, {6, 64}, {4, 260}, {3, WIDEST}};

typedef struct {
    double arrays[KILN_MAX_ARRAYS][WIDEST];
} row_values;

typedef struct {
    const fixture *f;
    optimizer_rule rule;
    snapshot before, after;
    double parameters[KILN_MAX_VALUES];
    row_values exact, nudged, spread;
} trial_state;

static int width_of(const trial_state *trial, const row_sum *row, int array) {
    const kiln_table *table = &trial->f->tables[row->table];
    return (int)(array_of(table, array).count / table->rows);
}

static double stored(const trial_state *trial, const snapshot *tables, const row_sum *row, int array,
                     int column) {
    const kiln_array values = array_of(&tables->model.tables[row->table], array);
    return value_at(values.data, values.dtype, row->row * width_of(trial, row, array) + column);
}

// Each real input moves by up to `size` of itself. The same `random` with -size moves them the other way.
static void run_rule(const trial_state *trial, const row_sum *row, double size, rng random,
                     row_values *result) {
    const kiln_optimizer *optimizer = trial->rule.optimizer;
    double g[WIDEST], parameters[KILN_MAX_VALUES];
    reference_row in = {width_of(trial, row, 0), trial->after.progress.step, g,
                        result->arrays[0],       .optimizer = optimizer,     .parameters = parameters};
    for (int i = 0; i < in.dim; i++)
        g[i] = row->sum[i].value +
               size * random_between(&random, -1, 1) * (fabs(row->sum[i].value) + row->sum[i].error / nudge);
    for (int i = 0; i < optimizer->parameter_count; i++) {
        const double share = optimizer->parameters[i].dtype == KILN_I64 ? 0 : size / 8;
        parameters[i] = trial->parameters[i] * (1 + share * random_between(&random, -1, 1));
    }
    for (int array = 0; array <= optimizer->state_count; array++) {
        const double share = array > 0 && optimizer->states[array - 1].dtype == KILN_I64 ? 0 : size;
        for (int i = 0, width = width_of(trial, row, array); i < width; i++)
            result->arrays[array][i] =
                stored(trial, &trial->before, row, array, i) * (1 + share * random_between(&random, -1, 1));
        if (array > 0)
            in.state[array - 1] = result->arrays[array];
    }
    trial->rule.update(&in);
}

static void measure_spread(trial_state *trial, const row_sum *row) {
    run_rule(trial, row, 0, (rng){0}, &trial->exact);
    for (int run = 0; run < NUDGED_RUNS; run++) {
        run_rule(trial, row, run % 2 ? -nudge : nudge, (rng){run / 2}, &trial->nudged);
        for (int array = 0; array < array_count(trial->f); array++) {
            double *spread = trial->spread.arrays[array];
            for (int i = 0, width = width_of(trial, row, array); i < width; i++)
                spread[i] = fmax(run ? spread[i] : 0,
                                 fabs(trial->nudged.arrays[array][i] - trial->exact.arrays[array][i]));
        }
    }
}

// Every back end must round with the same noise, so 16-bit arrays need no more slack than the others.
static double as_stored(const trial_state *trial, const row_sum *row, int array, int column, double value) {
    const kiln_dtype dtype = array_of(&trial->f->tables[row->table], array).dtype;
    if (dtype != KILN_F16 && dtype != KILN_BF16)
        return value;
    const uint64_t step_key = kiln_step_noise_key(trial->after.progress.seed, trial->after.progress.step);
    const uint32_t noise =
        kiln_pair_noise(kiln_row_noise_key(step_key, row->table, (uint32_t)row->row, array), column / 2);
    return rounded_to(dtype, kiln_dither((float)value, dtype, column % 2 ? noise >> 16 : noise));
}

static void verify_array(const trial_state *trial, const row_sum *row, int array) {
    test *t = trial->f->t;
    const kiln_dtype dtype = array_of(&trial->f->tables[row->table], array).dtype;
    const char *name = array ? trial->rule.optimizer->states[array - 1].name : "w";
    const double *exact = trial->exact.arrays[array];
    const int width = width_of(trial, row, array);
    double largest_move = 0;
    for (int i = 0; i < width; i++)
        largest_move = fmax(largest_move, fabs(exact[i] - stored(trial, &trial->before, row, array, i)));
    for (int i = 0; i < width; i++) {
        const double was = stored(trial, &trial->before, row, array, i);
        const double actual = stored(trial, &trial->after, row, array, i);
        const double error =
            4 * trial->spread.arrays[array][i] + 0x1p-15 * largest_move + ulp_at(KILN_F32, exact[i]);
        const double allowed = dtype == KILN_I64 ? 0 : error;
        const double low = as_stored(trial, row, array, i, exact[i] - allowed);
        const double high = as_stored(trial, row, array, i, exact[i] + allowed);
        CHECK(isfinite(exact[i]), "in step %" PRId64 " the formula itself takes %s from %.9g to %g",
              trial->after.progress.step, name, was, exact[i]);
        CHECK(actual >= low && actual <= high,
              "in step %" PRId64 ", %s went from %.9g to %.9g, not to between %.9g and %.9g (row %" PRId64
              ", column %d of %d)",
              trial->after.progress.step, name, was, actual, low, high, row->row, i, width);
    }
}

static void verify_kept(const trial_state *trial, const row_sum *row) {
    test *t = trial->f->t;
    for (int array = 0; array < array_count(trial->f); array++)
        for (int i = 0, width = width_of(trial, row, array); i < width; i++)
            CHECK(stored(trial, &trial->before, row, array, i) == stored(trial, &trial->after, row, array, i),
                  "array %d changed in row %" PRId64 " of table %d, which had no gradient", array, row->row,
                  row->table);
}

static void verify_step(trial_state *trial, row_sums sums) {
    const row_sum *next = sums.rows;
    for (int table = 0; table < KILN_COUNT_OF(shapes); table++) {
        for (int64_t row = 0; row < shapes[table].rows; row++) {
            if (next == sums.rows + sums.count || next->table != table || next->row != row) {
                verify_kept(trial, &(row_sum){table, row});
                continue;
            }
            measure_spread(trial, next);
            for (int array = 0; array < array_count(trial->f); array++)
                verify_array(trial, next, array);
            next++;
        }
    }
}

// Each table's row 0 occurs twice, and its other rows sit out a third of the steps.
static test_batch *batch_for_step(const fixture *f, int step) {
    enum { SAMPLES = 4 };
    host_batch host = {.bags = (int64_t)SAMPLES * KILN_COUNT_OF(shapes)};
    host.ids = test_memory(f->t, host.bags * shapes[0].rows, sizeof *host.ids);
    host.offsets = test_memory(f->t, host.bags + 1, sizeof *host.offsets);
    for (int bag = 0; bag < host.bags; bag++) {
        if (bag % SAMPLES == 1)
            host.ids[host.id_count++] = 0;
        for (int64_t row = bag % SAMPLES; row < shapes[bag / SAMPLES].rows; row += SAMPLES)
            if (row == 0 || (row + step) % 3 != 0)
                host.ids[host.id_count++] = row;
        host.offsets[bag + 1] = host.id_count;
    }
    return upload_batch(f, host, (batch_types){0});
}

static void verify_initial_state(const trial_state *trial) {
    test *t = trial->f->t;
    const reference_row settings = {.optimizer = trial->rule.optimizer, .parameters = trial->parameters};
    for (int k = 0; k < settings.optimizer->state_count; k++) {
        const kiln_state *state = &settings.optimizer->states[k];
        const double initial =
            state->initial_parameter ? row_parameter(&settings, state->initial_parameter) : state->initial;
        const double actual = stored(trial, &trial->after, &(row_sum){2, 5}, 1 + k, 0);
        CHECK(fabs(actual - initial) <= (state->dtype == KILN_I64 ? 0.999 : ulp_at(state->dtype, initial)),
              "%s starts at %.9g, not %.9g", state->name, actual, initial);
    }
}

static const fixture *open_fixture(test *t, const kiln_optimizer *optimizer, kiln_dtype dtype,
                                   const parameter_setting *settings) {
    fixture *f = fixture_allocate(
        t, &(model_spec){shapes, KILN_COUNT_OF(shapes), .dtype = dtype, .seed = random_bits(&t->random)});
    f->config.optimizer = optimizer;
    for (kiln_table *table = f->tables; table < f->tables + f->config.table_count; table++)
        for (int k = 0; k < optimizer->state_count; k++)
            table->state[k] =
                fixture_array(f, optimizer->states[k].dtype,
                              table->rows * (optimizer->states[k].per_row ? 1 : table->dim), NULL);
    fixture_open(f);
    for (; settings->name; settings++)
        set_parameter(f, settings->name, settings->value);
    CHECK_OK(kiln_embedding_reset_state(f->embedding, t->stream));
    return f;
}

void try_optimizer(test *t, optimizer_rule rule, kiln_dtype dtype, const parameter_setting *settings) {
    const test_block *mark = t->blocks;
    set_context(t, "%s tables, %s parameters", kiln_dtype_name(dtype),
                settings->name ? "changed" : "default");
    trial_state *trial = test_memory(t, 1, sizeof *trial);
    const fixture *f = trial->f = open_fixture(t, rule.optimizer, dtype, settings);
    trial->rule = rule;
    for (int i = 0; i < rule.optimizer->parameter_count; i++)
        CHECK_OK(kiln_embedding_get(f->embedding, rule.optimizer->parameters[i].name, &trial->parameters[i],
                                    t->stream));
    trial->after = take_snapshot(f);
    verify_initial_state(trial);
    for (int step = 1; step <= (t->slow && dtype != KILN_F32 ? 1 : 4); step++) {
        test_batch *batch = batch_for_step(f, step);
        CHECK_OK(run_backward(f, batch));
        trial->before = trial->after;
        trial->after = take_snapshot(f);
        CHECK(trial->after.progress.step == step, "the step count is not %d", step);
        verify_step(trial, expected_sums(f, &batch, 1));
    }
    test_release_to(t, mark);
}

static bool is_in_range(const kiln_parameter *p, double value) {
    return (p->excludes_low ? value > p->low : value >= p->low) &&
           (p->excludes_high ? value < p->high : value <= p->high);
}

// A value near the default, so that a term which is off by default takes part.
static double another_value(const kiln_parameter *p) {
    const double change = p->dtype == KILN_I64 ? 1 : p->initial == 0 ? -0.0625 : fabs(p->initial) / 16;
    if (is_in_range(p, p->initial - change))
        return p->initial - change;
    return is_in_range(p, p->initial + change) ? p->initial + change : p->initial;
}

void test_twin(test *t, const void *twin) {
    const optimizer_rule *rule = twin;
    parameter_setting changed[KILN_MAX_VALUES + 1] = {0};
    if (!t->slow)
        try_optimizer(t, *rule, KILN_F32, changed);
    for (int i = 0; i < rule->optimizer->parameter_count; i++)
        changed[i] = (parameter_setting){rule->optimizer->parameters[i].name,
                                         another_value(&rule->optimizer->parameters[i])};
    for (kiln_dtype dtype = KILN_F32; dtype <= KILN_BF16; dtype++)
        try_optimizer(t, *rule, dtype, changed);
}
