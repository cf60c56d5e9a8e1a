// Copies of the loaded modules, in which sampled instructions are looked up when a profile is made.
#pragma once

#include <string>

#include "core/collector.h"

namespace proton::cupti::cubins {

// Returns the checksum by which samples name the module.
u64 keep(std::string cubin);

SourceLine source_line(const SampleKey& sample);

}  // namespace proton::cupti::cubins
