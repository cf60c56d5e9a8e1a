// Hands a phase's sums to Python. It needs no GIL, so that it also serves when the interpreter is stuck.
#pragma once

#include <string>

#include "core/base.h"

namespace proton {

// JSON, as proton_backends/sums.py describes it, or nothing if the phase is gone.
// `final` also ends the phase's trace. Call it with no lock held.
std::string dump(u32 phase, bool final);

// What Python can turn into a file in the seconds that a signal leaves. A larger phase is shrunk to it.
inline std::atomic<size_t> most_rows_when_ending{SIZE_MAX};

}  // namespace proton
