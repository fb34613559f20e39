#include "reference/embedding.h"

#include <math.h>
#include <stdlib.h>

typedef struct {
    double sum, magnitude;
    int64_t terms;
    bool has_fine_terms;
} accumulator;

static void add_term(accumulator *a, double term) {
    a->sum += term;
    a->magnitude += fabs(term);
    a->terms++;
    a->has_fine_terms |= !(fabs(term) < 0x1p16) || term * 0x1p8 != (double)(int64_t)(term * 0x1p8);
}

// Multiples of 2^-8 add up exactly below 2^16, so with such values one lost term in 10,000 shows.
static estimate estimate_of(const accumulator *a, double factor) {
    const bool adds_exactly = !a->has_fine_terms && a->magnitude < 0x1p16;
    const double roundings = 4 + (adds_exactly ? 0 : (double)a->terms);
    return (estimate){a->sum * factor, roundings * 0x1p-24 * a->magnitude * factor};
}

// The ids that make one row of the output. Without pooling, each id is a bag of its own.
typedef struct {
    int table;
    int64_t begin, end, output;
    double factor;
} bag;

typedef struct {
    bag *at;
    int64_t count;
} bag_list;

static int dim_of(const kiln_embedding_config *model, int feature) {
    return model->tables[model->feature_tables[feature]].dim;
}

static bool is_row_of(const kiln_table *table, int64_t id) {
    return id >= 0 && id < table->rows;
}

static double weight_at(const host_batch *batch, int64_t position) {
    return batch->weights ? batch->weights[position] : 1;
}

static int64_t samples_of(const kiln_embedding_config *model, const host_batch *batch, int feature,
                          int rank) {
    return batch->sizes ? batch->sizes[feature * batch->ranks + rank] : batch->bags / model->feature_count;
}

// Walks the pooled output from its start, and notes which bag each row belongs to.
static int64_t *pooled_positions(test *t, const kiln_embedding_config *model, const host_batch *batch) {
    const int features = model->feature_count;
    int64_t *positions = test_memory(t, batch->bags, sizeof *positions), next = 0;
    if (!batch->sizes) {
        const int64_t samples = batch->bags / features;
        for (int64_t sample = 0; sample < samples; sample++)
            for (int feature = 0; feature < features; next += dim_of(model, feature++))
                positions[feature * samples + sample] = next;
        return positions;
    }
    int64_t *first_bag = test_memory(t, (int64_t)features * batch->ranks + 1, sizeof *first_bag);
    for (int i = 0; i < features * batch->ranks; i++)
        first_bag[i + 1] = first_bag[i] + batch->sizes[i];
    for (int rank = 0; rank < batch->ranks; rank++) {
        for (int feature = 0; feature < features; feature++) {
            const int64_t *first = &first_bag[feature * batch->ranks + rank];
            for (int64_t i = first[0]; i < first[1]; i++, next += dim_of(model, feature))
                positions[i] = next;
        }
    }
    return positions;
}

static int64_t bags_of_feature(const kiln_embedding_config *model, const host_batch *batch, int feature) {
    int64_t bags = 0;
    for (int rank = 0; rank < (batch->sizes ? batch->ranks : 1); rank++)
        bags += samples_of(model, batch, feature, rank);
    return bags;
}

static bag_list list_bags(test *t, const kiln_embedding_config *model, const host_batch *batch) {
    const bool pooled = model->pooling != KILN_UNPOOLED;
    const int64_t *positions = pooled_positions(t, model, batch);
    bag_list bags = {test_memory(t, pooled ? batch->bags : batch->id_count, sizeof(bag))};
    int64_t index = 0;
    for (int feature = 0; feature < model->feature_count; feature++) {
        const int table = model->feature_tables[feature];
        for (const int64_t last = index + bags_of_feature(model, batch, feature); index < last; index++) {
            const int64_t begin = batch->offsets[index], end = batch->offsets[index + 1];
            int64_t present = 0;
            for (int64_t i = begin; i < end; i++) {
                present += is_row_of(&model->tables[table], batch->ids[i]);
                if (!pooled)
                    bags.at[bags.count++] = (bag){table, i, i + 1, i * dim_of(model, feature), 1};
            }
            const double factor = model->pooling == KILN_MEAN && present ? 1 / (double)present : 1;
            if (pooled)
                bags.at[bags.count++] = (bag){table, begin, end, positions[index], factor};
        }
    }
    return bags;
}

int64_t reference_output_count(const kiln_embedding_config *model, const host_batch *batch) {
    if (model->pooling == KILN_UNPOOLED)
        return batch->id_count * model->tables[0].dim;
    int64_t count = 0;
    for (int feature = 0; feature < model->feature_count; feature++)
        count += bags_of_feature(model, batch, feature) * dim_of(model, feature);
    return count;
}

static double table_value(const kiln_table *table, int64_t row, int column) {
    return value_at(table->weights.data, table->weights.dtype, row * table->dim + column);
}

