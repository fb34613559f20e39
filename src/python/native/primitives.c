// Prefix sums and the sort.
#include "call.h"

typedef enum { INCLUSIVE, EXCLUSIVE, COMPLETE } cumsum_kind;

static PyObject *cumsum(PyObject *self, PyObject *args) {
    call c;
    int kind;
    PyObject *values;
    if (!PyArg_ParseTuple(args, "O&iO", start_call, &c, &kind, &values))
        return NULL;
    const kiln_array input = input_of(&c, "the input", values);
    kiln_shape shape = tensor_of(&c, "the input", values).shape;
    if (kind == COMPLETE && shape.dims != 1 && shape.dims != 2)
        refuse(&c, PyExc_ValueError, "the input has %d dimensions, but must have 1 or 2", shape.dims);
    else if (kind == COMPLETE)
        shape.sizes[shape.dims - 1]++;
    size_t bytes = 0;
    ASK(&c, kiln_cumsum_workspace_bytes(c.device, input.count, &bytes));
    const kiln_workspace workspace = new_workspace(&c, bytes);
    PyObject *sums = new_array(&c, shape, input.dtype);
    const kiln_array output = array_of(&c, "the output", sums);
    if (kind == INCLUSIVE)
        RUN(&c, kiln_asynchronous_inclusive_cumsum(c.device, input, output, workspace, c.stream));
    else if (kind == EXCLUSIVE)
        RUN(&c, kiln_asynchronous_exclusive_cumsum(c.device, input, output, workspace, c.stream));
    else if (shape.dims == 1)
        RUN(&c, kiln_asynchronous_complete_cumsum(c.device, input, output, workspace, c.stream));
    else
        RUN(&c, kiln_asynchronous_batched_complete_cumsum(c.device, shape.sizes[0], input, output, workspace,
                                                          c.stream));
    return finish(&c, sums);
}

static PyObject *sort_pairs(PyObject *self, PyObject *args) {
    call c;
    PyObject *key_object, *value_object;
    int begin_bit, end_bit;
    if (!PyArg_ParseTuple(args, "O&OOii", start_call, &c, &key_object, &value_object, &begin_bit, &end_bit))
        return NULL;
    const kiln_array keys = input_of(&c, "keys", key_object), values = input_of(&c, "values", value_object);
    size_t bytes = 0;
    ASK(&c, kiln_sort_pairs_workspace_bytes(c.device, keys.count, keys.dtype, values.dtype, &bytes));
    const kiln_workspace workspace = new_workspace(&c, bytes);
    const kiln_shape shape = {1, {keys.count}};
    PyObject *new_keys = new_array(&c, shape, keys.dtype), *new_values = new_array(&c, shape, values.dtype);
    const kiln_array sorted_keys = array_of(&c, "sorted keys", new_keys);
    const kiln_array sorted_values = array_of(&c, "sorted values", new_values);
    RUN(&c, kiln_sort_pairs(c.device, keys, values, sorted_keys, sorted_values, begin_bit, end_bit, workspace,
                            c.stream));
    return finish(&c, c.failed ? NULL : keep(&c, PyTuple_Pack(2, new_keys, new_values)));
}

PyMethodDef primitives_functions[] = {
    {"cumsum", cumsum, METH_VARARGS},
    {"sort_pairs", sort_pairs, METH_VARARGS},
    {NULL},
};
