// What a test calls to launch work and to bring about faults.

void gpusim_set_device(int device) { current = &retain(device); }
void gpusim_set_stream(uint32_t index) { stream = index % kStreams; }
uint64_t gpusim_sync_count() { return g.syncs; }
uint64_t gpusim_window_count() { return g.windows; }
int gpusim_is_initialized() { return g.initialized; }
int gpusim_is_subscribed() { return g.subscriber != nullptr; }
void gpusim_set_correlation(uint32_t id) { g.correlation = id; }

void gpusim_fault(const char* name, int64_t count) {
  const std::map<std::string, std::atomic<int64_t>*> faults = {
      {"untimed", &g.untimed}, {"backwards", &g.backwards}, {"dropped", &g.to_drop},
      {"silent", &g.silent},   {"failing", &g.failing},     {"wrong_graph_ids", &g.wrong_graph_ids},
      {"hung", &g.hung},       {"stuck", &g.stuck},         {"lingering", &g.lingering},
      {"early", &g.early}};
  *faults.at(name) = count;
}

void gpusim_fatal_error(const char* message) {
  CUpti_StateData data{{{CUPTI_ERROR_UNKNOWN, message}}};
  notify(CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR, &data);
}

// What torch.profiler leaves behind: its subscription, and a clock that counts the processor's ticks.
void gpusim_run_torch_profiler() {
  CUpti_SubscriberHandle handle;
  cuptiSubscribe(&handle, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr);
  set_clock([]() -> uint64_t { return 3 * clock(); });
}

// The job's own synchronise, which blocks for at least this long.
void gpusim_wait(uint64_t ns) {
  cuCtxSynchronize_v2_params params{};
  ApiCall call(CUPTI_DRIVER_TRACE_CBID_cuCtxSynchronize_v2, "cuCtxSynchronize_v2", &params);
  std::this_thread::sleep_for(std::chrono::nanoseconds(ns));
  synchronize(current);
}

// As `.item()` does: an asynchronous copy to pageable memory, which blocks.
void gpusim_read_back(uint64_t bytes, uint64_t ns) {
  cuMemcpyDtoHAsync_v2_params params{nullptr, 0, bytes, nullptr};
  ApiCall call(CUPTI_DRIVER_TRACE_CBID_cuMemcpyDtoHAsync_v2, "cuMemcpyDtoHAsync_v2", &params);
  run({Kind::ReadBack, nullptr, ns, bytes}, call.data.correlationId);
  std::this_thread::sleep_for(std::chrono::nanoseconds(ns));
  synchronize(current);
}

// Takes turns at the two entry points that real programs use most.
void gpusim_launch(const char* name, uint64_t ns, uint64_t times) {
  thread_local bool extended = true;
  Work work{Kind::Kernel, load(name), ns, 0};
  CUlaunchConfig config{132, 1, 1, 256, 1, 1, 4096};
  cuLaunchKernelEx_params ex{&config, (CUfunction)work.module};
  cuLaunchKernel_params plain{ex.f, 132, 1, 1, 256, 1, 1, 4096};
  while (times--)
    if ((extended = !extended))
      submit({CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, "cuLaunchKernelEx", &ex, work.module->name}, work);
    else
      submit({CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, "cuLaunchKernel", &plain, work.module->name}, work);
}

void gpusim_memcpy(uint64_t bytes, uint64_t ns) {
  cuMemcpyHtoDAsync_v2_params params{0, nullptr, bytes, nullptr};
  submit({CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2, "cuMemcpyHtoDAsync_v2", &params},
         {Kind::Memcpy, nullptr, ns, bytes});
}

void gpusim_memset(uint64_t bytes, uint64_t ns) {
  cuMemsetD8Async_params params{0, 0, bytes, nullptr};
  submit({CUPTI_DRIVER_TRACE_CBID_cuMemsetD8Async, "cuMemsetD8Async", &params}, {Kind::Memset, nullptr, ns, bytes});
}

void gpusim_capture_begin() {
  cuStreamBeginCapture_v2_params params{};
  ApiCall call(CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2, "cuStreamBeginCapture_v2", &params);
  if (auto hold = locked(); !current->captures++) current->capture_broken = false;
  notify_graph(CUPTI_CBID_RESOURCE_GRAPH_CREATED, capturing = new Graph{++g.graph_ids, {}});
}

