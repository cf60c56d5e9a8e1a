// Turns NVTX's pushed ranges into scopes.
#pragma once

#include "cupti/abi.h"

namespace proton::cupti::nvtx {

void on_call(u32 id, const NvtxData& call);

}  // namespace proton::cupti::nvtx
