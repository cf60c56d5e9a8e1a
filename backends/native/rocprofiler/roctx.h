// ROCTx ranges, from both libraries: the SDK's own, and the older libroctx64 that PyTorch may use.
#pragma once

#include "rocprofiler/abi.h"

namespace proton::rocprofiler::roctx {

// While registering. Throws Error.
void subscribe(Id context);

// Takes a handle from dlopen.
void listen_to_legacy(void* library);

}  // namespace proton::rocprofiler::roctx
