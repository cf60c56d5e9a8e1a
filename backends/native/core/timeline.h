// Busy and idle time of each device. Records come in any order, so the latest ones wait here to be sorted.
// Everything here needs device_lock.
#pragma once

#include <map>
#include <unordered_map>

#include "core/phase.h"

namespace proton::timeline {

// `row` is null for work that nobody records, which still keeps the device from being idle.
// Idle time before `resumed` is not charged.
void add(u32 device, u64 start, u64 end, WorkRow* row, u64 resumed);

// A phase's figures with the waiting records taken in. Nothing is settled, since earlier records may yet come.
struct Preview {
  std::unordered_map<const WorkRow*, u64> more_idle;
  std::map<u32, u64> busy;
  u64 late_records = 0;
};
Preview preview(const Phase& phase);

void forget(const Phase& phase);
void reset();

}  // namespace proton::timeline
