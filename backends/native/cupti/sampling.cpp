#include "cupti/sampling.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>
#include <optional>
#include <regex>
#include <unordered_map>
#include <vector>

#include "core/recent_map.h"
#include "core/threads.h"
#include "cupti/api.h"
#include "cupti/contexts.h"

namespace proton::cupti::sampling {
namespace {

constexpr size_t kPcsPerBuffer = 4096;
constexpr size_t kScratchBytes = 16 << 20;  // the default overflows under PyTorch
constexpr std::string_view kStallPrefix = "smsp__pcsamp_warps_issue_stalled_";

struct Buffer {
  explicit Buffer(size_t reasons) : pcs(kPcsPerBuffer), counts(kPcsPerBuffer * reasons) {
    for (size_t i = 0; i < pcs.size(); i++) pcs[i].size = sizeof(PcData), pcs[i].stallReason = &counts[i * reasons];
    data.size = sizeof data, data.collectNumPcs = pcs.size(), data.pPcData = pcs.data();
  }
  std::vector<PcData> pcs;
  std::vector<ReasonCount> counts;
  SamplingData data{};
};

// CUPTI keeps pointers into this until sampling is disabled.
struct Sampler {
  Context context;
  u32 device = 0;
  bool enabled = false, started = false, broken = false;
  std::vector<u32> indices;
  std::unordered_map<u32, NameId> reasons;  // without the totals and the `_not_issued` subsets
  std::vector<Attribute> attributes;
  std::unique_ptr<Buffer> staging, taken;
};

struct Sampled {
  Launch launch;
  NameId kernel;  // unknown for a graph
};

struct State {
  std::mutex lock;  // held across CUPTI's sampling calls, and before any of the core's locks
  std::optional<std::regex> filter;
  u32 period = 0;
  std::string remedy;
  std::map<Context, Sampler> samplers;
  std::unordered_map<NameId, bool> wanted;
  RecentMap<u32, Sampled> launches{1 << 16};
  std::map<u64, std::shared_ptr<const std::string>> cubins;  // under table_lock
};

State* state = new State;

// The waits that sampling causes are not the job's.
struct Exclusive {
  ~Exclusive() { thread.muted = was_muted; }
  Thread& thread = threads::current();
  const bool was_muted = std::exchange(thread.muted, true);
  std::lock_guard<std::mutex> hold{state->lock};
};

bool is_wanted(NameId kernel) {
  if (!state->filter) return true;
  auto [known, fresh] = state->wanted.try_emplace(kernel);
  if (fresh) known->second = std::regex_search(names::demangled(kernel), *state->filter);
  return known->second;
}

void find_reasons(Sampler& sampler) {
  size_t count = 0;
  ReasonCountParams counting{sizeof counting, nullptr, sampler.context, &count};
  PROTON_CHECK(cuptiPCSamplingGetNumStallReasons, &counting);
  std::vector<char> text(count * kReasonNameSize);
  std::vector<char*> texts;
  for (size_t i = 0; i < count; i++) texts.push_back(&text[i * kReasonNameSize]);
  sampler.indices.resize(count);
  ReasonsParams listing{sizeof listing, nullptr, sampler.context, count, sampler.indices.data(), texts.data()};
  PROTON_CHECK(cuptiPCSamplingGetStallReasons, &listing);
  for (size_t i = 0; i < count; i++)
    if (const std::string_view name = texts[i]; name.rfind(kStallPrefix, 0) == 0 && name.find("_not_issued") == name.npos)
      sampler.reasons[sampler.indices[i]] = names::intern(name.substr(kStallPrefix.size()));
}

void enable(Sampler& sampler) {
  SamplingParams params{sizeof params, nullptr, sampler.context};
  PROTON_CHECK(cuptiGetDeviceId, sampler.context, &sampler.device);
  PROTON_CHECK(cuptiPCSamplingEnable, &params);
  sampler.enabled = true;
  find_reasons(sampler);
  sampler.staging = std::make_unique<Buffer>(sampler.indices.size());
  sampler.taken = std::make_unique<Buffer>(sampler.indices.size());
  auto& attributes = sampler.attributes = {
      {kStallReasons, 0, {sampler.indices.size(), reinterpret_cast<u64>(sampler.indices.data())}},
      {kScratchSize, 0, {kScratchBytes}},
      {kCollectionMode, 0, {kKernelSerialized}},  // the only mode whose samples carry a correlation id
      {kStartStopControl, 0, {1}},
      {kDataBuffer, 0, {reinterpret_cast<u64>(&sampler.staging->data)}}};
  if (state->period) attributes.push_back({kPeriod, 0, {state->period}});
  AttributesParams setting{sizeof setting, nullptr, sampler.context, attributes.size(), attributes.data()};
  PROTON_CHECK(cuptiPCSamplingSetConfigurationAttribute, &setting);
  for (const Attribute& attribute : attributes)
    if (attribute.attributeStatus) throw Error("cuptiPCSamplingSetConfigurationAttribute", attribute.attributeStatus);
}

void add(const Sampler& sampler, const SamplingData& data) {
  FlatMap<const char*, NameId> functions;
  std::lock_guard hold(device_lock);
  std::vector<Phase*> everyone;
  for (auto& [id, phase] : phases::all())
    if (phase->options.pc_sampling) everyone = {phase.get()};  // the sampling session's latest phase
  for (Phase* phase : everyone) phase->losses.dropped_samples += data.droppedSamples;
  std::for_each(data.pPcData, data.pPcData + data.totalNumPcs, [&](const PcData& pc) {
    NameId& function = functions[pc.functionName];
    if (!function) function = names::intern(pc.functionName ? pc.functionName : "<unnamed kernel>");
    const Sampled* known = state->launches.find(pc.correlationId);
    const NameId kernel = known && known->kernel ? known->kernel : function;
    if (!is_wanted(kernel)) return;
    SampleKey key{pc.cubinCrc, pc.pcOffset,  known ? known->launch.path : paths::kUnattributed,
                  kernel,      function,     names::kNone,
                  sampler.device, known && known->launch.graph};
    for (Phase* phase : known ? phases::of(known->launch.audience) : everyone)
      for (size_t i = 0; i < pc.stallReasonCount && phase->options.pc_sampling; i++) {
        const auto reason = sampler.reasons.find(pc.stallReason[i].pcSamplingStallReasonIndex);
        if (reason == sampler.reasons.end() || !pc.stallReason[i].samples) continue;
        key.reason = reason->second;
        phase->samples[key] += pc.stallReason[i].samples;
      }
  });
}

void drain(Sampler& sampler) {
  SamplingData& data = sampler.taken->data;
  do {
    data.totalNumPcs = data.remainingNumPcs = data.droppedSamples = 0;
    GetDataParams params{sizeof params, nullptr, sampler.context, &data};
    PROTON_CHECK(cuptiPCSamplingGetData, &params);
    if (data.totalNumPcs || data.droppedSamples) add(sampler, data);
  } while (data.totalNumPcs || data.remainingNumPcs);
}

void start(Sampler& sampler) {
  if (sampler.started) return;
  PROTON_CHECK(cuCtxSynchronize);  // so that no earlier kernel is sampled
  if (!sampler.enabled) enable(sampler);
  SamplingParams params{sizeof params, nullptr, sampler.context};
  PROTON_CHECK(cuptiPCSamplingStart, &params);
  sampler.started = true;
}

void stop(Sampler& sampler) {
  if (!std::exchange(sampler.started, false)) return;
  SamplingParams params{sizeof params, nullptr, sampler.context};
  PROTON_CHECK(cuptiPCSamplingStop, &params);
  drain(sampler);
}

void disable(Sampler& sampler) {
  SamplingParams params{sizeof params, nullptr, sampler.context};
  if (std::exchange(sampler.started, false)) api.cuptiPCSamplingStop(&params);
  if (std::exchange(sampler.enabled, false)) api.cuptiPCSamplingDisable(&params);
}

// Sampling that fails is given up on that device, and kernel times are still recorded.
void attempt(void (*step)(Sampler&), Sampler& sampler) try {
  if (!sampler.broken) step(sampler);
} catch (const Error& error) {
  sampler.broken = true;
  disable(sampler);
  const std::string advice = error.code == kInsufficientPrivileges ? state->remedy
                             : error.code == kHardwareBusy ? "another tool, such as DCGM or Nsight, holds the counters; pause it"
                             : error.code == kOutOfMemory ? "the sample buffer overflowed; choose a longer sample_period"
                                                          : "`proton-py doctor` checks the set-up";
  const std::string note = "PC sampling is off on device " + std::to_string(sampler.device) +
                           ", and kernel times are still recorded: " + error.what() + "; " + advice;
  say(note);
  std::lock_guard hold(host_lock);
  for (auto& [id, phase] : phases::all())
    if (phase->options.pc_sampling) phase->notes.push_back(note);
}

}  // namespace

void configure(const std::string& kernels, u32 period, const std::string& remedy) {
  Exclusive alone;
  state->filter = kernels.empty() ? std::nullopt : std::optional(std::regex(kernels, std::regex::nosubs));
  state->period = period, state->remedy = remedy;
  state->wanted.clear(), state->launches.clear();
  configured = true;
}

void shut_down() {
  if (!configured.exchange(false)) return;
  Exclusive alone;
  for (auto& [context, sampler] : state->samplers) disable(sampler);
  state->samplers.clear();
}

void before(const CallbackData& call, const Launch& launch) {
  if (!call.context || contexts::is_capturing()) return;
  const NameId kernel = launch.is_kernel && call.symbolName ? names::intern(call.symbolName) : names::kNone;
  Exclusive alone;
  if (!configured) return;
  Sampler& sampler = state->samplers.try_emplace(call.context, Sampler{call.context}).first->second;
  state->launches[call.correlationId] = {launch, kernel};
  if (!alone.was_muted) attempt(phases::is(phases::flags.sampling) && (!kernel || is_wanted(kernel)) ? start : stop, sampler);
}

void after(const CallbackData& call) {
  Exclusive alone;
  if (auto found = state->samplers.find(call.context); found != state->samplers.end() && found->second.started)
    attempt(drain, found->second);
}

void pause() {
  Exclusive alone;
  for (auto& [context, sampler] : state->samplers) attempt(stop, sampler);
}

void context_destroying(Context context) {
  if (!configured) return;
  Exclusive alone;
  if (auto ended = state->samplers.extract(context)) attempt(stop, ended.mapped()), disable(ended.mapped());
}

u64 keep_cubin(std::string cubin) {
  CrcParams params{sizeof params, cubin.size(), cubin.data(), 0};
  if (api.cuptiGetCubinCrc(&params)) return 0;
  auto kept = std::make_shared<const std::string>(std::move(cubin));
  std::lock_guard hold(table_lock);
  state->cubins.emplace(params.cubinCrc, std::move(kept));
  return params.cubinCrc;
}

void module_loaded(const ModuleData& module) {
  if (configured && module.pCubin) keep_cubin({module.pCubin, module.cubinSize});
}

SourceLine source_line(const SampleKey& sample) {
  std::unique_lock hold(table_lock);
  const auto found = state->cubins.find(sample.module);
  if (found == state->cubins.end()) return {};
  const auto cubin = found->second;
  hold.unlock();
  SourceParams params{sizeof params, cubin->data(), names::text(sample.function).c_str(), cubin->size(), 0, sample.offset};
  if (api.cuptiGetSassToSourceCorrelation(&params)) return {};
  const std::unique_ptr<char, void (*)(void*)> file(params.fileName, std::free), folder(params.dirName, std::free);
  if (!file || !params.lineNumber) return {};
  const bool is_whole = !folder || !*folder || *file == '/';
  return {names::text(names::intern(is_whole ? file.get() : folder.get() + ("/" + std::string(file.get())))),
          params.lineNumber};
}

void reset_after_fork() { configured = false, state = new State; }

}  // namespace proton::cupti::sampling
