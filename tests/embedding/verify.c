#include "embedding/verify.h"

#include <math.h>

row_sums expected_sums(const fixture *f, test_batch *const *batches, int count) {
    const host_batch **hosts = test_memory(f->t, count, sizeof(const host_batch *));
    const double **gradients = test_memory(f->t, count, sizeof *gradients);
    for (int i = 0; i < count; i++) {
        hosts[i] = &batches[i]->host;
        gradients[i] = batches[i]->host_gradient;
    }
    return reference_row_sums(f->t, &f->config, hosts, gradients, count);
}

// Storing may add `ulps` of the type to the estimate's own error.
static bool is_close(double actual, estimate expected, kiln_dtype dtype, double ulps) {
    const double excess = fabs(actual - expected.value) - expected.error;
    if (excess <= 0 || dtype == KILN_I64)
        return excess <= 0;
    if (!isfinite(actual))
        return isnan(actual) ? isnan(expected.value) : actual == rounded_to(dtype, expected.value);
    return isfinite(excess) && excess <= ulps * ulp_at(dtype, fabs(expected.value) + expected.error);
}

static void verify_array(test *t, const char *name, kiln_array array, const estimate *expected) {
    const void *values = test_fetch(t, array);
    for (int64_t i = 0; i < array.count; i++) {
        const double actual = value_at(values, array.dtype, i);
        CHECK(is_close(actual, expected[i], array.dtype, 0.5),
              "%s[%" PRId64 " of %" PRId64 "] is %.9g, not %.9g within %.2g", name, i, array.count, actual,
              expected[i].value, expected[i].error);
    }
}

void verify_output(const fixture *f, const snapshot *tables, const test_batch *b) {
    verify_array(f->t, "output", b->output, reference_forward(f->t, &tables->model, &b->host));
}

void verify_weights_gradient(const fixture *f, const snapshot *tables, const test_batch *b,
                             kiln_array result) {
    verify_array(f->t, "weights_gradient", result,
                 reference_weights_gradient(f->t, &tables->model, &b->host, b->host_gradient));
}

static void verify_sum(const fixture *f, const char *name, const row_sum *row, const void *values,
                       kiln_dtype dtype, int64_t first) {
    test *t = f->t;
    for (int column = 0; column < f->tables[row->table].dim; column++) {
        const double actual = value_at(values, dtype, first + column);
        CHECK(is_close(actual, row->sum[column], dtype, 0.5),
              "%s has %.9g for table %d, row %" PRId64 ", column %d, not %.9g within %.2g", name, actual,
              row->table, row->row, column, row->sum[column].value, row->sum[column].error);
    }
}

void verify_list(const fixture *f, const kiln_row_gradients *list, int index, row_sums sums) {
    test *t = f->t;
    const int tables = f->config.table_count;
    const int64_t *ids = test_fetch(t, list->ids);
    const int64_t *offsets = (int64_t *)test_fetch(t, list->offsets) + (int64_t)index * tables;
    const float *values = test_fetch(t, list->sums);
    int64_t widest = 0, entry = offsets[0];
    for (int table = 0; table < tables; table++)
        widest = kiln_max(widest, f->tables[table].dim);
    CHECK(entry >= 0 && entry + sums.count <= list->reserved && (index > 0 || entry == 0),
          "batch %d of the list starts at %" PRId64, index, entry);

    const row_sum *row = sums.rows;
    for (int table = 0; table < tables; table++) {
        for (; row < sums.rows + sums.count && row->table == table; row++, entry++) {
            CHECK(ids[entry] == row->row,
                  "entry %" PRId64 " of the list (table %d) is row %" PRId64 ", not %" PRId64, entry, table,
                  ids[entry], row->row);
            verify_sum(f, "the list", row, values, KILN_F32, entry * widest);
        }
        CHECK(offsets[table + 1] == entry,
              "table %d of the list's batch %d ends at %" PRId64 ", not %" PRId64, table, index,
              offsets[table + 1], entry);
    }
}

static int64_t first_difference(const char *a, const char *b, int64_t bytes) {
    if (memcmp(a, b, bytes) == 0)
        return -1;
    int64_t i = 0;
    while (a[i] == b[i])
        i++;
    return i;
}

