// Every binary operator, on any shapes and strides.
#include "fuzz/fuzz.h"

#include <kiln/binary.h>
#include <math.h>

static kiln_dtype any_type_of(unsigned types) {
    kiln_dtype dtype = fuzz_below(KILN_DTYPES);
    while (!(types >> dtype & 1))
        dtype = (dtype + 1) % KILN_DTYPES;
    return dtype;
}

// Dimensions in any order, with gaps, and some backwards.
static kiln_tensor any_view(test *t, kiln_dtype dtype, kiln_shape shape) {
    kiln_tensor view = {.shape = shape};
    const int innermost = shape.dims - 1 - (int)fuzz_size(shape.dims - 1);
    int64_t span = 1;
    for (int i = 0; i < shape.dims; i++) {
        const int dim = (innermost - i + shape.dims) % shape.dims;
        const int64_t stride = span + FUZZ_PICK(0, 0, 0, 1),
                      reach = stride * kiln_max(0, shape.sizes[dim] - 1);
        const bool backwards = fuzz_below(8) == 7;
        view.strides[dim] = fuzz_number(backwards ? -stride : stride);
        view.offset += backwards ? reach : 0;
        span += reach;
    }
    view.storage = fuzz_array(t, dtype, span, NULL);
    view.offset = fuzz_number(view.offset);
    view.shape.dims = (int)fuzz_number(shape.dims);
    return view;
}

static kiln_scalar any_scalar(void) {
    static const double reals[] = {1, 0, -0.0, -1, 0.5, 3, 1e-40, 1e30, -1e300, INFINITY, NAN};
    return (kiln_scalar){fuzz_below(2), reals[fuzz_below(KILN_COUNT_OF(reals))],
                         fuzz_number(FUZZ_PICK(1, 0, -1, 7))};
}

// It broadcasts to `shape`.
static kiln_operand any_operand(test *t, kiln_dtype dtype, kiln_shape shape) {
    if (fuzz_below(6) == 5)
        return (kiln_operand){.scalar = any_scalar()};
    for (int dim = 0; dim < shape.dims; dim++)
        shape.sizes[dim] = fuzz_below(6) == 5 ? 1 : shape.sizes[dim];
    kiln_tensor *view = test_memory(t, 1, sizeof *view);
    *view = any_view(t, dtype, shape);
    return (kiln_operand){view};
}

void fuzz_target(test *t) {
    fuzz_allow_refusal(); // Scalars may not suit the type, and integers may be divided by zero.
    const kiln_binary_operator *op = kiln_binary_at((int)fuzz_below(kiln_binary_count()));
    const kiln_dtype dtype = any_type_of(op->types);
    kiln_shape shape = {(int)fuzz_size(KILN_MAX_DIMS)};
    for (int64_t dim = 0, room = 8000; dim < shape.dims; room /= kiln_max(1, shape.sizes[dim++]))
        shape.sizes[dim] = fuzz_below(16) == 15 ? 0 : 1 + fuzz_size(room - 1);

    kiln_binary_setting settings[KILN_BINARY_MAX_PARAMETERS];
    kiln_binary_call call = {op, .settings = settings,
                             .setting_count = (int)fuzz_below(op->parameter_count + 1)};
    for (int i = 0; i < call.setting_count; i++)
        settings[i] = (kiln_binary_setting){op->parameters[i].name, any_scalar()};
    call.a = any_operand(t, dtype, shape);
    call.b = any_operand(t, op->b_types ? any_type_of(op->b_types) : dtype, shape);
    call.reduction = fuzz_number(op->reducible ? fuzz_below(3) : KILN_REDUCE_NONE);
    const kiln_shape one = {0};
    FUZZ_CALL(kiln_broadcast_shape(call.a.tensor ? &call.a.tensor->shape : &one,
                                   call.b.tensor ? &call.b.tensor->shape : &one, &shape));

    const bool gradient = fuzz_below(4) == 3;
    kiln_tensor out = any_view(t, dtype, call.reduction && !gradient ? one : shape);
    if (call.a.tensor && fuzz_below(8) == 7)
        out = *call.a.tensor;
    for (int dim = 0; dim < shape.dims; dim++)
        out.shape.sizes[dim] = fuzz_number(out.shape.sizes[dim]);
    if (gradient) {
        const kiln_operand upstream = any_operand(t, dtype, call.reduction ? one : shape);
        FUZZ_CALL(kiln_binary_gradient(t->device, &call, fuzz_number(fuzz_below(2)), &upstream, &out, NULL));
    } else {
        const kiln_workspace workspace = fuzz_workspace(t, call.reduction ? KILN_BINARY_WORKSPACE_BYTES : 0);
        FUZZ_CALL(kiln_binary(t->device, &call, &out, workspace, NULL));
    }
}
