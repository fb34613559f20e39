// Describes arrays that offer a DLPack capsule or Python's buffer protocol.
#include "call.h"

// The parts of DLPack's interface that a reader needs.
typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t dims;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *sizes, *strides;
    uint64_t byte_offset;
} dl_tensor;

typedef struct {
    uint32_t major, minor;
    void *context, *deleter;
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned_tensor;

enum { DL_CUDA = 2, DL_ROCM = 10 };
enum { DL_INT, DL_UINT, DL_FLOAT, DL_BFLOAT = 4, DL_E4M3 = 10, DL_E5M2 = 12 };
enum { DL_READ_ONLY = 1 };

static int dtype_of(const dl_tensor *tensor) {
    static const int codes[KILN_DTYPES] = {
        [KILN_F32] = DL_FLOAT, [KILN_F16] = DL_FLOAT, [KILN_BF16] = DL_BFLOAT, [KILN_F64] = DL_FLOAT,
        [KILN_I8] = DL_INT,    [KILN_I16] = DL_INT,   [KILN_I32] = DL_INT,     [KILN_I64] = DL_INT,
        [KILN_U8] = DL_UINT,   [KILN_E4M3] = DL_E4M3, [KILN_E5M2] = DL_E5M2};
    for (int dtype = 0; dtype < KILN_DTYPES; dtype++)
        if (tensor->code == codes[dtype] && tensor->bits == 8 * kiln_dtype_size(dtype) && tensor->lanes == 1)
            return dtype;
    return -1;
}

// Leaves the capsule unconsumed: the caller's array keeps the memory alive. Returns (view, read_only).
static PyObject *view_of_capsule(PyObject *self, PyObject *capsule) {
    const dl_tensor *tensor = NULL;
    bool read_only = false;
    if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        const dl_versioned_tensor *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        if (versioned->major != 1)
            return PyErr_Format(PyExc_ValueError, "DLPack %u is not supported", versioned->major);
        tensor = &versioned->tensor;
        read_only = versioned->flags & DL_READ_ONLY;
    } else if (!(tensor = PyCapsule_GetPointer(capsule, "dltensor"))) {
        return NULL;
    }
    if (tensor->dims > KILN_MAX_DIMS)
        return PyErr_Format(PyExc_ValueError, "an array has %d dimensions; the most is %d", tensor->dims,
                            KILN_MAX_DIMS);
    int64_t dense[KILN_MAX_DIMS], stride = 1;
    for (int i = tensor->dims - 1; i >= 0; stride *= tensor->sizes[i--])
        dense[i] = stride;
    const bool on_gpu = tensor->device_type == DL_CUDA || tensor->device_type == DL_ROCM;
    return Py_BuildValue("NO",
                         pack_view((char *)tensor->data + tensor->byte_offset, dtype_of(tensor),
                                   on_gpu ? tensor->device_id : ON_HOST, tensor->dims, tensor->sizes,
                                   tensor->strides ? tensor->strides : dense),
                         read_only ? Py_True : Py_False);
}

// Takes the element type from the caller, since buffers have no format for bf16 or FP8.
static PyObject *view_of_buffer(PyObject *self, PyObject *args) {
    PyObject *array;
    int dtype;
    Py_buffer buffer;
    if (!PyArg_ParseTuple(args, "Oi", &array, &dtype) ||
        PyObject_GetBuffer(array, &buffer, PyBUF_STRIDES) != 0)
        return NULL;
    int64_t sizes[PyBUF_MAX_NDIM], strides[PyBUF_MAX_NDIM];
    bool whole_elements = true;
    for (int i = 0; i < buffer.ndim; i++) {
        sizes[i] = buffer.shape[i];
        strides[i] = dtype < 0 ? 0 : buffer.strides[i] / buffer.itemsize;
        whole_elements &= dtype < 0 || sizes[i] < 2 || buffer.strides[i] % buffer.itemsize == 0;
    }
    PyObject *view = whole_elements
                         ? pack_view(buffer.buf, dtype, ON_HOST, buffer.ndim, sizes, strides)
                         : PyErr_Format(PyExc_ValueError, "an array's strides are not whole elements");
    PyBuffer_Release(&buffer);
    return view;
}

PyMethodDef views_functions[] = {
    {"view_of_capsule", view_of_capsule, METH_O},
    {"view_of_buffer", view_of_buffer, METH_VARARGS},
    {NULL},
};
