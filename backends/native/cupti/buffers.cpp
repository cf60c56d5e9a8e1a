#include "cupti/buffers.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <vector>

#include "core/records.h"

namespace proton::cupti::buffers {
namespace {

// CUPTI holds a buffer back while any of its records is unfinished, which on a busy device means until it is full.
// So a job that launches slowly gets small buffers, and its snapshots stay fresh.
constexpr size_t kLargest = 1 << 20, kSmallest = 1 << 14;
constexpr u64 kQuick = 100'000'000, kSlow = 1'000'000'000;
constexpr size_t kMostOut = 512, kMostSpare = 8;  // past the first, CUPTI drops records and counts them

struct Pool {
  std::vector<u8*> spare;
  std::map<u8*, u64> out;
  u64 latest = 0, last_request = 0;
  size_t size = kLargest / 8;
}& pool = *new Pool;  // under table_lock

NameId name_of_copy(u8 kind) {
  static const auto& known = *[] {
    auto* ids = new std::vector{names::intern("[memcpy]")};
    for (const char* direction : {"HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"})
      ids->push_back(names::intern(std::string("[memcpy ") + direction + "]"));
    return ids;
  }();
  return known[kind < known.size() ? kind : 0];
}

template <class Raw>
Record common(const Raw& raw, WorkKind kind, NameId name, u64 bytes) {
  return {kind,        name,      raw.deviceId, raw.streamId,    raw.correlationId,
          raw.graphId, raw.start, raw.end,      raw.graphNodeId, bytes};
}

template <class Raw>
Record copy(const u32* at) {
  const auto& raw = *reinterpret_cast<const Raw*>(at);
  return common(raw, WorkKind::kCopy, name_of_copy(raw.copyKind), raw.bytes);
}

}  // namespace

void request(u8** buffer, size_t* size, size_t* most_records) {
  *buffer = nullptr, *size = *most_records = 0;
  guarded([&] {
    const u64 at = now();
    std::lock_guard hold(table_lock);
    if (pool.out.size() >= kMostOut) return;
    if (pool.spare.empty()) pool.spare.push_back(static_cast<u8*>(std::malloc(kLargest)));
    u8* taken = pool.spare.back();
    pool.spare.pop_back();
    if (!taken) return;
    if (at - pool.last_request < kQuick) pool.size = std::min(kLargest, pool.size * 2);
    if (at - pool.last_request > kSlow) pool.size = std::max(kSmallest, pool.size / 2);
    pool.last_request = at;
    pool.out[taken] = ++pool.latest;
    *buffer = taken, *size = pool.size;
  });
}

void read(u8* buffer, size_t used) {
  static const NameId fill = names::intern("[memset]");
  FlatMap<const char*, NameId> kernels;  // CUPTI promises no lifetime for a name, so pointers count for one buffer
  Record batch[256];
  size_t count = 0;
  auto fold_batch = [&] {
    Fold fold;
    std::for_each(batch, batch + count, [&](const Record& record) { fold.add(record); });
    count = 0;
  };
  for (const u32* at = nullptr; used && !api.cuptiActivityGetNextRecord(buffer, used, &at);) {
    if (*at == kConcurrentKernel || *at == kKernel) {
      const auto& raw = *reinterpret_cast<const KernelRecord*>(at);
      NameId& name = kernels[raw.name];
      if (!name) name = names::intern(raw.name ? raw.name : "<unnamed kernel>");
      (batch[count++] = common(raw, WorkKind::kKernel, name, 0)).shape = {
          {raw.gridX, raw.gridY, raw.gridZ},
          {raw.blockX, raw.blockY, raw.blockZ},
          raw.registersPerThread,
          u32(raw.staticSharedMemory + raw.dynamicSharedMemory)};
    } else if (*at == kMemcpy) {
      batch[count++] = copy<MemcpyRecord>(at);
    } else if (*at == kPeerCopy) {
      batch[count++] = copy<PeerCopyRecord>(at);
    } else if (*at == kMemset) {
      const auto& raw = *reinterpret_cast<const MemsetRecord*>(at);
      batch[count++] = common(raw, WorkKind::kFill, fill, raw.bytes);
    }
    if (count == std::size(batch)) fold_batch();
  }
  fold_batch();
}

void count_dropped() {
  if (size_t count = 0; !api.cuptiActivityGetNumDroppedRecords(nullptr, 0, &count) && count) Fold().dropped(count);
}

void complete(Context, u32, u8* buffer, size_t, size_t used) {
  guarded([&] { read(buffer, used), count_dropped(); });
  guarded([&] {
    std::lock_guard hold(table_lock);
    if (!pool.out.erase(buffer)) return;  // another profiler's, from before we took over
    pool.spare.size() < kMostSpare ? pool.spare.push_back(buffer) : std::free(buffer);
  });
}

u64 latest() {
  std::lock_guard hold(table_lock);
  return pool.latest;
}

bool returned(u64 number) {
  std::lock_guard hold(table_lock);
  return std::all_of(pool.out.begin(), pool.out.end(), [&](const auto& entry) { return entry.second > number; });
}

void reset() {
  std::lock_guard hold(table_lock);
  for (u8* buffer : pool.spare) std::free(buffer);
  pool.spare.clear(), pool.out.clear();
}

}  // namespace proton::cupti::buffers
