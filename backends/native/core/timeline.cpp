#include "core/timeline.h"

#include <algorithm>
#include <vector>

#include "core/energy.h"

namespace proton::timeline {
namespace {

// When this many records wait, the older half is settled. One that starts before those is counted as late.
constexpr size_t kMostWaiting = 1 << 18;

struct Interval {
  u64 start, end, resumed;
  WorkRow* row;
};

// Walks intervals in order of their start.
struct Sweep {
  u64 reached = 0, latest_start = 0, gap_from = 0;

  bool is_late(const Interval& work) const { return work.start < latest_start; }

  // Returns the idle time that this work ends. Several phases may record the same work, each in its own interval.
  u64 step(const Interval& work) {
    if (work.start > latest_start) latest_start = work.start, gap_from = reached ? reached : work.start;
    reached = std::max(reached, work.end);
    const u64 from = std::max(gap_from, work.resumed);
    return work.start == latest_start && from < work.start ? work.start - from : 0;
  }
};

struct Device {
  std::vector<Interval> waiting;
  bool sorted = true;
  Sweep sweep;

  void sort() {
    auto earlier = [](const Interval& a, const Interval& b) { return a.start < b.start; };
    if (!sorted) std::stable_sort(waiting.begin(), waiting.end(), earlier);
    sorted = true;
  }
};

auto& devices = *new std::map<u32, Device>;

// Returns whether the work began while the phase had nothing else running.
bool occupy(Busy& busy, const Interval& work) {
  const bool was_idle = work.start >= busy.until;
  if (work.end > busy.until) busy.time += work.end - std::max(work.start, busy.until), busy.until = work.end;
  return was_idle;
}

void settle(Device& device, size_t count) {
  device.sort();
  for (size_t i = 0; i < count; i++) {
    const Interval& work = device.waiting[i];
    const bool late = device.sweep.is_late(work);
    const u64 idle = device.sweep.step(work);
    if (!work.row) continue;
    work.row->busy->phase->losses.late_records += late;
    if (occupy(*work.row->busy, work)) work.row->idle_before += idle;
  }
  device.waiting.erase(device.waiting.begin(), device.waiting.begin() + count);
}

}  // namespace

void add(u32 id, u64 start, u64 end, WorkRow* row, u64 resumed) {
  Device& device = devices[id];
  auto& waiting = device.waiting;
  if (waiting.size() == kMostWaiting) settle(device, kMostWaiting / 2);
  if (waiting.empty())
    waiting.reserve(kMostWaiting);  // pages are touched only as it fills
  else if (start < waiting.back().start)
    device.sorted = false;
  waiting.push_back({start, end, resumed, row});
}

Preview preview(const Phase& phase) {
  Preview result;
  for (auto [id, busy] : phase.busy) {
    Device& device = devices[id];
    device.sort();
    Sweep sweep = device.sweep;
    for (const Interval& work : device.waiting) {
      const bool late = sweep.is_late(work);
      const u64 idle = sweep.step(work);
      if (!work.row || work.row->busy->phase != &phase) continue;
      result.late_records += late;
      if (occupy(busy, work) && idle) result.more_idle[work.row] += idle;
    }
    result.busy[id] = busy.time;
  }
  return result;
}

void forget(const Phase& phase) {
  energy::forget(phase);
  for (auto& [id, busy] : phase.busy)
    if (auto device = devices.find(id); device != devices.end())
      for (Interval& work : device->second.waiting)
        if (work.row && work.row->busy == &busy) work.row = nullptr;
}

void reset() { devices.clear(); }

}  // namespace proton::timeline
