// `scope`, `state` and their relatives, written against the plain C API because they are called so often.
#pragma once

#include <Python.h>

namespace proton {

bool add_scope_functions(PyObject* module);

}  // namespace proton
