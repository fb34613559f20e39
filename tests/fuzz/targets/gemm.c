// The FP8 product and its quantiser.
#include "fuzz/fuzz.h"

#include <kiln/gemm.h>

static void any_product(test *t) {
    const int64_t batches = fuzz_size(3), m = fuzz_size(140), n = fuzz_size(140), k = fuzz_size(150);
    kiln_gemm gemm = {fuzz_number(batches), fuzz_number(m), fuzz_number(n), fuzz_number(k)};
    gemm.x = fuzz_array(t, FUZZ_PICK(KILN_E4M3, KILN_E5M2), batches * m * k, NULL);
    gemm.w = fuzz_array(t, KILN_E4M3, batches * n * k, NULL);
    gemm.x_scale = fuzz_array(t, KILN_F32, batches * m, NULL);
    gemm.w_scale = fuzz_array(t, KILN_F32, batches * n, NULL);
    if (fuzz_below(2))
        gemm.bias = fuzz_array(t, FUZZ_PICK(KILN_F32, KILN_BF16), batches * n, NULL);
    gemm.y = fuzz_array(t, KILN_BF16, batches * m * n, NULL);
    gemm.sums = fuzz_number(FUZZ_PICK(KILN_ACCURATE_SUMS, KILN_FAST_SUMS));
    FUZZ_CALL(kiln_fp8_gemm(t->device, &gemm, NULL));
}

static void any_quantization(test *t) {
    const int64_t rows = fuzz_size(300), columns = fuzz_size(40000 / (rows + 1));
    kiln_quantization job = {fuzz_number(rows), fuzz_number(columns)};
    job.input = fuzz_array(t, FUZZ_PICK(KILN_F32, KILN_F16, KILN_BF16), rows * columns, NULL);
    if (fuzz_below(2))
        job.bound = fuzz_array(t, KILN_F32, 1, NULL);
    job.output = fuzz_array(t, FUZZ_PICK(KILN_E4M3, KILN_E5M2), rows * columns, NULL);
    job.scale = fuzz_array(t, KILN_F32, rows, NULL);
    FUZZ_CALL(kiln_fp8_quantize_rows(t->device, &job, NULL));
}

void fuzz_target(test *t) {
    (fuzz_below(2) ? any_quantization : any_product)(t);
}
