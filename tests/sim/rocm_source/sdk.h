// The SDK's functions.
namespace {

void check_caller() {
  if (g.pid && g.pid != getpid()) misuse("the SDK was called in a forked child, which lacks its threads");
  if (g.stage == Machine::kFinalizing) misuse("the SDK was called from a tool's finaliser, with its lock held");
}

Context* context_of(rocprofiler_context_id_t id) { return reinterpret_cast<Context*>(id.handle); }
Buffer* buffer_of(rocprofiler_buffer_id_t id) { return reinterpret_cast<Buffer*>(id.handle); }

Status configure(Service& service, rocprofiler_context_id_t context, const int32_t* operations, size_t count) {
  if (g.stage != Machine::kConfiguring) return kLocked;
  if (service.context) return ROCPROFILER_STATUS_ERROR_SERVICE_ALREADY_CONFIGURED;
  service.context = context_of(context);
  if (!operations) service.operations.set();
  for (size_t i = 0; i < count; i++) service.operations.set(operations[i]);
  return kOk;
}

void complete_all(Gpu& gpu);

// After Python has gone. Work that is still in flight brings its records now.
void at_exit() {
  if (g.pid != getpid()) return;
  for (Gpu& gpu : g.gpus) complete_all(gpu);
  for (Buffer& buffer : g.buffers) buffer.flush();
  g.stage = Machine::kFinalizing;
  g.client->finalize(g.client->tool_data);
  g.stage = Machine::kFinalized;
}

struct SamplingOption {
  uint64_t size;
  uint32_t method, unit;
  uint64_t least, most, flags;
};

std::vector<SamplingOption> sampling_options() {
  const SamplingOption trap{40, ROCPROFILER_PC_SAMPLING_METHOD_HOST_TRAP, ROCPROFILER_PC_SAMPLING_UNIT_TIME, 1, ~0ull};
  const SamplingOption stochastic{
      40, ROCPROFILER_PC_SAMPLING_METHOD_STOCHASTIC, ROCPROFILER_PC_SAMPLING_UNIT_CYCLES, 256, 1ull << 31, 1};
  const std::string kind = setting("ROCSIM_SAMPLING");
  if (kind == "none") return {};
  return kind == "host_trap" ? std::vector{trap} : std::vector{trap, stochastic};
}

}  // namespace

