// Code objects: their kernels' names, and what it takes to find a sample's source line. Both outlast an unload.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "core/collector.h"
#include "rocprofiler/abi.h"

namespace proton::rocprofiler::code {

// While registering. Throws Error.
void subscribe(Id context, bool keeps_objects);

struct Kernel {
  NameId name = names::kNone;
  u32 registers = 0;
};
Kernel kernel(u64 id);

// Python reads the line tables, for the instructions that have samples.
struct Object {
  std::string uri;                           // of a file
  std::shared_ptr<const std::string> image;  // or a copy, if it was in memory and has a line table
  u64 base = 0;                              // the file's address for offset 0
};

struct Wanted {
  u64 id;
  Object object;
  std::vector<u64> offsets;
};

std::vector<Wanted> lines_wanted();
void set_line(u64 object, u64 offset, SourceLine line);
SourceLine source_line(const SampleKey& sample);

}  // namespace proton::rocprofiler::code
