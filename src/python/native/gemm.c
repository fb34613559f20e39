// The FP8 product and its quantiser.
#include "call.h"

static PyObject *fp8_gemm(PyObject *self, PyObject *args) {
    call c;
    kiln_gemm gemm = {0};
    PyObject *x, *w, *x_scale, *w_scale, *bias, *y;
    int fast;
    if (!PyArg_ParseTuple(args, "O&(LLLL)OOOOOOp", start_call, &c, &gemm.batches, &gemm.m, &gemm.n, &gemm.k,
                          &x, &w, &x_scale, &w_scale, &bias, &y, &fast))
        return NULL;
    gemm.x = input_of(&c, "XQ", x);
    gemm.w = input_of(&c, "WQ", w);
    gemm.x_scale = input_of(&c, "x_scale", x_scale);
    gemm.w_scale = input_of(&c, "w_scale", w_scale);
    gemm.bias = input_of(&c, "bias", bias);
    if (y == Py_None)
        y = new_array(&c, (kiln_shape){3, {gemm.batches, gemm.m, gemm.n}}, KILN_BF16);
    gemm.y = array_of(&c, "output", y);
    gemm.sums = fast ? KILN_FAST_SUMS : KILN_ACCURATE_SUMS;
    RUN(&c, kiln_fp8_gemm(c.device, &gemm, c.stream));
    return finish(&c, y);
}

static PyObject *fp8_quantize_rows(PyObject *self, PyObject *args) {
    call c;
    PyObject *input, *bound;
    int dtype;
    if (!PyArg_ParseTuple(args, "O&OOi", start_call, &c, &input, &bound, &dtype))
        return NULL;
    kiln_shape shape = tensor_of(&c, "the input", input).shape;
    if (shape.dims == 0) {
        refuse(&c, PyExc_ValueError, "the input has no dimensions, so it has no rows");
        return finish(&c, NULL);
    }
    PyObject *output = new_array(&c, shape, dtype);
    kiln_quantization job = {.columns = shape.sizes[--shape.dims]};
    PyObject *scale = new_array(&c, shape, KILN_F32);
    job.input = input_of(&c, "the input", input);
    job.bound = array_of(&c, "scale_ub", bound);
    job.output = array_of(&c, "the output", output);
    job.scale = array_of(&c, "the scale", scale);
    job.rows = job.scale.count;
    RUN(&c, kiln_fp8_quantize_rows(c.device, &job, c.stream));
    return finish(&c, c.failed ? NULL : keep(&c, PyTuple_Pack(2, output, scale)));
}

PyMethodDef gemm_functions[] = {
    {"fp8_gemm", fp8_gemm, METH_VARARGS},
    {"fp8_quantize_rows", fp8_quantize_rows, METH_VARARGS},
    {NULL},
};
