// Decides where a launch, a scope or a range belongs in the tree.
#pragma once

#include "core/threads.h"

namespace proton {

struct Frame;
struct Stack;

struct Place {
  PathId path;
  bool followed;  // the thread had no scope, and took the starting thread's
};

namespace places {

// These two are for vendors' callbacks, and hold no lock when they take the GIL. They do so only for Python call
// paths, after a task switch, and once to learn who made a thread that opens a range.
Place of_launch(Thread& thread);
Parent of_range(Thread& thread);

// These need the GIL.
Parent of_scope(Stack& stack);
Parent under(const Frame* frame, const void* home);

}  // namespace places
}  // namespace proton
