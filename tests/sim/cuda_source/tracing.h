// CUPTI's callback and activity functions.

CUptiResult cuptiGetVersion(uint32_t* version) { return *version = CUPTI_API_VERSION, CUPTI_SUCCESS; }
CUptiResult cuptiGetLastError() { return CUPTI_SUCCESS; }
CUptiResult cuptiGetTimestamp(uint64_t* ns) { return *ns = now(), CUPTI_SUCCESS; }
CUptiResult cuptiGetContextId(CUcontext c, uint32_t* id) {
  return c ? *id = as_context(c).device + 1, CUPTI_SUCCESS : CUPTI_ERROR_INVALID_CONTEXT;
}
CUptiResult cuptiGetDeviceId(CUcontext c, uint32_t* id) {
  return cuCtxGetDevice_v2((CUdevice*)id, c) ? CUPTI_ERROR_INVALID_DEVICE : CUPTI_SUCCESS;
}
CUptiResult cuptiGetGraphId(CUgraph graph, uint32_t* id) {
  return graph ? *id = ((Graph*)graph)->id, CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}
CUptiResult cuptiGetGraphExecId(CUgraphExec exec, uint32_t* id) { return cuptiGetGraphId((CUgraph)exec, id); }
CUptiResult cuptiGetGraphNodeId(CUgraphNode node, uint64_t* id) {
  return node ? *id = ((Node*)node)->id, CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiGetResultString(CUptiResult result, const char** text) {
  *text = result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED ? "CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED"
          : result == CUPTI_ERROR_INSUFFICIENT_PRIVILEGES          ? "CUPTI_ERROR_INSUFFICIENT_PRIVILEGES"
          : result == CUPTI_SUCCESS                                ? "CUPTI_SUCCESS"
                                                                   : "CUPTI_ERROR_SIMULATED";
  return CUPTI_SUCCESS;
}
CUptiResult cuptiGetErrorMessage(CUptiResult result, const char** text) { return cuptiGetResultString(result, text); }

CUptiResult cuptiSubscribe_v2(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void* userdata,
                              CUpti_SubscriberParams* p) {
  if (!handle || (p && p->structSize < sizeof *p)) return CUPTI_ERROR_INVALID_PARAMETER;
  auto hold = locked();
  if (g.subscriber || getenv("GPUSIM_OTHER_SUBSCRIBER")) {
    if (p && p->oldSubscriberName) snprintf(p->oldSubscriberName, p->oldSubscriberSize, "CUPTI for another profiler");
    return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  }
  g.was_subscribed = true;
  g.subscriber = &g.subscribers.emplace_back(Subscriber{callback, userdata});
  return *handle = (CUpti_SubscriberHandle)g.subscriber.load(), CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
  if (strikes(g.lingering)) thread_local Lingering state;
  auto hold = locked();
  return subscribed(handle) ? forget_subscriber(), CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* h, CUpti_CallbackFunc f, void* data) {
  return cuptiSubscribe_v2(h, f, data, nullptr);
}
CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle h, CUpti_CallbackDomain d, CUpti_CallbackId id) {
  return want(on, h, d, id, id);
}
CUptiResult cuptiEnableDomain(uint32_t on, CUpti_SubscriberHandle h, CUpti_CallbackDomain d) {
  return want(on, h, d, 0, id_count(d) - 1);
}

CUptiResult cuptiEnableAllDomains(uint32_t on, CUpti_SubscriberHandle handle) {
  for (int domain = 1; id_count(CUpti_CallbackDomain(domain)); domain++)
    if (CUptiResult error = cuptiEnableDomain(on, handle, CUpti_CallbackDomain(domain))) return error;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  static const std::map<uint32_t, const char*> driver = {
#include "driver_names.inc"
  };
  if (domain != CUPTI_CB_DOMAIN_DRIVER_API || !driver.count(id)) return CUPTI_ERROR_INVALID_PARAMETER;
  return *name = driver.at(id), CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize() {
  deliver(Flush::Forced);
  set_clock(nullptr);
  auto hold = locked();
  std::ranges::fill(g.kinds, false);
  g.request = nullptr, g.complete = nullptr, g.zeroed = false, g.was_subscribed = false;
  g.correlation = 0;  // ids start again, which they do not for a new subscriber alone
  return forget_subscriber(), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (!kind || uint32_t(kind) >= std::size(g.kinds)) return CUPTI_ERROR_INVALID_KIND;
  auto hold = locked();
  return g.kinds[kind] = true, CUPTI_SUCCESS;
}

// Unfinished records of this kind never get their timestamps.
CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  while (g.stuck) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  if (!kind || uint32_t(kind) >= std::size(g.kinds)) return CUPTI_ERROR_INVALID_KIND;
  auto hold = locked();
  for (Context& context : g.contexts)
    for (InFlight& work : context.inflight)
      if (work.kind == kind) release(work);
  return g.kinds[kind] = false, CUPTI_SUCCESS;
}

CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute attribute, size_t* size, void* value) {
  if (!size || !value) return CUPTI_ERROR_INVALID_PARAMETER;
  auto hold = locked();
  if (attribute == CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER) g.zeroed = *(uint8_t*)value;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushPeriod(uint32_t) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityEnableHWTrace(uint8_t) { return CUPTI_ERROR_NOT_SUPPORTED; }
CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc clock) {
  return clock ? set_clock(clock), CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}
CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType) { return CUPTI_SUCCESS; }

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
  if (!request || !complete) return CUPTI_ERROR_INVALID_PARAMETER;
  auto hold = locked();
  return g.request = request, g.complete = complete, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
  return deliver(flags & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED ? Flush::Forced : Flush::Completed);
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) {
  return dropped ? *dropped = g.dropped.exchange(0), CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t valid, CUpti_Activity** record) {
  if (!buffer) return CUPTI_ERROR_INVALID_PARAMETER;
  uint8_t* next = buffer;
  if (*record) {
    auto kind = (*record)->kind;
    next = (uint8_t*)*record + (kind == CUPTI_ACTIVITY_KIND_MEMCPY   ? sizeof(CUpti_ActivityMemcpy6)
                                : kind == CUPTI_ACTIVITY_KIND_MEMSET ? sizeof(CUpti_ActivityMemset4)
                                                                     : sizeof(CUpti_ActivityKernel10));
  }
  if (next >= buffer + valid) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  return *record = (CUpti_Activity*)next, CUPTI_SUCCESS;
}