extern "C" {

Status rocprofiler_get_version(uint32_t* major, uint32_t* minor, uint32_t* patch) {
  std::sscanf(setting("ROCSIM_VERSION", "1.2.1").c_str(), "%u.%u.%u", major, minor, patch);
  return kOk;
}

Status rocprofiler_get_timestamp(uint64_t* time) { return *time = now(), kOk; }

const char* rocprofiler_get_status_name(Status status) {
  return status == ROCPROFILER_STATUS_ERROR_NOT_AVAILABLE ? "ROCPROFILER_STATUS_ERROR_NOT_AVAILABLE"
                                                          : "ROCPROFILER_STATUS_ERROR";
}

Status rocprofiler_force_configure(rocprofiler_configure_func_t configure) {
  check_caller();
  if (g.stage != Machine::kUntouched || !setting("ROCSIM_OTHER_CLIENT").empty()) return kLocked;
  g.pid = getpid(), g.stage = Machine::kConfiguring;
  g.queues_are_unhooked = g.is_initialized;
  rocprofiler_client_id_t id{sizeof id, nullptr, 1};
  g.client = configure(10201, "1.2.1", 0, &id);
  if (g.client->size != sizeof *g.client) misuse("the configure result has the wrong size");
  auto finalize_now = [](rocprofiler_client_id_t) { misuse("a tool that is finalised can never record again"); };
  if (!g.client->initialize(finalize_now, g.client->tool_data)) std::atexit(at_exit);
  g.stage = Machine::kConfigured;
  return kOk;
}

Status rocprofiler_query_available_agents(rocprofiler_agent_version_t version,
                                          rocprofiler_query_available_agents_cb_t callback, size_t size, void* data) {
  if (version != ROCPROFILER_AGENT_INFO_VERSION_0 || size > sizeof(rocprofiler_agent_v0_t))
    return ROCPROFILER_STATUS_ERROR_INCOMPATIBLE_ABI;
  if (!setting("ROCSIM_NO_AGENTS").empty()) return ROCPROFILER_STATUS_ERROR;
  const std::string form = setting("ROCSIM_AGENT_LIST");  // "filtered" by ROCr's mask, or "renumbered" too
  std::deque<rocprofiler_agent_v0_t> agents{
      {.size = sizeof agents[0], .id = {kCpuAgent}, .type = ROCPROFILER_AGENT_TYPE_CPU}};
  for (int gpu : form.empty() ? std::vector{0, 1, 2, 3} : seen_by_rocr()) {
    auto& agent = agents.emplace_back();
    agent.size = sizeof agent, agent.id = {kFirstAgent + gpu}, agent.type = ROCPROFILER_AGENT_TYPE_GPU;
    agent.cu_count = 304, agent.max_engine_clk_fcompute = 2100, agent.domain = 1;
    agent.location_id = bus_of(gpu) << 8 | (setting("ROCSIM_PARTITIONS").empty() ? 0 : gpu);
    agent.name = "gfx942", agent.product_name = "AMD Instinct MI300X";
    agent.logical_node_type_id = form == "renumbered" ? agents.size() - 2 : gpu;
    const uint64_t uuid = uuid_of(gpu);
    std::memcpy(agent.uuid.bytes, &uuid, sizeof uuid);
  }
  std::vector<const void*> pointers;
  for (auto& agent : agents) pointers.push_back(&agent);
  return callback(version, pointers.data(), pointers.size(), data);
}

Status rocprofiler_create_context(rocprofiler_context_id_t* context) {
  if (g.stage != Machine::kConfiguring) return kLocked;
  return context->handle = reinterpret_cast<uint64_t>(new Context), kOk;
}

Status rocprofiler_start_context(rocprofiler_context_id_t context) {
  return check_caller(), context_of(context)->started.exchange(true) ? ROCPROFILER_STATUS_ERROR : kOk;
}

Status rocprofiler_stop_context(rocprofiler_context_id_t context) {
  return check_caller(), context_of(context)->started = false, kOk;
}

Status rocprofiler_create_buffer(rocprofiler_context_id_t, size_t size, size_t watermark,
                                 rocprofiler_buffer_policy_t policy, rocprofiler_buffer_tracing_cb_t callback, void*,
                                 rocprofiler_buffer_id_t* id) {
  if (g.stage != Machine::kConfiguring) return kLocked;
  if (policy != ROCPROFILER_BUFFER_POLICY_LOSSLESS || watermark > size) misuse("this buffer would lose records");
  Buffer& buffer = g.buffers.emplace_back(callback, watermark / sizeof(Slot));
  std::thread(&Buffer::deliver, &buffer).detach();
  return id->handle = reinterpret_cast<uint64_t>(&buffer), kOk;
}

Status rocprofiler_create_callback_thread(rocprofiler_callback_thread_t*) {
  return g.stage == Machine::kConfiguring ? kOk : kLocked;
}

Status rocprofiler_assign_callback_thread(rocprofiler_buffer_id_t, rocprofiler_callback_thread_t) {
  return g.stage == Machine::kConfiguring ? kOk : kLocked;
}

Status rocprofiler_flush_buffer(rocprofiler_buffer_id_t buffer) {
  check_caller();
  if (g.stage == Machine::kFinalized) misuse("a flush came after finalisation");
  return buffer_of(buffer)->flush(), kOk;
}

Status rocprofiler_configure_buffer_tracing_service(rocprofiler_context_id_t context,
                                                    rocprofiler_buffer_tracing_kind_t kind, const int32_t* operations,
                                                    size_t count, rocprofiler_buffer_id_t buffer) {
  g.buffered[kind].buffer = buffer_of(buffer);
  return configure(g.buffered[kind], context, operations, count);
}

Status rocprofiler_configure_callback_tracing_service(rocprofiler_context_id_t context,
                                                      rocprofiler_callback_tracing_kind_t kind,
                                                      const int32_t* operations, size_t count,
                                                      rocprofiler_callback_tracing_cb_t callback, void*) {
  g.callbacks[kind].callback = callback;
  return configure(g.callbacks[kind], context, operations, count);
}

Status rocprofiler_configure_external_correlation_id_request_service(
    rocprofiler_context_id_t context, const rocprofiler_external_correlation_id_request_kind_t* kinds, size_t count,
    rocprofiler_external_correlation_id_request_cb_t callback, void*) {
  for (size_t i = 0; i < count; i++) {
    g.requests[kinds[i]].request = callback;
    if (const Status status = configure(g.requests[kinds[i]], context, nullptr, 0)) return status;
  }
  return kOk;
}

Status rocprofiler_query_pc_sampling_agent_configurations(rocprofiler_agent_id_t,
                                                          Status (*callback)(const SamplingOption*, size_t, void*),
                                                          void* data) {
  if (setting("ROCPROFILER_PC_SAMPLING_BETA_ENABLED") != "1") return ROCPROFILER_STATUS_ERROR_NOT_IMPLEMENTED;
  const auto options = sampling_options();
  return callback(options.data(), options.size(), data);
}

Status rocprofiler_configure_pc_sampling_service(rocprofiler_context_id_t context, rocprofiler_agent_id_t agent,
                                                 uint32_t method, uint32_t unit, uint64_t interval,
                                                 rocprofiler_buffer_id_t buffer, int) {
  if (setting("ROCSIM_SAMPLING") == "taken") return ROCPROFILER_STATUS_ERROR_NOT_AVAILABLE;
  auto fits = [&](const SamplingOption& option) {
    return option.method == method && option.unit == unit && option.least <= interval && interval <= option.most &&
           (!option.flags || std::has_single_bit(interval));
  };
  if (std::ranges::none_of(sampling_options(), fits)) return ROCPROFILER_STATUS_ERROR_INVALID_ARGUMENT;
  Sampler& sampler = g.gpus[agent.handle - kFirstAgent].sampler;
  sampler.buffer = buffer_of(buffer), sampler.method = method, sampler.interval = interval;
  return configure(sampler, context, nullptr, 0);
}
}
