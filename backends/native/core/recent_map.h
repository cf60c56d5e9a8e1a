// A map that remembers at least its latest `limit` entries, and at most twice as many.
#pragma once

#include <cstddef>
#include <unordered_map>
#include <utility>

namespace proton {

template <class Key, class Value>
class RecentMap {
 public:
  explicit RecentMap(size_t limit) : limit_(limit) {}

  Value& operator[](const Key& key) {
    if (young_.size() >= limit_) old_ = std::exchange(young_, {});
    old_.erase(key);
    return young_[key];
  }

  Value* find(const Key& key) {
    for (auto* map : {&young_, &old_})
      if (auto found = map->find(key); found != map->end()) return &found->second;
    return nullptr;
  }

  void erase(const Key& key) { young_.erase(key), old_.erase(key); }
  void clear() { young_ = {}, old_ = {}; }

  template <class Visit>
  void for_each(Visit visit) const {
    for (auto* map : {&young_, &old_})
      for (auto& entry : *map) visit(entry.second);
  }

 private:
  size_t limit_;
  std::unordered_map<Key, Value> young_, old_;
};

}  // namespace proton
