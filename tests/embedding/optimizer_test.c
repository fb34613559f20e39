// The registry, and the shipped optimizers against their formulas.
#include "embedding/optimizer_trial.h"
#include "embedding/verify.h"

#include <math.h>
#include <stdio.h>

static const kiln_optimizer *find_or_skip(test *t, const char *name) {
    const kiln_optimizer *optimizer;
    if (kiln_optimizer_find(name, &optimizer) != KILN_OK)
        skip_test(t, kiln_last_error());
    return optimizer;
}

static void test_formula(test *t, const void *row) {
    const formula_case *formula = row;
    const optimizer_rule rule = {find_or_skip(t, formula->optimizer), formula->update};
    for (kiln_dtype dtype = KILN_F32; dtype <= (t->slow ? KILN_F32 : KILN_BF16); dtype++)
        try_optimizer(t, rule, dtype, formula->settings);
}

__attribute__((constructor)) static void register_formulas(void) {
    static char names[32][96];
    for (int i = 0; i < formula_case_count; i++) {
        snprintf(names[i], sizeof names[i], "optimizer_%s%s_follows_its_formula", formula_cases[i].optimizer,
                 formula_cases[i].variant);
        register_test(names[i], ON_EVERY_BACK_END, test_formula, &formula_cases[i]);
    }
}

HOST_TEST(optimizers_are_found_by_name) {
    const kiln_optimizer *found;
    for (int i = 0; i < kiln_optimizer_count(); i++) {
        CHECK_OK(kiln_optimizer_find(kiln_optimizer_at(i)->name, &found));
        CHECK(found == kiln_optimizer_at(i), "%s finds another optimizer", kiln_optimizer_at(i)->name);
    }
    CHECK(!kiln_optimizer_at(-1) && !kiln_optimizer_at(kiln_optimizer_count()), "the list has no end");
    CHECK_REFUSED(kiln_optimizer_find("adamm", &found), "'adamm'");
    CHECK(!found && strstr(kiln_last_error(), kiln_optimizer_at(0)->name), "the known names are not listed");
    CHECK_REFUSED(kiln_optimizer_find(NULL, &found), "name is null");
    CHECK_REFUSED(kiln_optimizer_find("sgd", NULL), "optimizer is null");
}

static bool has_range(const kiln_parameter *p, char open, double low, double high, char close) {
    return p->low == low && p->high == high && p->excludes_low == (open == '(') &&
           p->excludes_high == (close == ')');
}

HOST_TEST(optimizer_describes_what_its_template_declares) {
    extern const kiln_optimizer kiln_description_of_whole_language;
    const kiln_optimizer *o = &kiln_description_of_whole_language;
    const kiln_parameter *p = o->parameters;
    CHECK(o->parameter_count == 3 && p[0].initial == 0.25 && p[1].initial == -0.5 && p[2].dtype == KILN_I64,
          "wrong parameters");
    CHECK(has_range(&p[0], '(', 0, 1, ']') && has_range(&p[1], '[', -INFINITY, 0, ')') &&
              has_range(&p[2], '[', 1, INFINITY, ']'),
          "wrong ranges");
    const kiln_state expected[] = {{"m", KILN_BF16, false, 0, "start"}, {"v", KILN_F16, false, 0.5},
                                   {"fixed", KILN_F32, false, 2},       {"mean", KILN_F16, true, 1},
                                   {"spread", KILN_BF16, true},         {"seen", KILN_I64, true, 4e9},
                                   {"scale", KILN_F32, true, 0, "lr"}};
    CHECK(o->state_count == KILN_COUNT_OF(expected), "there are %d states", o->state_count);
    for (const kiln_state *a = o->states, *b = expected; a < o->states + o->state_count; a++, b++)
        CHECK(!strcmp(a->name, b->name) && a->dtype == b->dtype && a->per_row == b->per_row &&
                  a->initial == b->initial &&
                  (b->initial_parameter ? !strcmp(a->initial_parameter, b->initial_parameter)
                                        : !a->initial_parameter),
              "state %s is described wrongly", b->name);
    CHECK(o->needs_whole_row && !find_or_skip(t, "adam")->needs_whole_row, "needs_whole_row is wrong");
}

// Row 0 has zero weights, row 1 a zero gradient, and row 2 both.
static void test_zero_norms(test *t, const void *name) {
    fixture *f = fixture_create(t, &(model_spec){TABLES({3, 6}), .optimizer = name});
    set_parameter(f, "lr", 0.5);
    const snapshot before = take_snapshot(f);
    float *weights = before.model.tables[0].weights.data;
    test_batch *batch = upload_batch(f, (host_batch){IDS(0, 1, 2), OFFSETS(0, 1, 2, 3)}, (batch_types){0});
    for (int i = 0; i < 18; i++) {
        weights[i] = i / 6 == 1 ? 0.75f : 0;
        batch->host_gradient[i] = i < 6;
    }
    restore_snapshot(f, &before);
    upload_gradient(f, batch);
    CHECK_OK(run_backward(f, batch));
    const float *after = test_fetch(t, f->tables[0].weights);
    const double step = strstr(name, "lars") ? 0.5 * 0.001 : 0.5;
    for (int i = 0; i < 18; i++)
        CHECK(i < 6 ? fabs(after[i] + step) < 1e-4 * step : after[i] == weights[i], "weight %d is %g", i,
              after[i]);
}

__attribute__((constructor)) static void register_zero_norms(void) {
    register_test("optimizer_lamb_takes_a_zero_norm", ON_EVERY_BACK_END, test_zero_norms, "lamb");
    register_test("optimizer_partial_rowwise_lamb_takes_a_zero_norm", ON_EVERY_BACK_END, test_zero_norms,
                  "partial_rowwise_lamb");
    register_test("optimizer_lars_sgd_takes_a_zero_norm", ON_EVERY_BACK_END, test_zero_norms, "lars_sgd");
}
