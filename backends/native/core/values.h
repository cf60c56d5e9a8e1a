// A user's metric value, and how two of them combine.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "core/json.h"
#include "core/paths.h"

namespace proton {

// Integers are summed apart from floats, so they stay exact until a float joins them.
struct Number {
  __int128 whole = 0;
  double real = 0;
  bool has_real = false;

  void add(const Number& other, u64 times) {
    whole += other.whole * times;
    real += other.real * double(int64_t(times));
    has_real |= other.has_real;
  }
};

enum class Rule : u8 { kInclusive, kExclusive, kProperty };

struct Value {
  enum class Shape : u8 { kNumber, kList, kText };

  NameId metric = names::kNone;
  Rule rule = Rule::kInclusive;
  Shape shape = Shape::kNumber;
  Number number;
  std::vector<Number> list;
  std::string text;

  void update(const Value& other, u64 times = 1) {
    if (other.rule == Rule::kProperty) return void(*this = other);
    metric = other.metric, rule = other.rule, shape = other.shape;
    number.add(other.number, times);
    if (list.size() < other.list.size()) list.resize(other.list.size());
    for (size_t i = 0; i < other.list.size(); i++) list[i].add(other.list[i], times);
  }
};

using Values = std::vector<Value>;

inline void put(std::string& out, const Number& n) {
  if (n.has_real || n.whole < INT64_MIN || n.whole > UINT64_MAX) return json::put(out, double(n.whole) + n.real);
  n.whole < 0 ? json::put(out, int64_t(n.whole)) : json::put(out, u64(n.whole));
}

inline void put(std::string& out, const Value& value) {
  if (value.shape == Value::Shape::kText) return json::put(out, json::Text{value.text});
  if (value.shape == Value::Shape::kNumber) return put(out, value.number);
  out += '[';
  for (const Number& item : value.list) json::append(out, item, ',');
  json::close(out, ']');
}

}  // namespace proton
