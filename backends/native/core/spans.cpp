#include "core/spans.h"

#include <algorithm>

#include "core/phases.h"
#include "core/trace.h"

namespace proton::spans {
namespace {

Span& ring = *[] {
  auto* head = new Span;
  return head->previous = head->next = head;
}();
u64 last_serial = 0;

void add(const Phase& phase, const Span& span, u64 at, FlatMap<PathId, HostRow>& rows) {
  const u64 elapsed = at - std::min(at, std::max(span.start, phase.since));
  HostRow& row = rows[span.path];
  row.calls += span.is_call && span.serial >= phase.counted_below;
  row.time += elapsed;
  row.longest = std::max(row.longest, std::min(row.time, span.earlier + elapsed));
  if (!phase.options.on_device && span.inside != paths::kRoot) rows[span.inside].nested += elapsed;
}

void charge(Phase& phase, const Span& span, u64 at) {
  add(phase, span, at, phase.host);
  if (phase.trace) phase.trace->add_span(span, std::max(span.start, phase.since), at);
}

}  // namespace

void open(Span& span, u64 at) {
  span.serial = ++last_serial;
  span.start = at;
  span.previous = ring.previous, span.next = &ring;
  ring.previous = span.previous->next = &span;
}

void drop(Span& span) {
  span.previous->next = span.next, span.next->previous = span.previous;
  span.previous = span.next = nullptr;
}

void close(Span& span, u64 at) {
  drop(span);
  for (Phase* phase : phases::active()) charge(*phase, span, at);
  if (span.start && at > span.start) span.earlier += at - span.start;
}

void charge_open(Phase& phase, u64 at) {
  for (Span* span = ring.next; span != &ring; span = span->next) charge(phase, *span, at);
  phase.counted_below = last_serial + 1;
}

void preview_open(const Phase& phase, u64 at, FlatMap<PathId, HostRow>& rows) {
  for (Span* span = ring.next; span != &ring; span = span->next) add(phase, *span, at, rows);
}

}  // namespace proton::spans
