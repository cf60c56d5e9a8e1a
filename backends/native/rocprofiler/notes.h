// Says what the recording goes on without, and keeps that in the profiles.
#pragma once

#include <algorithm>
#include <string>

#include "core/phases.h"

namespace proton::rocprofiler {

// For the phases that have this option set. Call it without host_lock.
inline void note(const std::string& text, bool Options::* option) {
  bool is_news = false;
  {
    std::lock_guard hold(host_lock);
    for (auto& [id, phase] : phases::all())
      if (auto& notes = phase->notes; phase->options.*option && !std::count(notes.begin(), notes.end(), text))
        notes.push_back(text), is_news = true;
  }
  if (is_news) say(text);
}

}  // namespace proton::rocprofiler
