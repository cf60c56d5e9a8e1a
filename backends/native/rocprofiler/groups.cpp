#include "rocprofiler/groups.h"

#include <unordered_map>
#include <utility>

#include "rocprofiler/sampling.h"

namespace proton::rocprofiler::groups {
namespace {

struct Entry {
  std::optional<Group> group;
  std::vector<Arrival> early;
  u32 taken = 0;
};

auto& entries = *new std::unordered_map<u32, Entry>;  // under device_lock
std::atomic<u32> last_id{0};

void add(Fold& fold, const Record& record, u64 dispatch, graphs::Origin origin) {
  if (origin.launch && origin.launch->path == paths::kUnattributed && origin.launch->audience != phases::kNobody)
    origin.launch.reset();
  fold.add(record, origin);
  if (dispatch && phases::is(sampling::is_on)) sampling::dispatched(dispatch, record, origin);
}

void add_member(Fold& fold, const Group& group, const Arrival& arrival) {
  const u32 place = arrival.ticket.path;
  graphs::Origin origin{group.launch, group.captured ? group.captured->nodes.at(place) : kNotCaptured};
  origin.launch->audience = ledger::settle(group.batch);
  Record record = arrival.record;
  record.graph = group.is_replay;
  if (group.name) record.kind = group.kind, record.name = group.name, record.bytes = place ? 0 : group.bytes;
  add(fold, record, arrival.dispatch, origin);
}

}  // namespace

u32 new_id() { return ++last_id; }

void ended(u32 id, Group group) {
  ledger::expect_more(group.batch, group.size - 1);
  Fold fold;
  Entry& entry = entries[id];
  entry.group = std::move(group);
  for (const Arrival& arrival : std::exchange(entry.early, {})) add_member(fold, *entry.group, arrival), entry.taken++;
  if (entry.taken == entry.group->size) entries.erase(id);
}

void take(Fold& fold, const Arrival& arrival) {
  const Ticket& ticket = arrival.ticket;
  if (!ticket.is_ours) return add(fold, arrival.record, arrival.dispatch, {});
  if (!ticket.is_in_group) {
    const Launch launch{ledger::settle(ticket.batch), ticket.path, 0, false, bool(ticket.followed)};
    return add(fold, arrival.record, arrival.dispatch, {launch});
  }
  Entry& entry = entries[ticket.batch];
  if (!entry.group) return entry.early.push_back(arrival);
  add_member(fold, *entry.group, arrival);
  if (++entry.taken == entry.group->size) entries.erase(ticket.batch);
}

void reset() {
  std::lock_guard hold(device_lock);
  entries.clear();
}

}  // namespace proton::rocprofiler::groups
