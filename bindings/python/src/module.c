/* The extension rdma4py._core. It has the calls whose speed matters, and keeps alive the memory
 * that the library may use. The package's Python files add the rest. */
#define IMPORTS_NUMPY
#include "python/src/context.h"

PyTypeObject *py_add_type(PyObject *module, PyType_Spec *spec, PyTypeObject *base,
                          PyMethodDef *const *tables)
{
    OWNED PyObject *type = PyType_FromSpecWithBases(spec, (PyObject *)base);
    if (!type)
        return NULL;
    for (; *tables; tables++) {
        for (PyMethodDef *method = *tables; method->ml_name; method++) {
            OWNED PyObject *descriptor = PyDescr_NewMethod((PyTypeObject *)type, method);
            if (!descriptor || PyObject_SetAttrString(type, method->ml_name, descriptor) < 0)
                return NULL;
        }
    }
    return PyModule_AddType(module, (PyTypeObject *)type) == 0 ? (PyTypeObject *)Py_NewRef(type)
                                                               : NULL;
}

void py_free_object(PyObject *self)
{
    PyTypeObject *type = Py_TYPE(self);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF((PyObject *)type);
}

PyMODINIT_FUNC PyInit__core(void); /* NOLINT(*-reserved-identifier): Python's name for it */

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "rdma4py._core",
                                     .m_size = -1};
    import_array();
    py_init_exit();
    OWNED PyObject *module = PyModule_Create(&definition);
    const bool ready = module && py_init_errors() && py_init_waits() && py_add_contexts(module) &&
                       py_add_messages(module) && py_add_exact_sums(module) &&
                       py_add_device_arrays(module) && py_add_plans(module) &&
                       PyModule_AddFunctions(module, py_plan_functions) == 0 &&
                       PyModule_AddFunctions(module, py_operand_functions) == 0 &&
                       PyModule_AddFunctions(module, py_dlpack_functions) == 0 &&
                       PyModule_AddFunctions(module, py_stream_functions) == 0 &&
                       PyModule_AddFunctions(module, py_exit_functions) == 0 &&
                       PyModule_AddStringConstant(module, "version", rdma_version()) == 0;
    return ready ? Py_NewRef(module) : NULL;
}
