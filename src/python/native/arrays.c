// Turns Python's arrays into Kiln's, and makes new ones.
#include "call.h"

#include <stdlib.h>

PyObject *pack_integers(int count, const int64_t *values) {
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *value = PyLong_FromLongLong(values[i]);
        if (!value || PyTuple_SetItem(tuple, i, value) != 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

// An array type that C can describe directly, in a tenth of the time that Library.view takes.
static struct {
    PyObject *library, *type, *is_unusual;
    const dl_exchange *exchange;
} shortcut;

static PyObject *offer_shortcut(PyObject *self, PyObject *args) {
    PyObject *library, *type, *is_unusual, *capsule;
    if (!PyArg_ParseTuple(args, "OOOO", &library, &type, &is_unusual, &capsule))
        return NULL;
    if (PyCapsule_IsValid(capsule, "dlpack_exchange_api") && !shortcut.type) {
        shortcut.exchange = PyCapsule_GetPointer(capsule, "dlpack_exchange_api");
        if (shortcut.exchange->major == 1 && shortcut.exchange->describe) {
            shortcut.library = Py_NewRef(library);
            shortcut.type = Py_NewRef(type);
            shortcut.is_unusual = Py_NewRef(is_unusual);
        }
    }
    return Py_NewRef(Py_None);
}

// Leaves all that is out of the ordinary to Library.view, which can say what is wrong.
static bool describe_directly(const call *c, PyObject *object, dl_tensor *tensor) {
    if ((PyObject *)Py_TYPE(object) != shortcut.type || c->library != shortcut.library)
        return false;
    PyObject *unusual = PyObject_CallFunctionObjArgs(shortcut.is_unusual, object, NULL);
    const bool described = unusual == Py_False && shortcut.exchange->describe(object, tensor) == 0;
    Py_XDECREF(unusual);
    if (!described)
        PyErr_Clear();
    return described && (tensor->device_type == DL_CPU || tensor->device_type == DL_CUDA ||
                         tensor->device_type == DL_ROCM);
}

bool find_place(call *c) {
    dl_tensor like;
    if (describe_directly(c, c->like, &like)) {
        c->gpu = like.device_type == DL_CPU ? ON_HOST : like.device_id;
        return c->gpu == ON_HOST ||
               shortcut.exchange->current_stream(like.device_type, c->gpu, &c->stream) == 0;
    }
    PyObject *place = CALL_METHOD(c->library, "place", c->like);
    unsigned long long stream = 0;
    const bool found = place && PyArg_ParseTuple(place, "iKp", &c->gpu, &stream, &c->must_wait);
    Py_XDECREF(place);
    c->stream = (kiln_stream)(uintptr_t)stream;
    return found;
}

// Returns false if `object` is none of the library's arrays.
static bool ask_library(call *c, PyObject *object, view *v) {
    unsigned long long address = 0;
    PyObject *parts = CALL_METHOD(c->library, "view", object), *sizes = NULL, *strides = NULL;
    const bool is_array = parts != Py_None;
    if (parts && is_array &&
        PyArg_ParseTuple(parts, "KiiO!O!", &address, &v->dtype, &v->gpu, &PyTuple_Type, &sizes, &PyTuple_Type,
                         &strides)) {
        v->first = (void *)(uintptr_t)address;
        v->dims = (int)PyTuple_Size(sizes);
        for (int i = 0; i < v->dims && i < KILN_MAX_DIMS; i++) {
            v->sizes[i] = PyLong_AsLongLong(PyTuple_GetItem(sizes, i));
            v->strides[i] = PyLong_AsLongLong(PyTuple_GetItem(strides, i));
        }
    }
    c->failed = PyErr_Occurred() != NULL;
    Py_XDECREF(parts);
    return is_array;
}

static void require_usable(call *c, const char *name, const view *v, bool host_too) {
    if (v->dtype < 0)
        refuse(c, PyExc_TypeError, "%s has an element type that Kiln does not support", name);
    if (v->dims > KILN_MAX_DIMS)
        refuse(c, PyExc_ValueError, "%s has %d dimensions; the most is %d", name, v->dims, KILN_MAX_DIMS);
    if (v->gpu == ON_HOST && c->gpu != ON_HOST && !host_too)
        refuse(c, PyExc_ValueError, "%s is on the CPU, but this call runs on GPU %d", name, c->gpu);
    if (v->gpu != ON_HOST && v->gpu != c->gpu)
        refuse(c, PyExc_ValueError, "%s is on GPU %d, but this call runs on %s", name, v->gpu,
               c->gpu == ON_HOST ? "the CPU" : "another");
}

// The storage is just the span of the elements.
static kiln_tensor tensor_over(const view *v) {
    kiln_tensor tensor = {.storage.dtype = v->dtype, .shape.dims = v->dims};
    int64_t before = 0, after = 0;
    bool empty = false;
    for (int i = 0; i < v->dims; i++) {
        tensor.shape.sizes[i] = v->sizes[i];
        tensor.strides[i] = v->strides[i];
        *(v->strides[i] < 0 ? &before : &after) += (v->sizes[i] - 1) * llabs(v->strides[i]);
        empty |= v->sizes[i] == 0;
    }
    if (!empty) {
        tensor.offset = before;
        tensor.storage.data = (char *)v->first - before * kiln_dtype_size(v->dtype);
        tensor.storage.count = before + 1 + after;
    }
    return tensor;
}

static bool try_view(call *c, const char *name, PyObject *object, bool host_too, kiln_tensor *tensor) {
    view v = {0};
    dl_tensor described;
    bool is_array = true;
    if (!c->failed && describe_directly(c, object, &described))
        v = view_of_dl_tensor(&described);
    else if (!c->failed)
        is_array = ask_library(c, object, &v);
    if (is_array)
        require_usable(c, name, &v, host_too);
    *tensor = is_array && !c->failed ? tensor_over(&v) : (kiln_tensor){0};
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

static bool is_contiguous(const kiln_tensor *tensor) {
    int64_t dense = 1;
    for (int i = tensor->shape.dims - 1; i >= 0 && tensor->storage.count > 0;
         dense *= tensor->shape.sizes[i--])
        if (tensor->shape.sizes[i] != 1 && tensor->strides[i] != dense)
            return false;
    return true;
}

static kiln_array contiguous_array(call *c, const char *name, PyObject *object, bool host_too,
                                   bool may_copy) {
    if (!object || object == Py_None)
        return (kiln_array){0};
    kiln_tensor tensor = required_view(c, name, object, host_too);
    if (may_copy && !is_contiguous(&tensor))
        tensor = tensor_of(c, name, keep(c, CALL_METHOD(c->library, "contiguous", object)));
    if (!is_contiguous(&tensor))
        refuse(c, PyExc_ValueError, "%s must be contiguous", name);
    return tensor.storage;
}

kiln_array array_of(call *c, const char *name, PyObject *object) {
    return contiguous_array(c, name, object, false, false);
}

kiln_array input_of(call *c, const char *name, PyObject *object) {
    return contiguous_array(c, name, object, false, true);
}

kiln_array table_array_of(call *c, const char *name, PyObject *object) {
    return contiguous_array(c, name, object, true, false);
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

PyMethodDef arrays_functions[] = {
    {"offer_shortcut", offer_shortcut, METH_VARARGS},
    {NULL},
};
