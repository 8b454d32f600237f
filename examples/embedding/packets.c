/* Counts the bytes sent by each source address, straight from packed packet records. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <countmin.h>

typedef struct {
    uint8_t source[4];
    uint8_t destination[4];
    uint64_t length;
} packet;

static PyObject *count_sources(PyObject *module, PyObject *arguments) {
    PyObject *sketch;
    Py_buffer records;
    countmin_handle *handle;
    countmin_batch batch = {0};
    countmin_status status = COUNTMIN_BAD_INPUT;

    (void)module;
    if (!PyArg_ParseTuple(arguments, "Oy*", &sketch, &records)) return NULL;
    if (records.len % sizeof(packet) == 0) status = countmin_acquire(sketch, &handle);
    if (status == COUNTMIN_OK) {
        batch.length = records.len / sizeof(packet);
        batch.key_type = COUNTMIN_BYTES;
        batch.key_size = 4;
        batch.keys = (const char *)records.buf + offsetof(packet, source);
        batch.counts = (const uint64_t *)((const char *)records.buf + offsetof(packet, length));
        batch.key_stride = batch.count_stride = sizeof(packet);

        Py_BEGIN_ALLOW_THREADS
        status = countmin_add_batch(handle, &batch, NULL, NULL);
        Py_END_ALLOW_THREADS

        countmin_release(handle);
    }
    PyBuffer_Release(&records);
    if (status != COUNTMIN_OK) {
        PyErr_SetString(PyExc_ValueError, countmin_describe(status));
        return NULL;
    }
    Py_RETURN_NONE;
}

static PyMethodDef methods[] = {
    {"count_sources", count_sources, METH_VARARGS, "count_sources(sketch, records)"},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "packets", NULL, -1, methods, NULL, NULL, NULL, NULL,
};

PyMODINIT_FUNC PyInit_packets(void) {
    PyObject *module = countmin_import() < 0 ? NULL : PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
    if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
    return module;
}
