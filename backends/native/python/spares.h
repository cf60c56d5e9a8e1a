// Keeps a few freed objects of one heap type for reuse. It needs the GIL.
#pragma once

#include <Python.h>

#include <iterator>

namespace proton {

template <class Object>
class Spares {
 public:
  // Only the object's head is set. Returns null, with an exception set, if memory has run out.
  Object* make(PyTypeObject* type) {
    return count_ ? reinterpret_cast<Object*>(PyObject_Init(kept_[--count_], type)) : PyObject_New(Object, type);
  }

  void release(PyObject* object) {
    PyTypeObject* type = Py_TYPE(object);
    count_ < std::size(kept_) ? void(kept_[count_++] = object) : PyObject_Free(object);
    Py_DECREF(type);
  }

 private:
  PyObject* kept_[64];
  size_t count_ = 0;
};

}  // namespace proton