void verify_dense(const fixture *f, kiln_array dense, row_sums sums) {
    test *t = f->t;
    const int64_t size = (int64_t)kiln_dtype_size(dense.dtype);
    char *values = test_fetch(t, dense);
    const row_sum *row = sums.rows;
    int64_t first = 0;
    for (int table = 0; table < f->config.table_count; first += f->tables[table++].weights.count) {
        const int dim = f->tables[table].dim;
        for (; row < sums.rows + sums.count && row->table == table; row++) {
            verify_sum(f, "dense", row, values, dense.dtype, first + row->row * dim);
            memset(values + (first + row->row * dim) * size, 0, dim * size);
        }
    }
    const int64_t stray = first_difference(values, test_memory(t, dense.count, size), dense.count * size);
    CHECK(stray < 0, "dense[%" PRId64 "] is not 0, though the batch lacks its row", stray / size);
}

static int width_of(const kiln_table *table, int array) {
    return (int)(array_of(table, array).count / table->rows);
}

static void verify_rows_kept(const fixture *f, const snapshot *before, const snapshot *after, int table,
                             int64_t begin, int64_t end) {
    test *t = f->t;
    for (int array = 0; begin < end && array < array_count(f); array++) {
        const kiln_array old = array_of(&before->model.tables[table], array);
        const kiln_array now = array_of(&after->model.tables[table], array);
        const int64_t size = (int64_t)kiln_dtype_size(old.dtype), width = width_of(&f->tables[table], array);
        const int64_t byte =
            first_difference((char *)old.data + begin * width * size, (char *)now.data + begin * width * size,
                             (end - begin) * width * size);
        const int64_t i = begin * width + byte / size;
        CHECK(byte < 0,
              "array %d of table %d has %.9g in row %" PRId64 ", column %" PRId64 ", not the bits of %.9g",
              array, table, value_at(now.data, now.dtype, i), i / width, i % width,
              value_at(old.data, old.dtype, i));
    }
}

void verify_same_bits(const fixture *f, const snapshot *expected) {
    test *t = f->t;
    const test_block *mark = t->blocks;
    const snapshot now = take_snapshot(f);
    for (int table = 0; table < f->config.table_count; table++)
        verify_rows_kept(f, expected, &now, table, 0, f->tables[table].rows);
    CHECK(now.progress.step == expected->progress.step, "the step count is %" PRId64 ", not %" PRId64,
          now.progress.step, expected->progress.step);
    test_release_to(t, mark);
}

typedef struct {
    const fixture *f;
    const snapshot *before, *after;
    update_rule *rule;
    reference_row row;
    double *g, *arrays[1 + KILN_MAX_STATES];
} update_check;

static void verify_row(update_check *check, const row_sum *row) {
    const fixture *f = check->f;
    test *t = f->t;
    const kiln_table *before = &check->before->model.tables[row->table];
    double error = 0, largest = 0;
    for (int column = 0; column < before->dim; column++) {
        check->g[column] = row->sum[column].value;
        error = fmax(error, row->sum[column].error);
        largest = fmax(largest, fabs(row->sum[column].value));
    }
    for (int array = 0; array < array_count(f); array++) {
        const kiln_array old = array_of(before, array);
        for (int i = 0, width = width_of(before, array); i < width; i++)
            check->arrays[array][i] = value_at(old.data, old.dtype, row->row * width + i);
    }
    check->row.dim = before->dim;
    check->rule(&check->row);

    for (int array = 0; array < array_count(f); array++) {
        const kiln_array old = array_of(before, array);
        const void *now = array_of(&check->after->model.tables[row->table], array).data;
        // A weight moves about as far as its gradient does, and state as far as the gradient's square.
        const double inherited = 2 * error * (array == 0 ? 1 : 1 + largest);
        const double ulps = array == 0 && f->config.round_to_nearest ? 0.5 : 1;
        for (int i = 0, width = width_of(before, array); i < width; i++) {
            const double was = value_at(old.data, old.dtype, row->row * width + i);
            const double actual = value_at(now, old.dtype, row->row * width + i);
            estimate expected = {check->arrays[array][i]};
            // In fp32, a bias correction such as 1 - 0.999^2 keeps only 14 bits.
            if (old.dtype != KILN_I64)
                expected.error =
                    inherited + 0x1p-14 * fabs(expected.value - was) + 0x1p-21 * fabs(was) + 1e-7;
            CHECK(is_close(actual, expected, old.dtype, ulps),
                  "array %d of table %d went from %.9g to %.9g in row %" PRId64
                  ", column %d, not to %.9g within %.2g (gradient %.9g)",
                  array, row->table, was, actual, row->row, i, expected.value, expected.error, check->g[i]);
        }
    }
}

