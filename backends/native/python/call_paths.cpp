#include "python/call_paths.h"

#include <frameobject.h>

#include <utility>

#include "core/flat_map.h"
#include "python/interpreter.h"

namespace proton::call_paths {
namespace {

constexpr size_t kMostInstructions = 1 << 17;
constexpr NameId kHidden = ~NameId(0);

struct Instruction {
  PyCodeObject* code;  // an owned reference, so that its address is not reused
  int64_t offset;
};

struct State {
  FlatMap<Instruction, NameId> names;
  size_t count = 0;
  std::vector<std::string> hidden;
  std::vector<NameId> stack, held;  // innermost first
}& state = *new State;

int offset_of(PyFrameObject* frame) {
#if PY_VERSION_HEX >= 0x030B0000
  return PyFrame_GetLasti(frame);
#else
  return frame->f_lasti;
#endif
}

NameId name_of_frame(PyFrameObject* frame) {
  PyCodeObject* code = PyFrame_GetCode(frame);
  Py_DECREF(code);  // the frame keeps it
  NameId& name = state.names[{code, offset_of(frame)}];
  if (name) return name;
  Py_INCREF(code);
  state.count++;
  const std::string file = utf8(code->co_filename);
  for (const std::string& prefix : state.hidden)
    if (file.rfind(prefix, 0) == 0) return name = kHidden;
  const std::string line = std::to_string(PyFrame_GetLineNumber(frame));
  return name = names::intern_frame(file + ':' + line + '@' + utf8(code->co_name));
}

void walk(PyThreadState* thread, bool skip_innermost) {
  state.stack.clear();
  for (Owned at(reinterpret_cast<PyObject*>(PyThreadState_GetFrame(thread))); at; skip_innermost = false) {
    auto* frame = reinterpret_cast<PyFrameObject*>(at.get());
    if (const NameId name = name_of_frame(frame); name != kHidden && !skip_innermost) state.stack.push_back(name);
    at.reset(reinterpret_cast<PyObject*>(PyFrame_GetBack(frame)));
  }
}

}  // namespace

PathId extend(PathId path, PyThreadState* thread, bool for_scope) {
  if (state.count > kMostInstructions) release();
  struct NoCollection {  // a destructor could let the walked thread run on
    const bool was_on = PyGC_Disable();
    ~NoCollection() { was_on&& PyGC_Enable(); }
  } held_off;
  walk(thread, for_scope);
  state.held.clear();
  for (PathId at = path; at != paths::kRoot; at = paths::node(at).parent)
    if (paths::node(at).kind == FrameKind::kFunction) state.held.push_back(paths::node(at).name);
  // The path may hold frames that have returned since, such as those of a helper that opened a scope.
  auto frame = state.stack.rbegin();
  for (auto held = state.held.rbegin(); held != state.held.rend() && frame != state.stack.rend(); ++held)
    if (*held == *frame) ++frame;
  for (; frame != state.stack.rend(); ++frame) path = paths::child(path, *frame, FrameKind::kFunction);
  return path;
}

void hide(std::vector<std::string> prefixes) {
  state.hidden = std::move(prefixes);
  release();
}

void release() {
  const auto old = std::exchange(state.names, {});
  state.count = 0;
  for (auto& entry : old) Py_DECREF(entry.key.code);
}

}  // namespace proton::call_paths
