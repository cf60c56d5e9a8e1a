// Methods that are cheap to bind. Each `with` block binds two, and CPython's own bound methods, which are allocated
// and tracked for cycles, cost as much as all the rest of a scope.
#pragma once

#include <Python.h>

namespace proton {

// It ignores its arguments, as `__enter__` and `__exit__` can.
using LightMethod = PyObject* (*)(PyObject* self);

bool add_light_method(PyTypeObject* type, const char* name, LightMethod method);

}  // namespace proton
