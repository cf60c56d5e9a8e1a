// PC sampling. One window stays open for as long as launches are wanted, samples are joined to their launches by
// correlation id, and source lines are looked up only when a profile is made.
#pragma once

#include <string>

#include "core/collector.h"
#include "core/launches.h"
#include "cupti/abi.h"

namespace proton::cupti::sampling {

inline std::atomic<bool> configured{false};

// `kernels` is a regular expression, or empty for all. `period` is the log2 of cycles, or 0 for CUPTI's choice.
// `remedy` is what a user without permission is told.
void configure(const std::string& kernels, u32 period, const std::string& remedy);
void shut_down();

// Around each kernel or graph launch.
void before(const CallbackData& call, const Launch& launch);
void after(const CallbackData& call);

// Closes all windows and takes their samples. The next wanted launch opens one again.
void pause();

void module_loaded(const ModuleData& module);
void context_destroying(Context context);
SourceLine source_line(const SampleKey& sample);

// Keeps a copy of a module for `source_line`, and returns the checksum by which samples name it.
u64 keep_cubin(std::string cubin);

void reset_after_fork();

}  // namespace proton::cupti::sampling
