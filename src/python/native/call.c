#include "call.h"

#include <stdlib.h>

enum { MAX_GPUS = 256 };

PyObject *bad_data_error;

void refuse(call *c, PyObject *type, const char *format, ...) {
    if (c->failed)
        return;
    va_list arguments;
    va_start(arguments, format);
    PyErr_FormatV(type, format, arguments);
    va_end(arguments);
    c->failed = true;
}

void note_status(call *c, kiln_status status) {
    if (status == KILN_BAD_DATA)
        c->bad_data = true;
    else if (status != KILN_OK)
        refuse(c,
               status == KILN_INVALID_ARGUMENT ? PyExc_ValueError
               : status == KILN_OUT_OF_MEMORY  ? PyExc_MemoryError
                                               : PyExc_RuntimeError,
               "%s", kiln_last_error());
}

kiln_device *device_of(int gpu) {
    static kiln_device *devices[1 + MAX_GPUS];
    call c = {0};
    if (gpu < ON_HOST || gpu >= MAX_GPUS)
        refuse(&c, PyExc_ValueError, "there is no GPU %d", gpu);
    else if (!devices[1 + gpu])
        ASK(&c, kiln_device_open(gpu == ON_HOST ? KILN_CPU : KILN_GPU, gpu == ON_HOST ? 0 : gpu,
                                 &devices[1 + gpu]));
    return c.failed ? NULL : devices[1 + gpu];
}

int start_call(PyObject *site, void *started) {
    call *c = started;
    *c = (call){0};
    if (!PyArg_ParseTuple(site, "OO", &c->library, &c->like))
        return 0;
    PyObject *place = CALL_METHOD(c->library, "place", c->like);
    unsigned long long stream = 0;
    if (place && PyArg_ParseTuple(place, "iKp", &c->gpu, &stream, &c->must_wait))
        c->device = device_of(c->gpu);
    Py_XDECREF(place);
    c->stream = (kiln_stream)(uintptr_t)stream;
    return c->device != NULL;
}

PyObject *finish(call *c, PyObject *result) {
    if (c->must_wait)
        RUN(c, kiln_synchronize(c->device, c->stream));
    if (c->bad_data && !c->failed) {
        // Checking counts the faults and clears them, so that each is raised once.
        PyObject *may_wait = CALL_METHOD(c->library, "may_wait", c->like);
        c->failed = !may_wait;
        c->bad_data = false;
        if (may_wait == Py_True)
            RUN(c, kiln_device_check(c->device, NULL, c->stream));
        if (c->bad_data)
            refuse(c, bad_data_error, "%s", kiln_last_error());
        Py_XDECREF(may_wait);
    }
    result = c->failed ? NULL : Py_XNewRef(result);
    while (c->made_count > 0)
        Py_DECREF(c->made[--c->made_count]);
    return result;
}

