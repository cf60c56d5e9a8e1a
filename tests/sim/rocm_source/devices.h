// How work runs, and the callbacks, records and samples that it brings.
namespace {

constexpr size_t kQueueDepth = 1024;
constexpr uint64_t kLoadDelta = 0x7f0000000000, kLowestAddress = 0x100;
constexpr uint64_t kLine10 = 0x1000, kLine11 = 0x1010;  // in code_object.s

thread_local int ordinal = 0;
thread_local uint32_t stream = 0;
thread_local uint64_t correlation = 0;

void initialize() {
  std::call_once(g.initialized, [] {
    const char* variable = "GPU_DEVICE_ORDINAL";
    for (const char* earlier : {"CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"})
      if (!setting(earlier).empty()) variable = earlier;
    g.visible = masked(seen_by_rocr(), variable);
    open(setting("ROCSIM_DEVICE_FILE").c_str(), O_RDONLY);
    g.is_initialized = true;
  });
}

int physical() {
  if (!g.is_initialized) initialize();
  return g.visible.at(ordinal);
}

std::vector<Work>*& capturing() { return g.gpus[physical()].capturing[stream]; }

void notify(rocprofiler_callback_tracing_kind_t kind, int operation, rocprofiler_callback_phase_t phase,
            void* payload) {
  const Service& service = g.callbacks[kind];
  rocprofiler_user_data_t data{};
  if (service.is_on() && service.operations[operation])
    service.callback({{}, 1, {correlation}, kind, operation, phase, payload}, &data, nullptr);
}

// One call of the HIP runtime. `body` returns its result.
template <class Arguments, class Body>
void hip_call(int operation, Arguments set_arguments, Body body) {
  rocprofiler_callback_tracing_hip_api_data_t data;
  std::memset(static_cast<void*>(&data), 0xEE, sizeof data);
  data.size = sizeof data;
  set_arguments(data.args);
  physical();
  correlation = ++g.correlation;
  notify(ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API, operation, ROCPROFILER_CALLBACK_PHASE_ENTER, &data);
  data.retval.hipError_t_retval = strikes(g.faults.failing) ? hipErrorInvalidValue : (body(), hipSuccess);
  notify(ROCPROFILER_CALLBACK_TRACING_HIP_RUNTIME_API, operation, ROCPROFILER_CALLBACK_PHASE_EXIT, &data);
}

// Each kernel has a code object of its own, whose name and image are gone once the callbacks return.
uint64_t load(int gpu, const char* name) {
  auto& kernels = g.gpus[gpu].kernels;
  if (const auto found = kernels.find(name); found != kernels.end()) return found->second;
  const uint64_t id = kernels[name] = ++g.objects;
  std::ifstream file(setting("ROCSIM_CODE_OBJECT"), std::ios::binary);
  std::string image{std::istreambuf_iterator<char>(file), {}}, symbol = name + std::string(".kd");
  const std::string uri = setting("ROCSIM_CODE_URI", "memory://1#offset=0x1&size=1");
  rocprofiler_callback_tracing_code_object_load_data_t object{sizeof object, id};
  object.agent_id = {kFirstAgent + gpu}, object.uri = uri.c_str();
  object.load_base = kLoadDelta + kLowestAddress, object.load_delta = kLoadDelta;
  object.storage_type = ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_FILE;
  if (uri.starts_with("memory")) {
    object.storage_type = ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_MEMORY;
    object.memory_base = reinterpret_cast<uint64_t>(image.data()), object.memory_size = image.size();
  }
  rocprofiler_callback_tracing_code_object_kernel_symbol_register_data_t kernel{sizeof kernel, id, id, symbol.c_str()};
  kernel.sgpr_count = 99, kernel.arch_vgpr_count = 24, kernel.accum_vgpr_count = 8;
  for (auto phase : {ROCPROFILER_CALLBACK_PHASE_LOAD, ROCPROFILER_CALLBACK_PHASE_UNLOAD}) {
    notify(ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT, ROCPROFILER_CODE_OBJECT_LOAD, phase, &object);
    notify(ROCPROFILER_CALLBACK_TRACING_CODE_OBJECT, ROCPROFILER_CODE_OBJECT_DEVICE_KERNEL_SYMBOL_REGISTER, phase,
           &kernel);
    std::ranges::fill(image, '?'), std::ranges::fill(symbol, '?');
  }
  return id;
}

void complete(int gpu, const InFlight& done) {
  const Work& work = done.work;
  const bool is_kernel = work.kind == Work::kKernel;
  const auto kind = is_kernel ? ROCPROFILER_BUFFER_TRACING_KERNEL_DISPATCH : ROCPROFILER_BUFFER_TRACING_MEMORY_COPY;
  if (!done.is_traced || strikes(g.faults.lost)) return;
  Buffer& buffer = *g.buffered[kind].buffer;
  if (strikes(g.faults.dropped)) return void(buffer.dropped++);
  Slot slot{ROCPROFILER_BUFFER_CATEGORY_TRACING, kind};
  auto& record = *reinterpret_cast<rocprofiler_buffer_tracing_kernel_dispatch_record_t*>(slot.payload);
  record.size = sizeof record, record.kind = kind, record.correlation_id = {done.internal, {done.external}};
  if (!strikes(g.faults.untimed)) record.start_timestamp = done.start, record.end_timestamp = done.start + work.ns;
  const uint64_t agent = kFirstAgent + gpu;
  if (is_kernel) {
    record.dispatch_info = {72, {agent}, {done.stream}, done.kernel,  done.dispatch,
                            16, 4096,    {256, 2, 1},   {33700, 6, 1}};
  } else {
    const bool to_host = work.direction == ROCPROFILER_MEMORY_COPY_DEVICE_TO_HOST;
    const bool from_host = work.direction == ROCPROFILER_MEMORY_COPY_HOST_TO_DEVICE;
    slot.put(0, uint64_t(96)), slot.put(12, work.direction), slot.put(72, work.bytes);
    slot.put(56, to_host ? kCpuAgent : from_host ? agent : kFirstAgent + work.peer);
    slot.put(64, from_host ? kCpuAgent : agent);
  }
  buffer.add(slot);
}

std::deque<InFlight> take_in_flight(Gpu& gpu) {
  std::lock_guard hold(gpu.lock);
  return std::exchange(gpu.in_flight, {});
}

void complete_all(Gpu& gpu) {
  for (const InFlight& done : take_in_flight(gpu)) complete(&gpu - g.gpus, done);
}

// If they are to be late, another thread adds the records after this has returned.
void synchronize() {
  const int gpu = physical();
  g.syncs++;
  if (g.captures) g.capture_is_broken = true;
  while (g.faults.hung > 0) usleep(10'000);
  const int64_t delay = g.faults.late_ms;
  if (!delay) return complete_all(g.gpus[gpu]);
  std::thread([gpu, delay, all = take_in_flight(g.gpus[gpu])] {
    for (const InFlight& done : all) usleep(1000 * delay), complete(gpu, done);
  }).detach();
}

// In each whole microsecond: 6 that wait for memory on line 10, and on line 11, 1 that lost arbitration and 3 that
// issue.
void sample(const Sampler& sampler, const InFlight& flight) {
  for (uint64_t i = 0; i < flight.work.ns / 1000 * 10; i++) {
    const uint64_t turn = i % 10, offset = (turn < 6 ? kLine10 : kLine11) - kLowestAddress;
    Slot slot{ROCPROFILER_BUFFER_CATEGORY_PC_SAMPLING};
    if (strikes(g.faults.bad_samples)) {
      slot.kind = ROCPROFILER_PC_SAMPLING_RECORD_INVALID_SAMPLE, slot.put(0, uint64_t(8));
    } else if (sampler.method == ROCPROFILER_PC_SAMPLING_METHOD_HOST_TRAP) {
      slot.kind = ROCPROFILER_PC_SAMPLING_RECORD_HOST_TRAP_V0_SAMPLE;
      slot.put(0, uint64_t(88)), slot.put(16, flight.kernel), slot.put(24, offset), slot.put(48, flight.dispatch);
    } else {
      slot.kind = ROCPROFILER_PC_SAMPLING_RECORD_STOCHASTIC_V0_SAMPLE;
      slot.put(0, uint64_t(104)), slot.put(24, flight.kernel), slot.put(32, offset), slot.put(72, flight.dispatch);
      slot.put(10, uint8_t(0xFE | (turn > 6))), slot.put(96, uint32_t(0xFFF0 | (turn < 6 ? 3 : 6)));
    }
    sampler.buffer->add(slot);
  }
}

void run(int physical, const Work& work) {
  Gpu& gpu = g.gpus[physical];
  const bool is_kernel = work.kind == Work::kKernel;
  const auto kind = is_kernel ? ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH
                              : ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY;
  std::lock_guard hold(gpu.lock);
  if (gpu.kernels.empty()) load(physical, "__amd_rocclr_copyBuffer");
  InFlight flight{work, is_kernel ? load(physical, work.name) : 0, is_kernel ? ++g.dispatches : 0, correlation};
  flight.stream = stream, flight.start = std::max(now(), gpu.free_at[stream]);
  gpu.free_at[stream] = flight.start + work.ns;
  flight.is_traced = g.buffered[kind].is_on() && !g.queues_are_unhooked && !strikes(g.faults.silent);
  if (rocprofiler_user_data_t external{}; flight.is_traced && g.requests[kind].is_on())
    if (!g.requests[kind].request(1, {}, kind, 1, correlation, &external, nullptr)) flight.external = external.value;
  if (is_kernel && gpu.sampler.is_on()) sample(gpu.sampler, flight);
  gpu.in_flight.push_back(flight);
  if (gpu.in_flight.size() > kQueueDepth) complete(physical, gpu.in_flight.front()), gpu.in_flight.pop_front();
}

void submit(const Work& work) {
  if (capturing()) return capturing()->push_back(work);
  if (strikes(g.faults.indirect)) return std::thread(run, physical(), work).join();
  run(physical(), work);
}

// Ends all work and delivers its records before the present call returns.
void hurry_if_eager() {
  if (!strikes(g.faults.eager)) return;
  complete_all(g.gpus[physical()]);
  for (Buffer& buffer : g.buffers) buffer.flush();
}

}  // namespace
