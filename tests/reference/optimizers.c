#include "reference/optimizers.h"

#include <math.h>

#define P(name) row_parameter(row, #name)
#define EACH_COLUMN(i) for (int i = 0; i < row->dim; i++)

static double norm(const reference_row *row, const double *x) {
    double squares = 0;
    EACH_COLUMN(i) squares += x[i] * x[i];
    return sqrt(squares);
}

// Of g + decay * w.
static double mean_square(const reference_row *row, double decay) {
    double decayed[row->dim];
    EACH_COLUMN(i) decayed[i] = row->g[i] + decay * row->w[i];
    return pow(norm(row, decayed), 2) / row->dim;
}

static double blend(double old, double new, double kept) {
    return kept * old + (1 - kept) * new;
}

static double clamp(double value, double low, double high) {
    return value < low ? low : value > high ? high : value;
}

static double sign(double value) {
    return (value > 0) - (value < 0);
}

static void shrink_and_step(const reference_row *row, double keep, double rate, const double *direction) {
    EACH_COLUMN(i) row->w[i] = keep * row->w[i] - rate * direction[i];
}

// The steps since the row's last update, which it records.
static double take_interval(const reference_row *row, double *previous) {
    const double interval = *previous == 0 ? 1 : (double)row->step - *previous;
    *previous = (double)row->step;
    return interval;
}

static void sgd_momentum(const reference_row *row) {
    const double momentum = P(momentum), decay = P(weight_decay);
    double *buffer = row->state[0];
    EACH_COLUMN(i) buffer[i] = buffer[i] * momentum + (row->g[i] + decay * row->w[i]);
    shrink_and_step(row, 1, P(lr), buffer);
}

static void adagrad(const reference_row *row) {
    const double lr = P(lr), eps = P(eps);
    EACH_COLUMN(i) {
        row->state[0][i] += pow(row->g[i], 2);
        row->w[i] -= row->g[i] * (lr / (eps + sqrt(row->state[0][i])));
    }
}

static void rowwise_adagrad_decay(const reference_row *row) {
    *row->state[0] += mean_square(row, P(l2_decay));
    const double a = P(lr) / (sqrt(*row->state[0]) + P(eps));
    shrink_and_step(row, 1 - a * P(l2_decay) - P(lr) * P(weight_decay), a, row->g);
    if (P(max_norm) > 0 && norm(row, row->w) > P(max_norm))
        shrink_and_step(row, P(max_norm) / norm(row, row->w), 0, row->g);
}

// Takes one kind of decay at a time, as FBGEMM does.
static void rowwise_adagrad_counter(const reference_row *row) {
    const double lr = P(lr), h = P(half_life), most = P(max_count), u = P(adjustment_ub);
    const double interval = take_interval(row, row->state[1]),
                 since_start = (double)row->step - P(adjustment_iter);
    const double n = *row->state[2] = 1 + pow(2, -interval / h) * *row->state[2];
    *row->state[0] += mean_square(row, P(l2_decay));
    const double a0 = lr / (sqrt(*row->state[0]) + P(eps));
    double a = a0, c = 1;
    if (since_start > 0) {
        switch (n > P(tail_threshold) ? (int)P(learning_rate_mode) : -1) {
        case 0: a = a0 * clamp(pow(most / (n + 1), u), 1, 10); break;
        case 1: a = a0 * clamp(pow((n + 1) / most, u), 0.1, 1); break;
        case 2: a = lr / (sqrt(u * n) + P(eps)); break;
        default: break;
        }
        if (P(l2_decay) > 0) {
            c = 1 - h / n * P(l2_decay) * a0;
        } else if (P(weight_decay) > 0) {
            c = 1 - h / n * P(weight_decay) * lr;
        } else {
            const double z = pow(1 - P(lazy_decay) * lr, fmin(interval, since_start) - 1);
            a *= z;
            c = (1 - P(lazy_decay) * lr) * z;
        }
    }
    shrink_and_step(row, c, a, row->g);
}

typedef enum { PER_WEIGHT, PER_ROW } second_moment;

