#include "rocprofiler/masks.h"

#include <strings.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <sstream>

namespace proton::rocprofiler {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

// An entry is a position in the list, or the start of a UUID. The first one that names nothing ends the mask.
std::vector<u32> filtered(const std::vector<u32>& all, std::string mask, const std::vector<std::string>& uuids) {
  if (mask.empty()) return all;
  mask.erase(std::remove(mask.begin(), mask.end(), ' '), mask.end());
  std::vector<u32> kept;
  std::istringstream entries(mask);
  for (std::string entry; std::getline(entries, entry, ',') && !entry.empty();) {
    auto is_named = [&](u32 gpu) { return !strncasecmp(uuids[gpu].c_str(), entry.c_str(), entry.size()); };
    const size_t position = entry.find_first_not_of("0123456789") == std::string::npos
                                ? std::strtoul(entry.c_str(), nullptr, 10)
                                : std::find_if(all.begin(), all.end(), is_named) - all.begin();
    if (position >= all.size()) break;
    if (!std::count(kept.begin(), kept.end(), all[position])) kept.push_back(all[position]);
  }
  return kept;
}

}  // namespace

Masks Masks::from_environment() {
  Masks masks{variable("ROCR_VISIBLE_DEVICES")};
  for (const char* name : {"HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"})
    if (masks.hip.empty()) masks.hip = variable(name);
  return masks;
}

std::vector<u32> Masks::apply(const std::vector<std::string>& uuids) const {
  std::vector<u32> all(uuids.size());
  std::iota(all.begin(), all.end(), 0);
  return filtered(filtered(all, runtime, uuids), hip, uuids);
}

}  // namespace proton::rocprofiler
