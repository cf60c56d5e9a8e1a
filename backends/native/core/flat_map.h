// A hash map for hot paths: no erase, entries in insertion order, and references that stay valid.
#pragma once

#include <cstring>
#include <deque>
#include <type_traits>
#include <vector>

#include "core/base.h"

namespace proton {

inline u64 mix(u64 x) {
  x *= 0x9E3779B97F4A7C15;
  return x ^ (x >> 32);
}

template <class Key, class Value>
class FlatMap {
  static_assert(std::has_unique_object_representations_v<Key>, "keys are hashed and compared as bytes");

 public:
  struct Entry {
    Key key;
    Value value;
  };

  Value& operator[](const Key& key) {
    Entry** slot = slot_of(key);
    if (*slot) return (*slot)->value;
    if (2 * entries_.size() >= slots_.size()) {
      slots_.assign(2 * slots_.size(), nullptr);
      for (Entry& entry : entries_) *slot_of(entry.key) = &entry;
      slot = slot_of(key);
    }
    *slot = &entries_.emplace_back(Entry{key, Value()});
    return (*slot)->value;
  }

  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  Entry** slot_of(const Key& key) {
    u64 words[(sizeof key + 7) / 8] = {}, hash = 0;
    std::memcpy(words, &key, sizeof key);
    for (u64 word : words) hash = mix(hash ^ word);
    for (;; hash++) {
      Entry*& slot = slots_[hash & (slots_.size() - 1)];
      if (!slot || !std::memcmp(&slot->key, &key, sizeof key)) return &slot;
    }
  }

  std::deque<Entry> entries_;
  std::vector<Entry*> slots_ = std::vector<Entry*>(16);
};

}  // namespace proton
