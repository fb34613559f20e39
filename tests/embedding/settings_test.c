// Hyperparameters, clipping, the loss scale and the step count.
#include "embedding/random_cases.h"
#include "embedding/verify.h"

#include <math.h>

// The device gets the gradient times `scale`. The host keeps what unscaling and clipping must make of it.
static test_batch *scaled_batch(const fixture *f, const batch_recipe *recipe, double scale, double limit) {
    test_batch *b = random_batch(f, recipe);
    for (int64_t i = 0; i < b->gradient.count; i++)
        b->host_gradient[i] *= scale;
    upload_gradient(f, b);
    for (int64_t i = 0; i < b->gradient.count; i++)
        b->host_gradient[i] = fmax(-limit, fmin(b->host_gradient[i] / scale, limit));
    return b;
}

TEST(embedding_gradients_are_unscaled_then_clipped) {
    static const struct {
        double scale, limit;
    } settings[] = {{1024, 0.25}, {0, 0.5}, {1000, 0}, {0.125, 0.75}};
    for (int round = 0, rounds = begin_rounds(t, 12, 4); round < rounds; round++) {
        const test_block *mark = t->blocks;
        const double scale = settings[round % 4].scale, limit = settings[round % 4].limit;
        model_spec spec = random_model(t, 3, 520);
        spec.values = FINE_VALUES;
        const fixture *f = fixture_create(t, &spec);
        const batch_recipe recipe = random_recipe(f, t->slow ? 60 : 200);
        describe_case(f, &recipe, route_names[round % ROUTES]);
        set_parameter(f, "lr", 0.25);
        set_parameter(f, "loss_scale", scale);
        set_parameter(f, "max_gradient", limit);
        test_batch *b = scaled_batch(f, &recipe, scale ? scale : 1, limit ? limit : INFINITY);
        const row_sums sums = expected_sums(f, &b, 1);
        const kiln_array dense = fixture_array(f, KILN_F32, weight_count(f), NULL);
        CHECK_OK(run_dense_gradient(f, b, dense));
        verify_dense(f, dense, sums);
        const snapshot before = take_snapshot(f);
        CHECK_OK(run_update(f, b, round % ROUTES));
        verify_update(f, &before, sums, NULL);
        CHECK_OK(kiln_embedding_check(f->embedding, NULL, t->stream));
        test_release_to(t, mark);
    }
}

static const batch_recipe small_recipe = {.samples = 9, .shortest = 1, .longest = 4, .weighted = true};

static const fixture *adam_model(test *t) {
    return fixture_create(t, &(model_spec){TABLES({20, 8}, {5, 3}), .optimizer = "adam", .used_state = true});
}

TEST(embedding_weights_gradient_is_the_plain_derivative) {
    const fixture *f = adam_model(t);
    set_parameter(f, "loss_scale", 16);
    set_parameter(f, "max_gradient", 0.01);
    const test_batch *b = random_batch(f, &small_recipe);
    const kiln_array result = test_array(t, KILN_F32, b->host.id_count, NULL);
    const snapshot before = take_snapshot(f);
    CHECK_OK(run_weights_gradient(f, b, result));
    verify_weights_gradient(f, &before, b, result);
}

static double parameter(const fixture *f, const char *name) {
    test *t = f->t;
    double value;
    CHECK_OK(kiln_embedding_get(f->embedding, name, &value, t->stream));
    return value;
}

TEST(embedding_hyperparameters_change_between_steps) {
    const fixture *f = adam_model(t);
    const kiln_optimizer *adam = f->config.optimizer;
    for (const kiln_parameter *p = adam->parameters; p < adam->parameters + adam->parameter_count; p++)
        CHECK(parameter(f, p->name) == (float)p->initial, "%s starts at %g", p->name, parameter(f, p->name));
    test_batch *b = random_batch(f, &small_recipe);
    snapshot before = take_snapshot(f);
    for (int step = 1; step <= 3; step++) {
        const float lr = 0.25f / (float)step;
        CHECK_OK(kiln_embedding_set_from(f->embedding, "lr", test_array(t, KILN_F32, 1, &lr), t->stream));
        set_parameter(f, "beta1", 0.25 * step);
        set_parameter(f, "weight_decay", 0.125 * step);
        CHECK_OK(run_backward(f, b));
        CHECK(parameter(f, "lr") == lr && parameter(f, "beta1") == 0.25 * step, "a value was not kept");
        before = verify_update(f, &before, expected_sums(f, &b, 1), NULL);
    }
}

