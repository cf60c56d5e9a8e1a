#include "python/light_methods.h"

#include <structmember.h>

#include <cstddef>

#include "python/interpreter.h"
#include "python/spares.h"

namespace proton {
namespace {

struct Method {
  PyObject ob_base;
  vectorcallfunc call;
  LightMethod body;
  PyTypeObject* owner;
  PyObject* self;  // an owned reference, or null while it is unbound
};

PyTypeObject* method_type;
Spares<Method> spares;

PyObject* call(PyObject* object, PyObject* const* args, size_t count, PyObject*) {
  const auto& method = *reinterpret_cast<Method*>(object);
  if (method.self) return method.body(method.self);
  if (PyVectorcall_NARGS(count) && Py_IS_TYPE(args[0], method.owner)) return method.body(args[0]);
  return PyErr_Format(PyExc_TypeError, "this method needs a %s as its first argument", method.owner->tp_name);
}

PyObject* make(LightMethod body, PyTypeObject* owner, PyObject* self) {
  Method* method = spares.make(method_type);
  if (!method) return nullptr;
  method->call = call, method->body = body, method->owner = owner, method->self = Py_XNewRef(self);
  return &method->ob_base;
}

PyObject* bind(PyObject* object, PyObject* self, PyObject*) {
  const auto& method = *reinterpret_cast<Method*>(object);
  return self && Py_IS_TYPE(self, method.owner) ? make(method.body, method.owner, self) : Py_NewRef(object);
}

void release(PyObject* object) {
  Py_XDECREF(reinterpret_cast<Method*>(object)->self);
  spares.release(object);
}

PyTypeObject* make_type() {
  static PyMemberDef members[] = {{"__vectorcalloffset__", T_PYSSIZET, offsetof(Method, call), READONLY},
                                  {"__self__", T_OBJECT, offsetof(Method, self), READONLY},
                                  {}};
  PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(release)},
                         {Py_tp_descr_get, reinterpret_cast<void*>(bind)},
                         {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
                         {Py_tp_members, members},
                         {}};
  PyType_Spec spec{"proton_py.Method", sizeof(Method), 0,
                   Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE, slots};
  return reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
}

}  // namespace

bool add_light_method(PyTypeObject* type, const char* name, LightMethod method) {
  if (!method_type && !(method_type = make_type())) return false;
  const Owned unbound(make(method, type, nullptr));
  return unbound && !PyObject_SetAttrString(reinterpret_cast<PyObject*>(type), name, unbound.get());
}

}  // namespace proton
