#include "core/dump.h"

#include <optional>
#include <tuple>

#include "core/collector.h"
#include "core/energy.h"
#include "core/graphs.h"
#include "core/json.h"
#include "core/timeline.h"
#include "core/trace.h"

namespace proton {
namespace {

using json::Text;

// Copied under the locks and formatted after them, so that launching threads wait only for the copy.
struct Copy {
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

std::optional<Copy> copy_of(u32 id) {
  Copy copy;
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

class Writer {
 public:
  std::string write(const Copy& copy, bool final) {
    out_ = "{";
    list("host", copy.host, [&](PathId path, const HostRow& row) {
      json::row(out_, use(path), row.calls, row.time, row.longest, row.nested, row.waited);
    });
    list("metrics", copy.metrics, [&](const MetricKey& key, const Value& value) {
      const char* const rules[] = {"inclusive", "exclusive", "property"};
      json::row(out_, use(key.site.path), use(key.site.captured_at), Text{names::text(key.metric)},
                Text{rules[u8(value.rule)]}, value);
    });
    list("work", copy.work, [&](const WorkKey& key, const WorkRow& row) {
      const char* const kinds[] = {"kernel", "memcpy", "memset"};
      const auto& [grid, block, registers, shared] = row.shape;
      json::row(out_, use(key.site.path), use(key.site.captured_at), symbol(key.name), Text{kinds[u32(key.kind)]},
                key.device, row.count, row.time, row.shortest, row.longest, row.start, row.end, row.idle_before,
                row.bytes, grid[0], grid[1], grid[2], block[0], block[1], block[2], registers, shared, row.energy);
    });
    write_samples(copy);
    list("meters", copy.meters, [&](u32 device, const Meter& meter) {
      std::string gauges = "{";
      for (auto& [quantity, gauge] : meter.gauges)
        json::append(gauges, Text{names::text(quantity)}, ":[", gauge.sum / gauge.weight, ',', gauge.peak, "],");
      json::close(gauges, '}');
      json::row(out_, device, meter.time, meter.joules, meter.busy_joules, meter.unshared_records, gauges);
    });
    list("devices", copy.busy,
         [&](u32 device, u64 busy) { json::row(out_, device, busy, collector.load()->describe_device(device)); });
    list("symbols", symbols_, [&](NameId id, const std::string& name) { json::row(out_, id, Text{name}); });
    list("paths", paths_, [&](PathId id, const paths::Node& node) {
      const char* const kinds[] = {"scope", "function", "op", "label"};
      json::row(out_, id, node.parent, Text{names::text(node.name)}, Text{kinds[u32(node.kind)]});
    });
    write_facts(copy, final);
    return std::move(out_);
  }

 private:
  template <class Rows, class Write>
  void list(const char* key, const Rows& rows, Write write_row) {
    json::append(out_, Text{key}, ":[");
    for (auto& [first, second] : rows) write_row(first, second);
    json::close(out_, ']');
    out_ += ',';
  }

  int64_t use(PathId path) {
    if (path == kNotCaptured) return -1;
    for (PathId at = path; at != paths::kRoot && paths_.emplace(at, paths::node(at)).second;) at = paths_[at].parent;
    return path;
  }

  NameId symbol(NameId name) {
    if (!symbols_.count(name)) symbols_[name] = names::demangled(name);
    return name;
  }

  // Lines are looked up here, once for each sampled instruction, and not while the job runs.
  void write_samples(const Copy& copy) {
    std::map<std::tuple<u64, NameId, u64>, SourceLine> lines;
    std::map<std::tuple<PathId, u32, NameId, u32, NameId, std::string_view, u32, NameId>, u64> by_line;
    for (auto& [key, count] : copy.samples) {
      auto [known, fresh] = lines.try_emplace({key.module, key.function, key.offset});
      SourceLine& at = known->second;
      if (fresh) at = collector.load()->source_line(key);
      by_line[{key.path, key.in_graph, key.kernel, key.device, key.function, at.file, at.line, key.reason}] += count;
    }
    list("samples", by_line, [&](const auto& key, u64 count) {
      const auto& [path, in_graph, kernel, device, function, file, line, reason] = key;
      json::row(out_, use(path), in_graph, symbol(kernel), device, symbol(function), Text{file}, line,
                Text{names::text(reason)}, count);
    });
  }

  void write_facts(const Copy& copy, bool final) {
    const Trace::Progress trace = copy.trace ? copy.trace->write(true) : Trace::Progress{};
    if (copy.trace && final) copy.trace->abandon();
    out_ += R"("notes":[)";
    for (const std::string& note : copy.notes) json::append(out_, Text{note}, ',');
    json::close(out_, ']');
    out_ += R"(,"errors":[)";
    for (const std::string& error : copy.errors) json::append(out_, Text{error}, ',');
    if (!trace.error.empty()) json::put(out_, Text{trace.error});
    json::close(out_, ']');
    const Losses& lost = copy.losses;
    json::append(out_, R"(,"losses":{"dropped_records":)", lost.dropped_records, R"(,"untimed_records":)",
                 lost.untimed_records, R"(,"unattributed_records":)", lost.unattributed_records, R"(,"late_records":)",
                 lost.late_records, R"(,"dropped_samples":)", lost.dropped_samples, R"(,"dropped_trace_events":)",
                 trace.dropped, R"(},"followed":)", copy.followed, R"(,"awaited":)", copy.awaited, R"(,"active_time":)",
                 copy.active_time, R"(,"trace_length":)", trace.length, R"(,"now":)", now(), '}');
  }

  std::string out_;
  std::map<PathId, paths::Node> paths_;  // in order of creation, so parents come first
  std::map<NameId, std::string> symbols_;
};

}  // namespace

std::string dump(u32 phase, bool final) {
  const auto copy = copy_of(phase);
  return copy ? Writer().write(*copy, final) : "";
}

}  // namespace proton
