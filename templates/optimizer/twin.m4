// The template in double precision and plain loops, and the test that holds the kernels to it.
m4_divert(0)BANNER(twin.m4)
#include "embedding/optimizer_twin.h"

#define SUM(sum, term) sum += (term)

static void update(const reference_row *row) {
IF_IN(STEP_CODE ROW_CODE, step, [<    const int64_t step = row->step;
>])IF_IN(ROW_CODE, dim, [<    const int dim = row->dim;
>])FOR([<PARAMETERS>], [<IF_IN(STEP_CODE ROW_CODE, NAME, [<    const TYPE NAME = (TYPE)row_parameter(row, "NAME");
>])>])FOR([<STEP_VALUES>], [<BLAME(LINE)
    const TYPE NAME = CODE;
RESUME
>])    float g_[row->dim];
    memcpy(g_, row->g, sizeof g_);
FOR([<ELEMENT_ARRAYS>], [<    float *NAME[<>]_ = m4_ifelse(ARRAY, 0, row->w, row->state[m4_decr(ARRAY)]);
>])FOR([<ROW_ARRAYS>], [<    TYPE NAME = (TYPE)*row->state[m4_decr(ARRAY)];
>])FOR_SECTIONS([<
FOR_SUMS([<    float NAME = 0;
>])    for (int i = 0; i < row->dim; i++) {
FOR_ELEMENTS([<        float NAME = NAME[<>]_[i];
>], [<        const float NAME = NAME[<>]_[i];
>])STATEMENTS([<    >])
FOR_ELEMENTS([<        NAME[<>]_[i] = NAME;
>])    }
>], [<
STATEMENTS()
>])FOR([<ROW_ARRAYS>], [<    *row->state[m4_decr(ARRAY)] = (float)NAME;
>])}

extern const kiln_optimizer kiln_description_of_[<>]OPTIMIZER_NAME;

__attribute__((constructor)) static void register_twin(void) {
    static const optimizer_rule twin = {&kiln_description_of_[<>]OPTIMIZER_NAME, update};
    register_test("optimizer_[<>]OPTIMIZER_NAME[<>]_matches_its_template", ON_EVERY_BACK_END, test_twin, &twin);
}
