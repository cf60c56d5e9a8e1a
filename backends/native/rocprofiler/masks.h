// Which GPUs the visibility variables leave to HIP, and in what order.
#pragma once

#include <string>
#include <vector>

#include "core/base.h"

namespace proton::rocprofiler {

struct Masks {
  static Masks from_environment();

  // Takes each GPU's "GPU-<hex>" by its physical index, and returns those indices by HIP's ordinal.
  std::vector<u32> apply(const std::vector<std::string>& uuids) const;

  std::string runtime;  // ROCr's, which applies first
  std::string hip;      // the first of HIP's three that is set
};

}  // namespace proton::rocprofiler
