// What CUPTI tells us on the job's own threads: driver calls, graph resources and NVTX ranges.
#pragma once

#include <utility>
#include <vector>

#include "cupti/api.h"

namespace proton::cupti::callbacks {

// What a driver call means to us. Python assigns roles by the calls' names, so new calls need no new ids here.
enum class Role : u8 { kNone, kKernel, kGraph, kFill, kAsyncCopy, kBlockingCopy, kWait, kCaptureBegin, kCaptureEnd };
using Roles = std::vector<std::pair<u32, u32>>;  // callback id and Role

Callback dispatch;
void enable(void* subscriber, const Roles& roles);

// While false, every callback returns at once.
inline std::atomic<bool> listening{false};

}  // namespace proton::cupti::callbacks
