// What a watched call of a vendor's API does. Python says which call has which role.
#pragma once

#include "core/base.h"

namespace proton {

// Only HIP needs the last four: CUPTI reports what they do through its resource callbacks.
enum class Role : u8 {
  kNone,
  kKernel,
  kGraph,
  kFill,
  kAsyncCopy,
  kBlockingCopy,
  kWait,
  kCaptureBegin,
  kCaptureEnd,
  kStreamJoin,
  kGraphCopy,
  kGraphUpdate,
  kGraphDestroy,
};

}  // namespace proton