// Updates the moments, and gives the direction of Adam's step number `t`.
static void adam_direction(const reference_row *row, second_moment kind, double t, double *u) {
    const double beta1 = P(beta1), beta2 = P(beta2), eps = P(eps), decay = P(weight_decay);
    const double c1 = 1 - pow(beta1, t), c2 = 1 - pow(beta2, t);
    double *m = row->state[0], *v = row->state[1];
    if (kind == PER_ROW)
        *v = blend(*v, mean_square(row, 0), beta2);
    EACH_COLUMN(i) {
        m[i] = blend(m[i], row->g[i], beta1);
        if (kind == PER_WEIGHT)
            v[i] = blend(v[i], row->g[i] * row->g[i], beta2);
        u[i] = m[i] / c1 / (sqrt(v[kind == PER_ROW ? 0 : i] / c2) + eps) + decay * row->w[i];
    }
}

static void adam_step(const reference_row *row, second_moment kind, double t) {
    double u[row->dim];
    adam_direction(row, kind, t, u);
    shrink_and_step(row, 1, P(lr), u);
}

static double ratio_or_one(double above, double below) {
    return above == 0 || below == 0 ? 1 : above / below;
}

static void lamb_step(const reference_row *row, second_moment kind) {
    double u[row->dim];
    adam_direction(row, kind, (double)row->step, u);
    shrink_and_step(row, 1, P(lr) * ratio_or_one(norm(row, row->w), norm(row, u)), u);
}

static void adam_row_bias(const reference_row *row) {
    adam_step(row, PER_WEIGHT, ++*row->state[2]);
}

static void partial_rowwise_adam(const reference_row *row) {
    adam_step(row, PER_ROW, (double)row->step);
}

static void lamb(const reference_row *row) {
    lamb_step(row, PER_WEIGHT);
}

static void partial_rowwise_lamb(const reference_row *row) {
    lamb_step(row, PER_ROW);
}

static void lars_sgd(const reference_row *row) {
    const double decay = P(weight_decay), momentum = P(momentum), size = norm(row, row->w);
    const double a = P(lr) * P(eta) * ratio_or_one(size, norm(row, row->g) + decay * size);
    double *m = row->state[0];
    EACH_COLUMN(i) m[i] = momentum * m[i] + a * (row->g[i] + decay * row->w[i]);
    shrink_and_step(row, 1, 1, m);
}

static void rowwise_rmsprop_ar(const reference_row *row) {
    const double v = *row->state[0] = blend(*row->state[0], mean_square(row, 0), P(ema_beta));
    const double lost = clamp(P(lr) * P(ar_alpha) * take_interval(row, row->state[1]), 0, 1);
    shrink_and_step(row, fmax(P(min_shrinkage), 1 - lost), P(lr) / (sqrt(v) + P(eps)), row->g);
}

static void ftrl(const reference_row *row) {
    const double alpha = P(lr), beta = P(beta), l1 = P(l1), l2 = P(l2);
    double *z = row->state[0], *n = row->state[1];
    EACH_COLUMN(i) {
        const double g = row->g[i], sigma = (sqrt(n[i] + g * g) - sqrt(n[i])) / alpha;
        z[i] += g - sigma * row->w[i];
        n[i] += g * g;
        row->w[i] = fabs(z[i]) <= l1 ? 0 : -(z[i] - sign(z[i]) * l1) / ((beta + sqrt(n[i])) / alpha + l2);
    }
}

static void rmsprop(const reference_row *row) {
    const double lr = P(lr), alpha = P(alpha), eps = P(eps), decay = P(weight_decay);
    EACH_COLUMN(i) {
        const double g = row->g[i] + decay * row->w[i];
        row->state[0][i] = blend(row->state[0][i], g * g, alpha);
        row->w[i] -= g * (lr / (eps + sqrt(row->state[0][i])));
    }
}

