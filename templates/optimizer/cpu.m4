// An optimizer's CPU update for one table type. It is compiled once for each instruction set.
m4_divert(0)BANNER(cpu.m4)
#include "embedding/cpu/slab.h"

#define SUM(sum, term) sum##_[lane] += kiln_zero_unless(lane < slab.dim - i, term)

void KILN_ISA_NAME(kiln_embedding_backward_[<>]VARIANT)(const kiln_cpu_rows *rows) {
m4_ifelse(ROW_CONSTANTS, [<>], [<>], [<    const kiln_step *now = rows->now;
>])ROW_CONSTANTS([<    >])m4_dnl
IF_IN(ROW_CODE, dim, [<    const int dim = rows->table->dim;
>])    kiln_slab_buffer buffers[m4_incr(STATE_COUNT)];

    for (kiln_slab slab = kiln_first_slab(rows); slab.count > 0; slab = kiln_next_slab(rows, slab)) {
FOR([<ELEMENT_ARRAYS>], [<        kiln_load_elements(rows, slab, ARRAY, DTYPE, &buffers[ARRAY]);
>])FOR([<ROW_ARRAYS>], [<        kiln_load_scalars(rows, slab, ARRAY, DTYPE, &buffers[ARRAY]);
>])        for (int row = 0; row < slab.count; row++) {
IF_IN(ROW_CODE, g, [<            float *g_ = kiln_slab_gradient(rows, slab, row);
>])FOR([<ELEMENT_ARRAYS>], [<            float *NAME[<>]_ = buffers[ARRAY].rows[row];
>])FOR([<ROW_ARRAYS>], [<            TYPE *NAME[<>]_ = buffers[ARRAY].rows[row], NAME = *NAME[<>]_;
>])FOR_SECTIONS([<
FOR_SUMS([<            float NAME[<>]_[KILN_LANES] = {0};
>])            for (int i = 0; i < slab.dim; i += KILN_LANES) {
#pragma omp simd
                for (int lane = 0; lane < KILN_LANES; lane++) {
FOR_ELEMENTS([<                    float NAME = (NAME[<>]_ + i)[lane];
>], [<                    const float NAME = (NAME[<>]_ + i)[lane];
>])STATEMENTS([<                >])
FOR_ELEMENTS([<                    (NAME[<>]_ + i)[lane] = NAME;
>])                }
            }
FOR_SUMS([<            const float NAME = kiln_add_lanes(NAME[<>]_);
>])>], [<
STATEMENTS([<        >])
>])FOR_WRITTEN([<ROW_ARRAYS>], [<            *NAME[<>]_ = NAME;
>])        }
FOR_WRITTEN([<ELEMENT_ARRAYS>], [<        kiln_store_elements(rows, slab, ARRAY, DTYPE, &buffers[ARRAY]);
>])FOR_WRITTEN([<ROW_ARRAYS>], [<        kiln_store_scalars(rows, slab, ARRAY, DTYPE, &buffers[ARRAY]);
>])    }
}
