// The registry of optimizers.
#include "call.h"

static void append(PyObject **list, PyObject *item) {
    if (!item || (*list && PyList_Append(*list, item) != 0))
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

static PyObject *describe(const kiln_optimizer *optimizer) {
    PyObject *parameters = PyList_New(0), *states = PyList_New(0);
    for (const kiln_parameter *p = optimizer->parameters;
         p != optimizer->parameters + optimizer->parameter_count; p++)
        append(&parameters, Py_BuildValue("sid", p->name, p->dtype, p->initial));
    for (const kiln_state *s = optimizer->states; s != optimizer->states + optimizer->state_count; s++)
        append(&states, Py_BuildValue("siN", s->name, s->dtype, PyBool_FromLong(s->per_row)));
    return Py_BuildValue("NszNNN", PyCapsule_New((void *)optimizer, "kiln_optimizer", NULL), optimizer->name,
                         optimizer->summary, parameters, states, PyBool_FromLong(optimizer->needs_whole_row));
}

static PyObject *built_in_optimizers(PyObject *self, PyObject *unused) {
    PyObject *all = PyList_New(0);
    for (int i = 0; i < kiln_optimizer_count(); i++)
        append(&all, describe(kiln_optimizer_at(i)));
    return all;
}

static PyObject *load_optimizer(PyObject *self, PyObject *args) {
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path))
        return NULL;
    call c = {0};
    const kiln_optimizer *optimizer = NULL;
    ASK(&c, kiln_optimizer_load(path, &optimizer));
    return optimizer ? describe(optimizer) : NULL;
}

PyMethodDef optimizer_functions[] = {
    {"built_in_optimizers", built_in_optimizers, METH_NOARGS},
    {"load_optimizer", load_optimizer, METH_VARARGS},
    {NULL},
};