static void adadelta(const reference_row *row) {
    const double lr = P(lr), rho = P(rho), eps = P(eps), decay = P(weight_decay);
    double *gradients = row->state[0], *steps = row->state[1];
    EACH_COLUMN(i) {
        const double g = row->g[i] + decay * row->w[i];
        gradients[i] = blend(gradients[i], g * g, rho);
        const double change = -sqrt(steps[i] + eps) / sqrt(gradients[i] + eps) * g;
        steps[i] = blend(steps[i], change * change, rho);
        row->w[i] += lr * change;
    }
}

static void lion(const reference_row *row) {
    const double beta1 = P(beta1), beta2 = P(beta2);
    double *m = row->state[0], direction[row->dim];
    EACH_COLUMN(i) {
        direction[i] = sign(blend(m[i], row->g[i], beta1));
        m[i] = blend(m[i], row->g[i], beta2);
    }
    shrink_and_step(row, 1 - P(lr) * P(weight_decay), P(lr), direction);
}

// The three that the general embedding tests use have their rules there.
static void shared_rule(const reference_row *row) {
    reference_rule(row->optimizer->name)(row);
}

// clang-format off
#define RATE {"lr", 0.3}, {"eps", 0.02}
#define MOMENTS RATE, {"beta1", 0.7}, {"beta2", 0.85}, {"weight_decay", 0.2}
#define COUNTS RATE, {"half_life", 1.5}, {"max_count", 12}, {"adjustment_ub", 1.4}, {"tail_threshold", 1.2}

const formula_case formula_cases[] = {
    {"sgd", "", shared_rule, {{"lr", 0.3}}},
    {"sgd_momentum", "", sgd_momentum, {{"lr", 0.3}, {"momentum", 0.6}, {"weight_decay", 0.2}}},
    {"adagrad", "", adagrad, {RATE, {"initial_accumulator", 0.4}}},
    {"rowwise_adagrad", "", shared_rule, {RATE}},
    {"rowwise_adagrad_decay", "_l2", rowwise_adagrad_decay, {RATE, {"l2_decay", 0.2}}},
    {"rowwise_adagrad_decay", "_decoupled", rowwise_adagrad_decay, {RATE, {"weight_decay", 0.2}, {"max_norm", 1.5}}},
    {"rowwise_adagrad_counter", "_l2", rowwise_adagrad_counter, {COUNTS, {"l2_decay", 0.2}, {"learning_rate_mode", 0}}},
    {"rowwise_adagrad_counter", "_decoupled", rowwise_adagrad_counter,
     {COUNTS, {"weight_decay", 0.2}, {"learning_rate_mode", 1}, {"adjustment_iter", 1}}},
    {"rowwise_adagrad_counter", "_lazy", rowwise_adagrad_counter,
     {COUNTS, {"lazy_decay", 0.2}, {"learning_rate_mode", 2}, {"adjustment_iter", 2}}},
    {"adam", "", shared_rule, {MOMENTS}},
    {"adam_row_bias", "", adam_row_bias, {MOMENTS}},
    {"partial_rowwise_adam", "", partial_rowwise_adam, {MOMENTS}},
    {"lamb", "", lamb, {MOMENTS}},
    {"partial_rowwise_lamb", "", partial_rowwise_lamb, {MOMENTS}},
    {"lars_sgd", "", lars_sgd, {{"lr", 0.3}, {"momentum", 0.6}, {"eta", 0.5}, {"weight_decay", 0.2}}},
    {"rowwise_rmsprop_ar", "", rowwise_rmsprop_ar, {RATE, {"ema_beta", 0.8}, {"ar_alpha", 1.2}, {"min_shrinkage", 0.4}}},
    {"ftrl", "", ftrl, {{"lr", 0.3}, {"beta", 0.5}, {"l1", 0.4}, {"l2", 0.7}, {"initial_accumulator", 0.2}}},
    {"rmsprop", "", rmsprop, {RATE, {"alpha", 0.8}, {"weight_decay", 0.2}}},
    {"adadelta", "", adadelta, {RATE, {"rho", 0.8}, {"weight_decay", 0.2}}},
    {"lion", "", lion, {{"lr", 0.3}, {"beta1", 0.7}, {"beta2", 0.85}, {"weight_decay", 0.2}}},
};
// clang-format on
const int formula_case_count = KILN_COUNT_OF(formula_cases);
