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

  // The usual case, without the cost of `Value`s: a few plain numbers, under names that are known as sums.
  class Sums {
   public:
    bool read(PyObject* mapping);    // false if it is another case; no exception is set
    bool record(PathId path) const;  // false, with nothing added, if a trace or a graph wants them

   private:
    struct Term {
      NameId metric;
      Rule rule;
      bool is_real;
      int64_t whole;
      double real;
    } terms_[8];
    size_t count_;
  };

  // A name keeps its rule only while any session lives.
  static void forget_rules();

 private:
  Values values_;
  std::vector<std::pair<Owned, Owned>> on_device_;  // tensors, which Python reads once the device has made them
};

}  // namespace proton