estimate *reference_forward(test *t, const kiln_embedding_config *model, const host_batch *batch) {
    estimate *output = test_memory(t, reference_output_count(model, batch), sizeof *output);
    const bag_list bags = list_bags(t, model, batch);
    for (const bag *b = bags.at; b < bags.at + bags.count; b++) {
        const kiln_table *table = &model->tables[b->table];
        for (int column = 0; column < table->dim; column++) {
            accumulator sum = {0};
            for (int64_t i = b->begin; i < b->end; i++)
                if (is_row_of(table, batch->ids[i]))
                    add_term(&sum, weight_at(batch, i) * table_value(table, batch->ids[i], column));
            output[b->output + column] = estimate_of(&sum, b->factor);
        }
    }
    return output;
}

estimate *reference_weights_gradient(test *t, const kiln_embedding_config *model, const host_batch *batch,
                                     const double *gradient) {
    estimate *result = test_memory(t, batch->id_count, sizeof *result);
    const bag_list bags = list_bags(t, model, batch);
    for (const bag *b = bags.at; b < bags.at + bags.count; b++) {
        const kiln_table *table = &model->tables[b->table];
        for (int64_t i = b->begin; i < b->end; i++) {
            accumulator sum = {0};
            for (int column = 0; is_row_of(table, batch->ids[i]) && column < table->dim; column++)
                add_term(&sum, gradient[b->output + column] * table_value(table, batch->ids[i], column));
            result[i] = estimate_of(&sum, b->factor);
        }
    }
    return result;
}

// What one id adds to its row.
typedef struct {
    int table;
    int64_t row;
    const double *gradient;
    double factor;
} share;

static int compare_shares(const void *a, const void *b) {
    const share *x = a, *y = b;
    return x->table != y->table ? x->table - y->table : (x->row > y->row) - (x->row < y->row);
}

static share *add_shares(test *t, const kiln_embedding_config *model, const host_batch *batch,
                         const double *gradient, share *next) {
    const bag_list bags = list_bags(t, model, batch);
    for (const bag *b = bags.at; b < bags.at + bags.count; b++)
        for (int64_t i = b->begin; i < b->end; i++)
            if (is_row_of(&model->tables[b->table], batch->ids[i]))
                *next++ =
                    (share){b->table, batch->ids[i], gradient + b->output, b->factor * weight_at(batch, i)};
    return next;
}

row_sums reference_row_sums(test *t, const kiln_embedding_config *model, const host_batch *const *batches,
                            const double *const *gradients, int count) {
    int64_t ids = 0, elements = 0;
    for (int i = 0; i < count; i++)
        ids += batches[i]->id_count;
    share *shares = test_memory(t, ids, sizeof *shares), *end = shares;
    for (int i = 0; i < count; i++)
        end = add_shares(t, model, batches[i], gradients[i], end);
    qsort(shares, end - shares, sizeof *shares, compare_shares);
    for (const share *s = shares; s < end; s++)
        if (s == shares || compare_shares(s - 1, s) != 0)
            elements += model->tables[s->table].dim;

    row_sums sums = {test_memory(t, ids, sizeof(row_sum))};
    estimate *next = test_memory(t, elements, sizeof *next);
    for (const share *first = shares, *last = shares; first < end; first = last) {
        while (last < end && compare_shares(first, last) == 0)
            last++;
        sums.rows[sums.count++] = (row_sum){first->table, first->row, next};
        for (int column = 0; column < model->tables[first->table].dim; column++) {
            accumulator sum = {0};
            for (const share *s = first; s < last; s++)
                add_term(&sum, s->factor * s->gradient[column]);
            *next++ = estimate_of(&sum, 1);
        }
    }
    return sums;
}

double row_parameter(const reference_row *row, const char *name) {
    for (int i = 0; i < row->optimizer->parameter_count; i++)
        if (strcmp(row->optimizer->parameters[i].name, name) == 0)
            return row->parameters[i];
    return NAN;
}

static void sgd(const reference_row *row) {
    const double lr = row_parameter(row, "lr");
    for (int i = 0; i < row->dim; i++)
        row->w[i] -= lr * row->g[i];
}

static void rowwise_adagrad(const reference_row *row) {
    double *squares = row->state[0];
    for (int i = 0; i < row->dim; i++)
        *squares += row->g[i] * row->g[i] / row->dim;
    const double rate = row_parameter(row, "lr") / (sqrt(*squares) + row_parameter(row, "eps"));
    for (int i = 0; i < row->dim; i++)
        row->w[i] -= rate * row->g[i];
}

static void adam(const reference_row *row) {
    const double lr = row_parameter(row, "lr"), eps = row_parameter(row, "eps");
    const double beta1 = row_parameter(row, "beta1"), beta2 = row_parameter(row, "beta2");
    const double decay = row_parameter(row, "weight_decay");
    const double bias1 = 1 - pow(beta1, (double)row->step), bias2 = 1 - pow(beta2, (double)row->step);
    double *m = row->state[0], *v = row->state[1];
    for (int i = 0; i < row->dim; i++) {
        m[i] += (1 - beta1) * (row->g[i] - m[i]);
        v[i] += (1 - beta2) * (row->g[i] * row->g[i] - v[i]);
        row->w[i] -= lr * (m[i] / bias1 / (sqrt(v[i] / bias2) + eps) + decay * row->w[i]);
    }
}

update_rule *reference_rule(const char *optimizer) {
    return strcmp(optimizer, "sgd") == 0               ? sgd
           : strcmp(optimizer, "rowwise_adagrad") == 0 ? rowwise_adagrad
           : strcmp(optimizer, "adam") == 0            ? adam
                                                       : NULL;
}
