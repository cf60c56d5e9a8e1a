// CUPTI's PC sampler for one context. Every function may throw `Error`, except `disable`.
#pragma once

#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

#include "core/paths.h"
#include "cupti/abi.h"

namespace proton::cupti {

// CUPTI keeps pointers into it until it is disabled.
class Sampler {
 public:
  // `period` is the log2 of cycles, or 0 for CUPTI's choice. Only serialized samples carry a correlation id.
  Sampler(Context context, u32 period, bool serialized) : context_(context), period_(period), serialized_(serialized) {}
  Sampler(const Sampler&) = delete;

  // These two wait for the context, which must be current, so that no kernel runs across a window's edge.
  void start();
  void stop();

  void drain(const std::function<void(const SamplingData&)>& take);
  void disable();

  bool is_started() const { return started_; }
  u32 device() const { return device_; }

  // None for the totals and for the `_not_issued` subsets, which would count a sample twice.
  NameId reason(u32 index) const;

 private:
  struct Buffer {
    explicit Buffer(size_t reasons);
    std::vector<PcData> pcs;
    std::vector<ReasonCount> counts;
    SamplingData data{};
  };

  void find_reasons();
  void enable();

  Context context_;
  u32 period_, device_ = 0;
  bool serialized_, enabled_ = false, started_ = false;
  std::vector<u32> indices_;
  std::unordered_map<u32, NameId> reasons_;
  std::vector<Attribute> attributes_;
  std::unique_ptr<Buffer> staging_, taken_;
};

}  // namespace proton::cupti