static PyObject *pack_integers(int count, const int64_t *values) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *value = PyLong_FromLongLong(values[i]);
        if (!value || PyTuple_SetItem(tuple, i, value) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

PyObject *pack_view(void *data, int dtype, int gpu, int dims, const int64_t *sizes, const int64_t *strides) {
    return Py_BuildValue("NiiNN", PyLong_FromVoidPtr(data), dtype, gpu, pack_integers(dims, sizes),
                         pack_integers(dims, strides));
}

// The storage is just the span of the elements.
static void span(char *first, kiln_tensor *tensor) {
    int64_t before = 0, after = 0;
    bool empty = false;
    for (int i = 0; i < tensor->shape.dims; i++) {
        const int64_t reach = (tensor->shape.sizes[i] - 1) * tensor->strides[i];
        *(reach < 0 ? &before : &after) += llabs(reach);
        empty |= tensor->shape.sizes[i] == 0;
    }
    if (empty)
        return;
    tensor->offset = before;
    tensor->storage.data = first - before * kiln_dtype_size(tensor->storage.dtype);
    tensor->storage.count = before + 1 + after;
}

static void unpack_view(call *c, const char *name, PyObject *view, bool host_too, kiln_tensor *tensor) {
    unsigned long long address = 0;
    int dtype = 0, gpu = 0;
    PyObject *sizes = NULL, *strides = NULL;
    c->failed = !PyArg_ParseTuple(view, "KiiO!O!", &address, &dtype, &gpu, &PyTuple_Type, &sizes,
                                  &PyTuple_Type, &strides);
    if (c->failed)
        return;
    const Py_ssize_t dims = PyTuple_Size(sizes);
    if (dtype < 0)
        refuse(c, PyExc_TypeError, "%s has an element type that Kiln does not support", name);
    if (dims > KILN_MAX_DIMS)
        refuse(c, PyExc_ValueError, "%s has %zd dimensions; the most is %d", name, dims, KILN_MAX_DIMS);
    if (gpu == ON_HOST && c->gpu != ON_HOST && !host_too)
        refuse(c, PyExc_ValueError, "%s is on the CPU, but this call runs on GPU %d", name, c->gpu);
    if (gpu != ON_HOST && gpu != c->gpu)
        refuse(c, PyExc_ValueError, "%s is on GPU %d, but this call runs on %s", name, gpu,
               c->gpu == ON_HOST ? "the CPU" : "another");
    if (c->failed)
        return;
    *tensor = (kiln_tensor){.storage.dtype = dtype, .shape.dims = (int)dims};
    for (int i = 0; i < dims; i++) {
        tensor->shape.sizes[i] = PyLong_AsLongLong(PyTuple_GetItem(sizes, i));
        tensor->strides[i] = PyLong_AsLongLong(PyTuple_GetItem(strides, i));
    }
    c->failed = PyErr_Occurred() != NULL;
    span((char *)(uintptr_t)address, tensor);
}

static bool try_view(call *c, const char *name, PyObject *object, bool host_too, kiln_tensor *tensor) {
    *tensor = (kiln_tensor){0};
    PyObject *view = c->failed ? NULL : CALL_METHOD(c->library, "view", object);
    const bool is_array = view != Py_None;
    if (!view)
        c->failed = true;
    else if (is_array)
        unpack_view(c, name, view, host_too, tensor);
    Py_XDECREF(view);
    return is_array;
}

bool try_tensor(call *c, const char *name, PyObject *object, kiln_tensor *tensor) {
    return try_view(c, name, object, false, tensor);
}

static kiln_tensor required_view(call *c, const char *name, PyObject *object, bool host_too) {
    kiln_tensor tensor;
    if (!try_view(c, name, object, host_too, &tensor))
        refuse(c, PyExc_TypeError, "%s is a %R, but this call takes %R", name, Py_TYPE(object),
               Py_TYPE(c->like));
    return tensor;
}

kiln_tensor tensor_of(call *c, const char *name, PyObject *object) {
    return required_view(c, name, object, false);
}

static kiln_array contiguous_array(call *c, const char *name, PyObject *object, bool host_too) {
    if (!object || object == Py_None)
        return (kiln_array){0};
    const kiln_tensor tensor = required_view(c, name, object, host_too);
    int64_t stride = 1;
    for (int i = tensor.shape.dims - 1; i >= 0 && tensor.storage.count > 0; i--) {
        if (tensor.shape.sizes[i] != 1 && tensor.strides[i] != stride)
            refuse(c, PyExc_ValueError, "%s must be contiguous", name);
        stride *= tensor.shape.sizes[i];
    }
    return tensor.storage;
}

kiln_array array_of(call *c, const char *name, PyObject *object) {
    return contiguous_array(c, name, object, false);
}

kiln_array table_array_of(call *c, const char *name, PyObject *object) {
    return contiguous_array(c, name, object, true);
}

PyObject *keep(call *c, PyObject *made) {
    assert(c->made_count < MOST_MADE);
    if (made)
        c->made[c->made_count++] = made;
    else
        c->failed = true;
    return made;
}

PyObject *new_array(call *c, kiln_shape shape, kiln_dtype dtype) {
    if (c->failed)
        return NULL;
    PyObject *sizes = pack_integers(shape.dims, shape.sizes), *type = PyLong_FromLong(dtype);
    PyObject *array = sizes && type ? CALL_METHOD(c->library, "empty", c->like, sizes, type) : NULL;
    Py_XDECREF(sizes);
    Py_XDECREF(type);
    return keep(c, array);
}

kiln_workspace new_workspace(call *c, size_t bytes) {
    if (bytes == 0)
        return (kiln_workspace){0};
    PyObject *memory = new_array(c, (kiln_shape){1, {(int64_t)bytes}}, KILN_U8);
    return (kiln_workspace){array_of(c, "workspace", memory).data, bytes};
}
