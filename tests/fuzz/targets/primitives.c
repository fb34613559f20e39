// Prefix sums and the sort.
#include "fuzz/fuzz.h"

#include <kiln/primitives.h>

static void any_cumsum(test *t) {
    const kiln_dtype dtype = FUZZ_PICK(KILN_I32, KILN_I64);
    const int64_t rows = 1 + fuzz_size(100), count = rows * fuzz_size(20000 / rows);
    const int kind = (int)fuzz_below(4);
    size_t bytes = 0;
    FUZZ_CALL(kiln_cumsum_workspace_bytes(t->device, fuzz_number(count), &bytes));
    CHECK_OK(kiln_cumsum_workspace_bytes(t->device, count, &bytes));
    const kiln_array input = fuzz_array(t, dtype, count, NULL);
    const kiln_array output = fuzz_array(t, dtype, count + (kind == 0 ? rows : kind == 1), NULL);
    const kiln_workspace workspace = fuzz_workspace(t, bytes);
    if (kind == 0)
        FUZZ_CALL(kiln_asynchronous_batched_complete_cumsum(t->device, fuzz_number(rows), input, output,
                                                            workspace, NULL));
    else
        FUZZ_CALL((kind == 1 ? kiln_asynchronous_complete_cumsum
                   : kind == 2
                       ? kiln_asynchronous_inclusive_cumsum
                       : kiln_asynchronous_exclusive_cumsum)(t->device, input, output, workspace, NULL));
}

static void any_sort(test *t) {
    const kiln_dtype types[] = {FUZZ_PICK(KILN_I32, KILN_I64),
                                FUZZ_PICK(KILN_I32, KILN_I64, KILN_F32, KILN_F64)};
    const int64_t count = fuzz_size(5000);
    size_t bytes = 0;
    FUZZ_CALL(kiln_sort_pairs_workspace_bytes(t->device, fuzz_number(count), fuzz_number(types[0]),
                                              fuzz_number(types[1]), &bytes));
    CHECK_OK(kiln_sort_pairs_workspace_bytes(t->device, count, types[0], types[1], &bytes));
    kiln_array arrays[4];
    for (int i = 0; i < 4; i++)
        arrays[i] = fuzz_array(t, types[i % 2], count, NULL);
    const kiln_workspace workspace = fuzz_workspace(t, bytes);
    const int64_t end = fuzz_below(8 * (int64_t)kiln_dtype_size(types[0]) + 1), begin = fuzz_size(end);
    FUZZ_CALL(kiln_sort_pairs(t->device, arrays[0], arrays[1], arrays[2], arrays[3], fuzz_number(begin),
                              fuzz_number(end), workspace, NULL));
}

void fuzz_target(test *t) {
    (fuzz_below(2) ? any_sort : any_cumsum)(t);
}
