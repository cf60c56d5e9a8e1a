#include "core/dump.h"

#include <array>
#include <tuple>

#include "core/collector.h"
#include "core/json.h"
#include "core/signals.h"
#include "core/snapshot.h"
#include "core/trace.h"

namespace proton {
namespace {

using json::Text;

class Writer {
 public:
  std::string write(const Snapshot& copy, bool final) {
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
      json::row(out_, use(key.site.path), use(key.site.captured_at), symbol(key.name), Text{kinds[u32(key.kind)]},
                key.device, row.count, row.time, row.shortest, row.longest, row.start, row.end, row.idle_before,
                row.bytes, shape(row.shape), row.energy);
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
    list("shapes", shapes_, [&](const Shape& shape, u32 id) {
      std::apply([&](auto... numbers) { json::row(out_, id, numbers...); }, shape);
    });
    list("symbols", symbols_, [&](NameId id, const std::string& name) { json::row(out_, id, Text{name}); });
    list("paths", paths_, [&](PathId id, const paths::Node& node) {
      const char* const kinds[] = {"scope", "function", "op", "label"};
      json::row(out_, id, node.parent, Text{names::text(node.name)}, Text{kinds[u32(node.kind)]});
    });
    write_facts(copy, final);
    return std::move(out_);
  }

 private:
  using Shape = std::array<int64_t, 8>;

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

  u32 shape(const LaunchShape& launch) {
    const auto& [grid, block, registers, shared] = launch;
    const Shape key{grid[0], grid[1], grid[2], block[0], block[1], block[2], registers, shared};
    return shapes_.try_emplace(key, shapes_.size()).first->second;
  }

  // Lines are looked up here, once for each sampled instruction, and not while the job runs.
  void write_samples(const Snapshot& copy) {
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

  void write_facts(const Snapshot& copy, bool final) {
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
                 lost.late_records, R"(,"dropped_samples":)", lost.dropped_samples, R"(,"overflowed_records":)",
                 lost.overflowed_records, R"(,"dropped_trace_events":)", trace.dropped, R"(},"followed":)",
                 copy.followed, R"(,"awaited":)", copy.awaited, R"(,"active_time":)", copy.active_time,
                 R"(,"trace_length":)", trace.length, R"(,"now":)", now(), '}');
  }

  std::string out_;
  std::map<PathId, paths::Node> paths_;  // in order of creation, so parents come first
  std::map<NameId, std::string> symbols_;
  std::map<Shape, u32> shapes_;
};

}  // namespace

std::string dump(u32 phase, bool final) {
  auto copy = Snapshot::of(phase);
  if (!copy) return "";
  if (signals::is_ending() && copy->shrink_to(most_rows_when_ending))
    copy->notes.push_back("the signal left no time to write so large a tree, so its newest paths are under <overflow>");
  return Writer().write(*copy, final);
}

}  // namespace proton