snapshot verify_update(const fixture *f, const snapshot *before, row_sums sums, update_rule *rule) {
    test *t = f->t;
    const kiln_optimizer *optimizer = f->config.optimizer;
    const snapshot after = take_snapshot(f);
    CHECK(after.progress.step == before->progress.step + 1,
          "the step count went from %" PRId64 " to %" PRId64, before->progress.step, after.progress.step);
    double *parameters = test_memory(t, optimizer->parameter_count, sizeof *parameters);
    for (int i = 0; i < optimizer->parameter_count; i++)
        CHECK_OK(kiln_embedding_get(f->embedding, optimizer->parameters[i].name, &parameters[i], t->stream));

    update_check check = {f, before, &after, rule ? rule : reference_rule(optimizer->name)};
    CHECK(check.rule, "%s has no reference", optimizer->name);
    check.g = test_memory(t, (int64_t)(1 + array_count(f)) * KILN_MAX_DIM, sizeof(double));
    for (int array = 0; array < array_count(f); array++)
        check.arrays[array] = check.g + (int64_t)(1 + array) * KILN_MAX_DIM;
    check.row = (reference_row){.step = after.progress.step,
                                .g = check.g,
                                .w = check.arrays[0],
                                .optimizer = optimizer,
                                .parameters = parameters};
    memcpy(check.row.state, check.arrays + 1, sizeof check.row.state);

    const row_sum *row = sums.rows;
    for (int table = 0; table < f->config.table_count; table++) {
        int64_t next = 0;
        for (; row < sums.rows + sums.count && row->table == table; next = row++->row + 1) {
            verify_rows_kept(f, before, &after, table, next, row->row);
            verify_row(&check, row);
        }
        verify_rows_kept(f, before, &after, table, next, f->tables[table].rows);
    }
    return after;
}

void verify_constant(test *t, kiln_array array, int64_t first, int64_t count, double value) {
    const size_t size = kiln_dtype_size(array.dtype);
    const char *values = test_fetch(t, (kiln_array){(char *)array.data + first * size, count, array.dtype});
    const bool all_equal = count == 0 || memcmp(values, values + size, (count - 1) * size) == 0;
    for (int64_t i = 0; i < (all_equal ? kiln_min(count, 1) : count); i++)
        CHECK(value_at(values, array.dtype, i) == value,
              "element %" PRId64 " of %" PRId64 " is %.9g, not %.9g", first + i, array.count,
              value_at(values, array.dtype, i), value);
}

void verify_bad_data(const fixture *f, kiln_status status) {
    test *t = f->t;
    CHECK(status == KILN_BAD_DATA || (status == KILN_OK && t->on_gpu),
          "the status is %d, not KILN_BAD_DATA; the last error is '%s'", status, kiln_last_error());
}

void verify_fault(const fixture *f, kiln_fault_kind kind, kiln_fault expected) {
    test *t = f->t;
    kiln_faults faults;
    const kiln_status status = kiln_embedding_check(f->embedding, &faults, t->stream);
    const kiln_fault found = faults.of[kind];
    CHECK(status == KILN_BAD_DATA, "the check's status is %d; the last error is '%s'", status,
          kiln_last_error());
    CHECK((expected.count ? found.count == expected.count : found.count > 0) &&
              found.position == expected.position && found.value == expected.value,
          "the record has %" PRId64 " faults, the first %" PRId64 " at %" PRId64 ", not %" PRId64 ", %" PRId64
          " at %" PRId64,
          found.count, found.value, found.position, expected.count, expected.value, expected.position);
}

static void verify_indices(test *t, const char *name, kiln_array array, const int64_t *expected) {
    array.data = test_fetch(t, array);
    for (int64_t i = 0; i < array.count; i++)
        CHECK(kiln_integer_at(array, i) == expected[i], "%s[%" PRId64 "] was changed", name, i);
}

void verify_inputs_kept(const fixture *f, const test_batch *b) {
    verify_indices(f->t, "ids", b->batch.ids, b->host.ids);
    verify_indices(f->t, "offsets", b->batch.offsets, b->host.offsets);
}