// Ends the capture, instantiates the graph and destroys the original, as PyTorch does.
// Returns null if any thread synchronised the context meanwhile.
void* gpusim_capture_end() {
  Graph* graph = capturing;
  bool broken;
  {
    cuStreamEndCapture_params params{nullptr, (CUgraph*)&graph};
    ApiCall call(CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture, "cuStreamEndCapture", &params);
    auto hold = locked();
    capturing = nullptr;
    current->captures--;
    broken = current->capture_broken;
  }
  if (broken) return destroy(graph), nullptr;
  Graph* exec = new Graph{++g.graph_ids, {}};
  {
    cuGraphInstantiateWithFlags_params params{(CUgraphExec*)&exec, (CUgraph)graph, 0};
    ApiCall call(CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithFlags, "cuGraphInstantiateWithFlags", &params);
    notify_graph(CUPTI_CBID_RESOURCE_GRAPH_CREATED, exec);
    for (auto& node : graph->nodes)
      notify_graph(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED, exec, add_node(exec, node->work), graph, node.get());
    // The driver makes a second graph for itself, with nodes that no launch has made.
    notify_graph(CUPTI_CBID_RESOURCE_GRAPH_CREATED, exec->internal = new Graph{++g.graph_ids, {}});
    notify_graph(CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATE_STARTING, graph, nullptr, nullptr, nullptr, exec);
    add_node(exec->internal, {});
    notify_graph(CUPTI_CBID_RESOURCE_GRAPHEXEC_CREATED, graph, nullptr, nullptr, nullptr, exec);
  }
  return destroy(graph), exec;
}

void gpusim_graph_destroy(void* handle) {
  auto* exec = static_cast<Graph*>(handle);
  cuGraphExecDestroy_params params{(CUgraphExec)exec};
  ApiCall call(CUPTI_DRIVER_TRACE_CBID_cuGraphExecDestroy, "cuGraphExecDestroy", &params);
  notify_graph(CUPTI_CBID_RESOURCE_GRAPHEXEC_DESTROY_STARTING, nullptr, nullptr, nullptr, nullptr, exec);
  Graph* internal = exec->internal;
  destroy(exec), destroy(internal);
}

void gpusim_replay(void* handle) {
  auto* exec = static_cast<Graph*>(handle);
  cuGraphLaunch_params params{(CUgraphExec)exec, nullptr};
  ApiCall call(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, "cuGraphLaunch", &params);
  // Before 13.1 Update 1, CUPTI can give a graph's records the id of an earlier call.
  const uint32_t id = call.data.correlationId - (strikes(g.wrong_graph_ids) ? 3 : 0);
  for (auto& node : exec->nodes) run(node->work, id, exec->id, node->id);
}

void gpusim_range_push(const char* message) {
  CUpti_NvtxData data{"nvtxRangePushA", &message, nullptr};
  if (nvtx_attached()) notify(CUPTI_CB_DOMAIN_NVTX, CUPTI_CBID_NVTX_nvtxRangePushA, &data);
}

void gpusim_range_pop() {
  CUpti_NvtxData data{"nvtxRangePop", nullptr, nullptr};
  if (nvtx_attached()) notify(CUPTI_CB_DOMAIN_NVTX, CUPTI_CBID_NVTX_nvtxRangePop, &data);
}

// As the `nvtx` package does: it registers the text, and pushes its handle.
void gpusim_domain_push(const void* domain, const char* message) {
  static std::atomic<uintptr_t> handles{0};
  const void *handle = reinterpret_cast<void*>(++handles), *registering[] = {domain, message};
  nvtxEventAttributes_t attributes{};
  attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED, attributes.message.registered = (nvtxStringHandle_t)handle;
  const void* pushing[] = {domain, &attributes};
  CUpti_NvtxData first{"nvtxDomainRegisterStringA", registering, &handle}, second{"nvtxDomainRangePushEx", pushing};
  if (!nvtx_attached()) return;
  notify(CUPTI_CB_DOMAIN_NVTX, CUPTI_CBID_NVTX_nvtxDomainRegisterStringA, &first);
  notify(CUPTI_CB_DOMAIN_NVTX, CUPTI_CBID_NVTX_nvtxDomainRangePushEx, &second);
}

void gpusim_domain_pop(const void* domain) {
  CUpti_NvtxData data{"nvtxDomainRangePop", &domain, nullptr};
  if (nvtx_attached()) notify(CUPTI_CB_DOMAIN_NVTX, CUPTI_CBID_NVTX_nvtxDomainRangePop, &data);
}

int InitializeInjectionNvtx2(void*) { return 1; }
