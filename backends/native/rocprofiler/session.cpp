#include "rocprofiler/session.h"

#include <chrono>
#include <optional>
#include <thread>
#include <utility>

#include "core/collector.h"
#include "core/timeline.h"
#include "core/workers.h"
#include "rocprofiler/agents.h"
#include "rocprofiler/api.h"
#include "rocprofiler/buffers.h"
#include "rocprofiler/code.h"
#include "rocprofiler/groups.h"
#include "rocprofiler/roctx.h"
#include "rocprofiler/sampling.h"

namespace proton::rocprofiler {
namespace {

constexpr u64 kTrailingNs = 1'000'000'000;  // how long records are waited for once they have stopped coming

class Rocprofiler final : public Collector {
 public:
  void flush() override {
    std::lock_guard alone(flushing);
    if (!listening) return;
    buffers::flush(), sampling::flush();
    std::lock_guard hold(device_lock);
    ledger::expire(), graphs::expire();
  }

  void flush_by_force() override {
    const u64 launched = mark();
    flush();
    ledger::give_up(launched), sampling::give_up();
  }

  std::string synchronize() override {
    threads::current().muted = true;
    const u64 launched = mark();
    flush();
    if (!listening || delivered(launched)) return "";
    const std::string failure = wait_for_devices();
    wait_for_records(launched);
    if (failure.empty()) ledger::give_up(launched);
    return delivered(launched) ? "" : failure;
  }

  u64 mark() override { return ledger::mark(); }
  bool delivered(u64 mark) override { return ledger::delivered(mark); }
  u64 awaited(const Phase& phase) override { return ledger::awaited(phase); }
  bool is_capturing() override { return captures::any_open; }
  std::string describe_device(u32 device) override { return agents::describe(device); }
  SourceLine source_line(const SampleKey& sample) override { return code::source_line(sample); }

  std::optional<Repeating> flusher;
  std::mutex flushing;

 private:
  // Only devices that the job has used, since waiting for another would make HIP set it up.
  static std::string wait_for_devices() {
    std::lock_guard alone(captures::none_may_begin);
    if (captures::any_open) return "a HIP graph was being captured, so the device could not be waited for";
    const auto hip = find_hip();
    if (!hip) return "no HIP runtime is loaded, so the device could not be waited for";
    std::string failure;
    for (u32 ordinal : agents::ordinals_in_use())
      if (int code; (code = hip->set_device(ordinal)) || (code = hip->synchronize()))
        failure = "waiting for device " + std::to_string(ordinal) + " gave HIP error " + std::to_string(code);
    return failure;
  }

  // Another thread adds a record after its work has ended, so it can trail a synchronise.
  void wait_for_records(u64 launched) {
    auto pause = std::chrono::microseconds(50);
    for (u64 due = ledger::due(launched), until = now() + kTrailingNs; due && listening && now() < until;) {
      std::this_thread::sleep_for(pause);
      pause = std::min(2 * pause, std::chrono::microseconds(10'000));
      flush();
      if (const u64 left = ledger::due(launched); left < std::exchange(due, left)) until = now() + kTrailingNs;
    }
  }
}& instance = *new Rocprofiler;

struct Enrolment {
  calls::Table table;
  u64 sample_period = 0;
  std::exception_ptr failure;
}& enrolment = *new Enrolment;

// Neither context is ever stopped: names must be known to a later session, and HIP's callbacks may not restart.
int initialize(void (*)(ClientId), void*) try {
  Id naming, tracing;
  agents::discover();
  PROTON_SDK_CHECK(create_context, &naming);
  PROTON_SDK_CHECK(create_context, &tracing);
  code::subscribe(naming, enrolment.sample_period);
  buffers::subscribe(tracing), calls::subscribe(tracing, enrolment.table), roctx::subscribe(tracing);
  if (enrolment.sample_period) sampling::configure(enrolment.sample_period);
  alive = true;  // a late start replays the code objects that are loaded
  PROTON_SDK_CHECK(start_context, naming);
  PROTON_SDK_CHECK(start_context, tracing);
  return 0;
} catch (const std::exception&) {
  alive = false, enrolment.failure = std::current_exception();
  return -1;
}

// It runs in a C exit handler, after Python has gone and with the SDK's own lock held. Any call from here may hang.
void finalize(void*) { listening = alive = false; }

ConfigureResult* configure(u32, const char*, u32, ClientId* client) {
  static ConfigureResult result{sizeof result, initialize, finalize, nullptr};
  client->name = "proton-py";
  return &result;
}

}  // namespace

void enrol(const calls::Table& table, u64 sample_period) {
  enrolment = {table, sample_period};
  const Status code = api.force_configure(configure);
  if (enrolment.failure) std::rethrow_exception(enrolment.failure);
  if (code || !alive) throw Error("rocprofiler_force_configure", code ? code : kConfigurationLocked);
}

void start() {
  buffers::set_clock();
  collector = &instance;
  listening = alive.load();
  instance.flusher.emplace(1, "proton-flush", [] { instance.flush(); });
}

// Records that come after this have tickets of batches that are gone, so they reach no later session.
void stop() {
  sampling::stop();
  {
    std::lock_guard alone(instance.flushing);
    listening = false;
  }
  if (instance.flusher) instance.flusher->finish();
  instance.flusher.reset();
  threads::forget_ranges(), captures::forget_graphs(), graphs::reset(), groups::reset(), ledger::reset();
  std::lock_guard hold(device_lock);
  timeline::reset();
}

// The SDK's threads are gone, so the child makes no use of it.
void reset_after_fork() {
  if (collector == &instance) collector = nullptr;
  listening = alive = sampling::is_on = captures::any_open = false;
  instance.flusher.reset();
}

}  // namespace proton::rocprofiler
