// Appends JSON text to a string.
#pragma once

#include <charconv>
#include <cmath>
#include <cstdio>
#include <string>
#include <string_view>
#include <type_traits>

namespace proton::json {

struct Text {
  std::string_view utf8;
};

inline void put(std::string& out, std::string_view raw) { out += raw; }
inline void put(std::string& out, char raw) { out += raw; }

template <class Integer, std::enable_if_t<std::is_integral_v<Integer> && (sizeof(Integer) > 1), int> = 0>
inline void put(std::string& out, Integer value) {
  char digits[24];
  out.append(digits, std::to_chars(digits, digits + sizeof digits, value).ptr);
}

inline void put(std::string& out, double value) {
  if (!std::isfinite(value)) return put(out, "null");
  char digits[32];
  out.append(digits, std::to_chars(digits, digits + sizeof digits, value, std::chars_format::scientific).ptr);
}

inline void put(std::string& out, Text text) {
  out += '"';
  for (unsigned char c : text.utf8) {
    char escape[8];
    if (c == '"' || c == '\\') out += '\\';
    if (c >= 0x20)
      out += char(c);
    else
      out.append(escape, std::snprintf(escape, sizeof escape, "\\u%04x", c));
  }
  out += '"';
}

template <class... Parts>
void append(std::string& out, const Parts&... parts) {
  (put(out, parts), ...);
}

// Ends an array or object whose every item was followed by a comma.
inline void close(std::string& out, char bracket) {
  if (out.back() == ',') out.pop_back();
  out += bracket;
}

// One array, followed by a comma.
template <class... Items>
void row(std::string& out, const Items&... items) {
  out += '[';
  (append(out, items, ','), ...);
  close(out, ']');
  out += ',';
}

}  // namespace proton::json