TEST(embedding_bad_hyperparameters_are_refused_by_name) {
    static const struct {
        const char *name;
        double value;
    } refused[] = {{"lr", -1},         {"lr", NAN},          {"lr", INFINITY},
                   {"lr", 1e39},       {"beta1", 1},         {"beta2", 0.99999999999},
                   {"eps", -1e-8},     {"momentum", 0.9},    {"LR", 0.1},
                   {"loss_scale", -2}, {"max_gradient", -1}, {"max_gradient", NAN}};
    const fixture *f = adam_model(t);
    const double lr = parameter(f, "lr");
    for (int i = 0; i < KILN_COUNT_OF(refused); i++)
        CHECK_REFUSED(kiln_embedding_set(f->embedding, refused[i].name, refused[i].value, t->stream),
                      refused[i].name);
    double value;
    CHECK_REFUSED(kiln_embedding_get(f->embedding, "beta3", &value, t->stream), "it has lr, beta1");
    CHECK_REFUSED(kiln_embedding_set(f->embedding, NULL, 1, t->stream), "name is null");
    CHECK_REFUSED(kiln_embedding_set_from(f->embedding, "lr", test_array(t, KILN_F64, 1, NULL), t->stream),
                  "lr has type f64");
    CHECK_REFUSED(kiln_embedding_set_from(f->embedding, "lr", (kiln_array){0}, t->stream),
                  "lr has 0 elements");
    CHECK(parameter(f, "lr") == lr, "a refused value was kept");
}

TEST(embedding_only_updates_count_as_steps) {
    const int64_t start = (INT64_C(1) << 40) - 1;
    const fixture *f = adam_model(t);
    CHECK_OK(kiln_embedding_set_progress(f->embedding, (kiln_progress){start}, t->stream));
    test_batch *b = random_batch(f, &small_recipe), *empty = random_batch(f, &(batch_recipe){0});
    kiln_row_gradients list = list_for(f, (test_batch *[]){b, b}, 2);
    snapshot before = take_snapshot(f);
    CHECK_OK(run_forward(f, b));
    CHECK_OK(run_gradient(f, b, &list));
    CHECK_OK(run_gradient(f, b, &list));
    verify_same_bits(f, &before);
    CHECK_OK(run_apply(f, &list));
    before = verify_update(f, &before, expected_sums(f, (test_batch *[]){b, b}, 2), NULL);
    for (route way = 0; way < ROUTES; way++) {
        CHECK_OK(run_update(f, empty, way));
        before = verify_update(f, &before, (row_sums){0}, NULL);
    }

    CHECK_OK(kiln_embedding_reset_state(f->embedding, t->stream));
    CHECK(step_count(f) == 0, "the step count is %" PRId64 " after a reset", step_count(f));
    for (int table = 0; table < 2; table++)
        for (int k = 0; k < 2; k++)
            verify_constant(t, f->tables[table].state[k], 0, f->tables[table].state[k].count, 0);
}

TEST(embedding_a_gradient_of_zero_still_updates_its_row) {
    const fixture *f = adam_model(t);
    set_parameter(f, "lr", 0.25);
    test_batch *b = random_batch(f, &small_recipe);
    memset(b->host_gradient, 0, b->gradient.count * sizeof(double));
    upload_gradient(f, b);
    snapshot before = take_snapshot(f);
    for (route way = 0; way < ROUTES; way++) {
        CHECK_OK(run_update(f, b, way));
        before = verify_update(f, &before, expected_sums(f, &b, 1), NULL);
    }
}

TEST(embedding_a_reset_takes_initial_state_from_its_parameter) {
    const fixture *f = fixture_create(t, &(model_spec){TABLES({3, 5}), .optimizer = "adagrad"});
    set_parameter(f, f->config.optimizer->states[0].initial_parameter, 0.5);
    CHECK_OK(kiln_embedding_reset_state(f->embedding, t->stream));
    verify_constant(t, f->tables[0].state[0], 0, 15, 0.5);
}
