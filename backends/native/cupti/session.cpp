#include "cupti/session.h"

#include <cstdio>
#include <map>
#include <optional>

#include "core/collector.h"
#include "core/graphs.h"
#include "core/json.h"
#include "core/timeline.h"
#include "core/workers.h"
#include "cupti/buffers.h"
#include "cupti/contexts.h"
#include "cupti/cubins.h"
#include "cupti/sampling.h"

namespace proton::cupti {
namespace {

constexpr u32 kKinds[] = {kConcurrentKernel, kMemcpy, kMemset, kPeerCopy};

std::string query_device(u32 ordinal) {
  int device;
  if (api.cuDeviceGet(&device, ordinal)) return "{}";
  auto get = [&](int attribute) {
    int value = 0;
    return api.cuDeviceGetAttribute(&value, attribute, device), value;
  };
  char name[256] = "";
  u8 bytes[16] = {};
  api.cuDeviceGetName(name, sizeof name - 1, device);
  api.cuDeviceGetUuid(bytes, device);
  std::string uuid = "GPU", out;
  for (int i = 0; i < 16; i++) {
    char digits[4];
    std::snprintf(digits, sizeof digits, i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-%02x" : "%02x", bytes[i]);
    uuid += digits;
  }
  json::append(out, R"({"arch":")", get(kMajor) * 10 + get(kMinor), R"(","bus_width":)", get(kBusWidth),
               R"(,"clock_rate":)", get(kClockRate), R"(,"memory_clock_rate":)", get(kMemoryClockRate),
               R"(,"num_sms":)", get(kMultiprocessors), R"(,"name":)", json::Text{name}, R"(,"uuid":")", uuid, "\"}");
  return out;
}

class Cupti final : public Collector {
 public:
  void flush() override {
    if (!contexts::is_capturing()) flush_with(0);
  }

  void flush_by_force() override { flush_with(kFlushForced); }

  std::string synchronize() override {
    if (!callbacks::listening) return "";
    threads::current().muted = true;
    std::string failure = contexts::synchronize();
    if (failure.empty() && sampling::configured) sampling::pause();
    return failure;
  }

  u64 mark() override { return buffers::latest(); }
  bool delivered(u64 mark) override { return buffers::returned(mark); }
  bool is_capturing() override { return contexts::is_capturing(); }
  SourceLine source_line(const SampleKey& sample) override { return cubins::source_line(sample); }

  std::string describe_device(u32 device) override {
    std::unique_lock hold(table_lock);
    if (auto found = devices_.find(device); found != devices_.end()) return found->second;
    hold.unlock();
    std::string facts = query_device(device);
    hold.lock();
    return devices_[device] = facts;
  }

  void* subscriber = nullptr;
  std::optional<Repeating> flusher;
  std::unique_ptr<std::mutex> flushing = std::make_unique<std::mutex>();  // keeps a late flush from the next owner

 private:
  void flush_with(u32 flags) {
    std::lock_guard alone(*flushing);
    if (!callbacks::listening) return;
    api.cuptiActivityFlushAll(flags);
    buffers::count_dropped();
    std::lock_guard hold(device_lock);
    graphs::expire();
  }

  std::map<u32, std::string> devices_;
}& instance = *new Cupti;

}  // namespace

void start(const callbacks::Roles& roles) {
  if (!instance.subscriber) {
    void* subscriber = nullptr;
    PROTON_CHECK(cuptiSubscribe, &subscriber, callbacks::dispatch, nullptr);
    instance.subscriber = subscriber;
  }
  collector = &instance;
  try {
    // torch.profiler leaves its own clock and its own buffer callbacks behind, so ours are set on every start.
    PROTON_CHECK(cuptiActivityRegisterTimestampCallback, now);
    PROTON_CHECK(cuptiActivityRegisterCallbacks, buffers::request, buffers::complete);
    callbacks::listening = true;
    callbacks::enable(instance.subscriber, roles);
    for (u32 kind : kKinds) PROTON_CHECK(cuptiActivityEnable, kind);
    instance.flusher.emplace(1, "proton-flush", [] { instance.flush(); });
  } catch (const std::exception&) {
    stop();
    throw;
  }
}

// cuptiFinalize is not called here: it needs every other thread to be outside CUDA.
void stop() {
  if (!instance.subscriber) return;
  sampling::shut_down();
  for (u32 kind : kKinds) api.cuptiActivityDisable(kind);
  instance.flush_by_force();  // what was launched since the last flush must not reach the next session
  {
    std::lock_guard alone(*instance.flushing);
    callbacks::listening = false;
  }
  if (instance.flusher) instance.flusher->finish();
  instance.flusher.reset();
  api.cuptiEnableAllDomains(0, instance.subscriber);
  api.cuptiUnsubscribe(std::exchange(instance.subscriber, nullptr));
  threads::forget_ranges(), contexts::reset(), graphs::reset(), launches::reset(), buffers::reset();
  std::lock_guard hold(device_lock);
  timeline::reset();
}

void reset_after_fork() {
  callbacks::listening = false;
  instance.flusher.reset();
  (void)instance.flushing.release();
  instance.flushing = std::make_unique<std::mutex>();
  contexts::reset_after_fork(), sampling::reset_after_fork();
}

}  // namespace proton::cupti
