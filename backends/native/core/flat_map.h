// A hash map for hot paths: no erase, entries in insertion order, and references that stay valid.
#pragma once

#include <cstring>
#include <deque>
#include <type_traits>
#include <vector>

#include "core/base.h"

namespace proton {

constexpr u64 mix(u64 x) {
  x *= 0x9E3779B97F4A7C15;
  return x ^ (x >> 32);
}

template <class Key, class Value>
class FlatMap {
  static_assert(std::has_unique_object_representations_v<Key> && sizeof(Key) % 4 == 0,
                "keys are hashed and compared as bytes");

 public:
  struct Entry {
    Key key;
    Value value;
  };

  Value& operator[](const Key& key) {
    Entry** slot = slot_of(key);
    return *slot ? (*slot)->value : insert(key);
  }

  Value* find(const Key& key) {
    Entry* entry = *slot_of(key);
    return entry ? &entry->value : nullptr;
  }

  size_t size() const { return entries_.size(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

 private:
  [[gnu::noinline]] Value& insert(const Key& key) {
    if (2 * entries_.size() >= slots_.size()) {
      slots_.assign(2 * slots_.size(), nullptr);
      for (Entry& entry : entries_) *slot_of(entry.key) = &entry;
    }
    Entry& entry = entries_.emplace_back(Entry{key, Value()});
    *slot_of(key) = &entry;
    return entry.value;
  }

  // A key has just been stored field by field, and a load that is wider than such a store would wait for it.
  static u32 word(const Key& key, size_t index) {
    u32 value;
    std::memcpy(&value, reinterpret_cast<const char*>(&key) + 4 * index, 4);
    asm("" : "+r"(value));  // keeps the compiler from joining the loads again
    return value;
  }

  Entry** slot_of(const Key& key) {
    constexpr size_t kWords = sizeof key / 4;
    u64 hash = 0;
    for (size_t i = 0; i < kWords; i++) hash += word(key, i) * (mix(mix(i + 1)) | 1);
    for (hash = mix(hash);; hash++) {
      Entry*& slot = slots_[hash & (slots_.size() - 1)];
      u32 differs = 0;
      for (size_t i = 0; slot && i < kWords; i++) differs |= word(slot->key, i) ^ word(key, i);
      if (!differs) return &slot;
    }
  }

  std::deque<Entry> entries_;
  std::vector<Entry*> slots_ = std::vector<Entry*>(16);
};

}  // namespace proton
