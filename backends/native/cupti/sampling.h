// PC sampling: when windows open and close, and which launch a sample belongs to.
//
// Samples carry a correlation id only if CUPTI runs kernels one at a time, which costs milliseconds for each. Otherwise
// they name their function, so a window stays open for as long as that name tells the launch's call path.
#pragma once

#include <string>

#include "core/launches.h"
#include "cupti/abi.h"

namespace proton::cupti::sampling {

inline std::atomic<bool> configured{false};

// `kernels` is a regular expression, or empty for all. `period` is the log2 of cycles, or 0 for CUPTI's choice.
// `remedy` is what a user without permission is told.
void configure(const std::string& kernels, u32 period, bool serialized, const std::string& remedy);
void shut_down();

// Around each kernel or graph launch. `after` is due if `before` returns true.
bool before(const CallbackData& call, const Launch& launch);
void after(const CallbackData& call);

// Closes all windows and takes their samples. The next wanted launch opens one again.
void pause();

void module_loaded(const ModuleData& module);
void context_destroying(Context context);
void reset_after_fork();

}  // namespace proton::cupti::sampling
