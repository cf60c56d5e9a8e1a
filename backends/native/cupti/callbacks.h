// What CUPTI tells us on the job's own threads: driver calls, graph resources and NVTX ranges.
#pragma once

#include <utility>
#include <vector>

#include "core/roles.h"
#include "cupti/api.h"

namespace proton::cupti::callbacks {

using Roles = std::vector<std::pair<u32, u32>>;  // callback id and Role

Callback dispatch;
void enable(void* subscriber, const Roles& roles);

// While false, every callback returns at once.
inline std::atomic<bool> listening{false};

}  // namespace proton::cupti::callbacks
