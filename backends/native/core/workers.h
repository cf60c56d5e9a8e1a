// Background threads. They block all signals, which stay with the job's own threads.
#pragma once

#include <functional>
#include <memory>

namespace proton {

void spawn(const char* name, std::function<void()> body);

// Work that may never return, such as a call into a hung driver. It runs on its own thread and can be abandoned.
class Task {
 public:
  explicit Task(std::function<void()> body);
  bool wait(double seconds) const;  // true once the work has ended

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// Calls `tick` at intervals until the returned token is dropped. A tick under way then runs to its end.
std::shared_ptr<void> every(double seconds, const char* name, std::function<void()> tick);

}  // namespace proton
