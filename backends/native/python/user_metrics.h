// Takes the metrics that a user gives to a scope. Everything here needs the GIL.
#pragma once

#include <Python.h>

#include <utility>
#include <vector>

#include "core/spans.h"
#include "core/values.h"
#include "python/interpreter.h"

namespace proton {

class UserMetrics {
 public:
  UserMetrics();
  ~UserMetrics();

  // Returns false, with an exception set, if a name or value is refused.
  bool read(PyObject* mapping);
  bool read(PyObject* key, PyObject* value);

  // Adds them at a path: to the graph that this thread is capturing, or else to the phases that are recording.
  void record(PathId path, Span* span = nullptr) const;
  void record(PathId path, const std::vector<u32>& phases) const;

  // A name keeps its rule only while any session lives.
  static void forget_rules();

 private:
  Values values_;
  std::vector<std::pair<Owned, Owned>> on_device_;  // tensors, which Python reads once the device has made them
};

}  // namespace proton
