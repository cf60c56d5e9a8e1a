// Contexts, buffers and the machine.
namespace {

using Status = rocprofiler_status_t;
constexpr Status kOk = ROCPROFILER_STATUS_SUCCESS, kLocked = ROCPROFILER_STATUS_ERROR_CONFIGURATION_LOCKED;
constexpr int kGpus = 4, kStreams = 4;
constexpr uint64_t kFirstAgent = 0x5000, kCpuAgent = 0x4000;

[[noreturn]] void misuse(const char* what) { std::fprintf(stderr, "rocsim: %s\n", what), std::abort(); }

std::string setting(const char* name, const char* otherwise = "") { return getenv(name) ? getenv(name) : otherwise; }

// Far from every other clock, so that a forgotten offset shows.
uint64_t now() {
  timespec t;
  clock_gettime(CLOCK_BOOTTIME, &t);
  return t.tv_sec * 1'000'000'000ull + t.tv_nsec + 777'000'000'000'000;
}

struct Slot {
  uint32_t category, kind;
  alignas(8) char payload[sizeof(rocprofiler_buffer_tracing_kernel_dispatch_record_t)];

  // For the records that the headers lack, by their published offsets.
  template <class Value>
  void put(size_t offset, Value value) {
    std::memcpy(payload + offset, &value, sizeof value);
  }
};

thread_local bool in_buffer_callback = false;

struct Buffer {
  rocprofiler_buffer_tracing_cb_t callback;
  size_t watermark;
  std::mutex lock;
  std::condition_variable changed;
  std::vector<Slot> filling, delivering;
  std::atomic<uint64_t> dropped = 0;

  // A full buffer blocks the producer.
  void hand_over(std::unique_lock<std::mutex>& hold) {
    changed.wait(hold, [&] { return delivering.empty(); });
    filling.swap(delivering);
    changed.notify_all();
  }

  void add(const Slot& slot) {
    std::unique_lock hold(lock);
    filling.push_back(slot);
    if (filling.size() >= watermark) hand_over(hold);
  }

  void flush() {
    if (in_buffer_callback) misuse("a flush from a buffer callback waits for itself");
    std::unique_lock hold(lock);
    hand_over(hold);
    changed.wait(hold, [&] { return delivering.empty(); });
  }

  void deliver() {
    in_buffer_callback = true;
    std::vector<rocprofiler_record_header_t> headers;
    std::vector<rocprofiler_record_header_t*> pointers;
    for (std::unique_lock hold(lock);; changed.notify_all()) {
      changed.wait(hold, [&] { return !delivering.empty(); });
      hold.unlock();
      headers.resize(delivering.size()), pointers.resize(delivering.size());
      for (size_t i = 0; Slot& slot : delivering)
        headers[i] = {{{slot.category, slot.kind}}, slot.payload}, pointers[i] = &headers[i], i++;
      callback({}, {}, pointers.data(), pointers.size(), nullptr, dropped);
      hold.lock();
      delivering.clear();
    }
  }
};

struct Context {
  std::atomic<bool> started = false;
};

struct Service {
  Context* context = nullptr;
  std::bitset<1024> operations;
  rocprofiler_callback_tracing_cb_t callback = nullptr;
  rocprofiler_external_correlation_id_request_cb_t request = nullptr;
  Buffer* buffer = nullptr;

  bool is_on() const { return context && context->started; }
};

struct Sampler : Service {
  uint32_t method = 0;
  uint64_t interval = 0;
};

struct Work {
  enum { kKernel, kCopy } kind;
  const char* name;
  uint64_t ns, bytes = 0;
  int direction = 0;  // rocprofiler_memory_copy_operation_t
  int peer = 0;       // a physical GPU
};

struct InFlight {
  Work work;
  uint64_t kernel, dispatch, internal, external, start;
  uint32_t stream;
  bool is_traced;
};

struct Gpu {
  std::mutex lock;  // HIP holds it while the SDK asks for an external id
  std::deque<InFlight> in_flight;
  uint64_t free_at[kStreams] = {};
  std::vector<Work>* capturing[kStreams] = {};
  std::map<std::string, uint64_t, std::less<>> kernels;
  Sampler sampler;
};

struct Machine {
  pid_t pid = 0;
  enum { kUntouched, kConfiguring, kConfigured, kFinalizing, kFinalized } stage = kUntouched;
  rocprofiler_tool_configure_result_t* client = nullptr;
  Service callbacks[32], buffered[32], requests[32];
  std::deque<Buffer> buffers;

  std::once_flag initialized;
  std::atomic<bool> is_initialized = false;
  bool queues_are_unhooked = false;
  std::vector<int> visible;  // physical GPUs by HIP's ordinal
  Gpu gpus[kGpus];
  std::atomic<uint64_t> correlation = 0, dispatches = 0, objects = 0, syncs = 0;
  std::atomic<int> captures = 0;
  std::atomic<bool> capture_is_broken = false;
  int (*legacy_roctx)(uint32_t, uint32_t, void*) = nullptr;

  struct {
    std::atomic<int64_t> untimed, lost, dropped, silent, failing, hung, late_ms, extra_node, eager, indirect,
        bad_samples;
  } faults{};
}& g = *new Machine;

bool strikes(std::atomic<int64_t>& fault) { return fault.load(std::memory_order_relaxed) > 0 && fault-- > 0; }

uint64_t uuid_of(int gpu) { return 0xa0b0c0d0e0f00000 + gpu; }
int bus_of(int gpu) { return setting("ROCSIM_PARTITIONS").empty() ? 0x10 * (gpu + 1) : 0x10; }

std::vector<int> masked(const std::vector<int>& all, const char* variable) {
  if (setting(variable).empty()) return all;
  std::vector<int> kept;
  std::istringstream entries(setting(variable));
  for (std::string entry; std::getline(entries, entry, ',');) {
    const bool is_uuid = entry.starts_with("GPU-");
    const size_t number = is_uuid ? std::stoull(entry.substr(4), nullptr, 16) - uuid_of(0) : std::stoi(entry);
    if (number >= (is_uuid ? kGpus : all.size())) break;
    kept.push_back(is_uuid ? number : all[number]);
  }
  return kept;
}

std::vector<int> seen_by_rocr() { return masked({0, 1, 2, 3}, "ROCR_VISIBLE_DEVICES"); }

}  // namespace
