#include "core/paths.h"

#include <cxxabi.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <memory>
#include <unordered_map>
#include <vector>

#include "core/flat_map.h"

namespace proton {
namespace {

constexpr u32 kChunk = 1 << 12;

// Open addressing over path ids. Readers may still be in an outgrown index, so none is ever freed.
struct Index {
  explicit Index(size_t size, const Index* outgrown) : slots(size), outgrown(outgrown) {}
  std::vector<std::atomic<PathId>> slots;
  const Index* outgrown;
};

struct NameTable {
  std::deque<std::string> texts{"", "<overflow>", "<unattributed>"};
  std::unordered_map<std::string_view, NameId> ids;
  u32 frames = 0;  // a state's name makes no path until a kernel is launched in it, so names have their own count
}& name_table = *new NameTable;

paths::Node first_chunk[kChunk] = {{}, {paths::kRoot, names::kOverflow}, {paths::kRoot, 2}};
paths::Node* chunks[paths::kMostPaths / kChunk] = {first_chunk};
std::atomic<Index*> index{new Index(1024, nullptr)};
std::atomic<u32> count{3}, limit{1'000'000};
std::atomic<size_t> leaf_count{0};

bool is_full() {
  return count.load(std::memory_order_relaxed) + paths::leaves() >= limit.load(std::memory_order_relaxed);
}

// Finds the slot that holds this path, or the empty one where it belongs.
std::atomic<PathId>& slot_of(Index& in, const paths::Node& wanted, PathId& found) {
  for (u64 hash = mix((u64(wanted.parent) << 32 | wanted.name) + (u64(wanted.kind) << 60));; hash++) {
    auto& slot = in.slots[hash & (in.slots.size() - 1)];
    if (!(found = slot.load(std::memory_order_acquire))) return slot;
    const paths::Node& node = paths::node(found);
    if (node.parent == wanted.parent && node.name == wanted.name && node.kind == wanted.kind) return slot;
  }
}

PathId insert(const paths::Node& node) {
  if (node.parent == paths::kOverflow || node.name == names::kOverflow) return paths::kOverflow;
  if (is_full()) return paths::warn_of_overflow(names::text(node.name)), paths::kOverflow;
  std::lock_guard hold(table_lock);
  PathId id, unused;
  if (slot_of(*index, node, id); id) return id;
  if ((id = count) >= paths::kMostPaths) return paths::kOverflow;
  if (2 * size_t(id) >= index.load()->slots.size()) {
    auto* grown = new Index(4 * size_t(id), index);
    for (PathId old = paths::kUnattributed + 1; old < id; old++) slot_of(*grown, paths::node(old), unused) = old;
    index = grown;
  }
  if (id % kChunk == 0) chunks[id / kChunk] = new paths::Node[kChunk];
  chunks[id / kChunk][id % kChunk] = node;
  count++;
  return slot_of(*index, node, unused) = id;
}

// The length of the well-formed UTF-8 sequence at the start of `text`, or 0.
size_t sequence_length(std::string_view text) {
  const u8 lead = text[0];
  if (lead < 0x80) return 1;
  const size_t length = lead < 0xC2 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : lead < 0xF5 ? 4 : 0;
  if (length > text.size()) return 0;
  for (size_t i = 1; i < length; i++) {
    const u8 low = i > 1 ? 0x80 : lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    const u8 high = i > 1 ? 0xBF : lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    if (u8(text[i]) < low || u8(text[i]) > high) return 0;
  }
  return length;
}

std::string well_formed(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const size_t length = sequence_length(text);
    char escape[8];
    if (length)
      out += text.substr(0, length);
    else
      out.append(escape, std::snprintf(escape, sizeof escape, "\\x%02x", u8(text[0])));
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return out;
}

NameId find_or_add(std::string_view text, bool is_frame) {
  std::string repaired;
  if (std::any_of(text.begin(), text.end(), [](u8 c) { return c >= 0x80; })) text = repaired = well_formed(text);
  std::lock_guard hold(table_lock);
  if (auto found = name_table.ids.find(text); found != name_table.ids.end()) return found->second;
  if (is_frame && (is_full() || name_table.frames >= limit)) return paths::warn_of_overflow(text), names::kOverflow;
  name_table.frames += is_frame;
  const NameId id = name_table.texts.size();
  return name_table.ids[name_table.texts.emplace_back(text)] = id;
}

}  // namespace

NameId names::intern(std::string_view text) { return find_or_add(text, false); }
NameId names::intern_frame(std::string_view text) { return find_or_add(text, true); }

const std::string& names::text(NameId name) {
  std::lock_guard hold(table_lock);
  return name_table.texts[name];
}

std::string names::demangled(NameId name) {
  const std::string& symbol = text(name);
  if (symbol.rfind("_Z", 0) != 0) return symbol;  // the demangler would also take "f" for "float"
  std::unique_ptr<char, void (*)(void*)> plain(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr), free);
  return plain ? well_formed(plain.get()) : symbol;
}

const paths::Node& paths::node(PathId path) { return chunks[path / kChunk][path % kChunk]; }

PathId paths::child(PathId parent, NameId name, FrameKind kind) {
  const Node wanted{parent, name, kind};
  PathId found;
  slot_of(*index.load(std::memory_order_acquire), wanted, found);
  return found ? found : insert(wanted);
}

void paths::set_limit(u32 nodes) { limit = std::min(nodes, kMostPaths); }
void paths::set_leaves(size_t count) { leaf_count.store(count, std::memory_order_relaxed); }
size_t paths::leaves() { return leaf_count.load(std::memory_order_relaxed); }
bool paths::admits_leaf(size_t leaves_so_far) { return leaves_so_far < limit.load(std::memory_order_relaxed); }

void paths::warn_of_overflow(std::string_view culprit) {
  static std::atomic<bool> warned;
  if (warned.exchange(true)) return;
  say("the tree has reached " + std::to_string(limit) + " nodes, the latest path ending in '" +
      std::string(culprit.substr(0, 200)) +
      "'; new ones are counted under <overflow>. Keep changing numbers out of scope names, or raise max_nodes");
}

}  // namespace proton
