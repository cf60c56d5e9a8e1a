// A copy of one phase's sums at one moment.
#pragma once

#include <optional>

#include "core/phase.h"

namespace proton {

// Copied under the locks and formatted after them, so that launching threads wait only for the copy.
struct Snapshot {
  static std::optional<Snapshot> of(u32 phase);  // call it with no lock held

  // Leaves about this many rows, by counting those of the newest paths under <overflow>. Says whether it had to.
  bool shrink_to(size_t rows);

  std::vector<FlatMap<PathId, HostRow>::Entry> host;
  std::vector<FlatMap<MetricKey, Value>::Entry> metrics;
  std::vector<FlatMap<WorkKey, WorkRow>::Entry> work;
  std::vector<FlatMap<SampleKey, u64>::Entry> samples;
  std::map<u32, u64> busy;
  std::map<u32, Meter> meters;
  std::vector<std::string> errors, notes;
  std::shared_ptr<Trace> trace;
  Losses losses;
  u64 followed = 0, awaited = 0, active_time = 0;
};

}  // namespace proton
