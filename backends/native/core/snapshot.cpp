#include "core/snapshot.h"

#include <algorithm>

#include "core/collector.h"
#include "core/energy.h"
#include "core/graphs.h"
#include "core/spans.h"
#include "core/timeline.h"

namespace proton {
namespace {

PathId newest(PathId path) { return path; }
PathId newest(const Site& site) { return std::max(site.path, site.captured_at == kNotCaptured ? 0 : site.captured_at); }
PathId newest(const MetricKey& key) { return newest(key.site); }
PathId newest(const WorkKey& key) { return newest(key.site); }
PathId newest(const SampleKey& key) { return key.path; }

void to_overflow(PathId& path) { path = paths::kOverflow; }
void to_overflow(MetricKey& key) { key.site = {paths::kOverflow}; }
void to_overflow(WorkKey& key) { key.site = {paths::kOverflow}; }
void to_overflow(SampleKey& key) { key.path = paths::kOverflow, key.in_graph = false; }

void join(u64& sum, u64 samples) { sum += samples; }
void join(Value& sum, const Value& value) { sum.update(value); }

void join(HostRow& sum, const HostRow& row) {
  sum.calls += row.calls, sum.time += row.time, sum.nested += row.nested, sum.waited += row.waited;
  sum.longest = std::max(sum.longest, row.longest);
}

void join(WorkRow& sum, const WorkRow& row) {
  if (row.longest > sum.longest || !sum.count) sum.longest = row.longest, sum.shape = row.shape;
  if (row.start >= sum.start) sum.start = row.start, sum.end = row.end;
  sum.count += row.count, sum.time += row.time, sum.bytes += row.bytes;
  sum.idle_before += row.idle_before, sum.energy += row.energy;
  sum.shortest = std::min(sum.shortest, row.shortest);
}

template <class Entry>
void fold_from(PathId first, std::vector<Entry>& rows) {
  FlatMap<decltype(Entry::key), decltype(Entry::value)> folded;
  const auto old = [&](const Entry& row) { return newest(row.key) < first; };
  const auto kept_end = std::stable_partition(rows.begin(), rows.end(), old);
  for (auto row = kept_end; row != rows.end(); ++row) to_overflow(row->key), join(folded[row->key], row->value);
  rows.erase(kept_end, rows.end());
  rows.insert(rows.end(), folded.begin(), folded.end());
}

}  // namespace

std::optional<Snapshot> Snapshot::of(u32 id) {
  Snapshot copy;
  std::lock_guard device(device_lock);
  const Phase* phase = phases::find(id);
  if (!phase) return std::nullopt;
  if (phase->options.on_device) {
    graphs::settle_metrics();
    timeline::Preview preview = timeline::preview(*phase);
    energy::Preview shares = phase->options.metered ? energy::preview(*phase) : energy::Preview{};
    for (auto& entry : phase->work) {
      WorkRow& row = copy.work.emplace_back(entry).value;
      row.idle_before += preview.more_idle[&entry.value];
      if (phase->options.metered) row.energy += shares.more[&entry.value];
    }
    copy.meters = std::move(shares.meters);
    copy.samples.assign(phase->samples.begin(), phase->samples.end());
    copy.busy = std::move(preview.busy);
    copy.losses = phase->losses, copy.losses.late_records += preview.late_records;
    copy.followed = phase->followed, copy.awaited = collector ? collector.load()->awaited(*phase) : 0;
  }
  FlatMap<PathId, HostRow> open;
  std::lock_guard host(host_lock);
  const u64 at = now();
  if (phase->active) spans::preview_open(*phase, at, open);
  copy.host.assign(phase->host.begin(), phase->host.end());
  copy.host.insert(copy.host.end(), open.begin(), open.end());
  copy.metrics.assign(phase->metrics.begin(), phase->metrics.end());
  copy.errors = phase->errors, copy.notes = phase->notes, copy.trace = phase->trace;
  copy.active_time = phase->active_time + (phase->active ? at - phase->since : 0);
  return copy;
}

// A path is newer than its parent, so what is kept is a tree.
bool Snapshot::shrink_to(size_t rows) {
  if (host.size() + metrics.size() + work.size() + samples.size() <= rows) return false;
  const auto each_table = [&](auto act) { act(host), act(metrics), act(work), act(samples); };
  std::vector<PathId> ages;
  each_table([&](auto& table) {
    for (auto& row : table) ages.push_back(newest(row.key));
  });
  std::nth_element(ages.begin(), ages.begin() + rows, ages.end());
  const PathId first = std::max(ages[rows], paths::kUnattributed) + 1;
  if (*std::max_element(ages.begin() + rows, ages.end()) < first) return false;
  for (auto& row : work) losses.overflowed_records += newest(row.key) >= first ? row.value.count : 0;
  each_table([&](auto& table) { fold_from(first, table); });
  return true;
}

}  // namespace proton
