// The driver's functions that profilers call.

CUresult cuInit(unsigned) { return g.initialized = true, driver_status(); }
CUresult cuDriverGetVersion(int* version) { return *version = CUDA_VERSION, CUDA_SUCCESS; }
CUresult cuGetErrorName(CUresult, const char** text) { return *text = "CUDA_ERROR_SIMULATED", CUDA_SUCCESS; }
CUresult cuGetErrorString(CUresult, const char** text) { return *text = "simulated error", CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int* count) { return *count = kDevices, driver_status(); }
CUresult cuDeviceGet(CUdevice* device, int index) {
  return *device = index, unsigned(index) < kDevices ? driver_status() : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDeviceGetName(char* name, int size, CUdevice) {
  return snprintf(name, size, "Simulated H100"), CUDA_SUCCESS;
}
CUresult cuDeviceGetPCIBusId(char* id, int size, CUdevice d) {
  return snprintf(id, size, "0000:%02x:00.0", d + 1), CUDA_SUCCESS;
}
#undef cuDeviceGetUuid  // cuda.h renames it, and the driver has both
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice d) { return std::memset(uuid, d + 1, sizeof *uuid), CUDA_SUCCESS; }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice) { return *bytes = 80ull << 30, CUDA_SUCCESS; }

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice) {
  static const std::map<int, int> h100 = {{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
                                          {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 132},
                                          {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1980000},
                                          {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 2619000},
                                          {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 5120},
                                          {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 50 << 20},
                                          {CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32},
                                          {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048}};
  return *value = h100.count(attribute) ? h100.at(attribute) : 0, driver_status();
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice d) {
  if (CUresult error = cuDeviceGet(&d, d)) return error;
  return *context = as_handle(&retain(d)), CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice d, unsigned* flags, int* active) {
  if (CUresult error = cuDeviceGet(&d, d)) return error;
  return *flags = 0, *active = g.contexts[d].created, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) { return CUDA_SUCCESS; }
CUresult cuCtxGetCurrent(CUcontext* context) { return *context = as_handle(current), driver_status(); }
CUresult cuCtxSetCurrent(CUcontext context) { return current = (Context*)context, CUDA_SUCCESS; }
CUresult cuCtxPushCurrent(CUcontext context) { return pushed.push_back(current), cuCtxSetCurrent(context); }

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (pushed.empty()) return CUDA_ERROR_INVALID_CONTEXT;
  if (context) *context = as_handle(current);
  current = pushed.back();
  return pushed.pop_back(), CUDA_SUCCESS;
}

CUresult cuCtxGetDevice_v2(CUdevice* d, CUcontext c) {
  Context* context = c ? &as_context(c) : current;
  return context ? *d = context->device, CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuCtxGetDevice(CUdevice* d) { return cuCtxGetDevice_v2(d, nullptr); }
CUresult cuCtxSynchronize() { return synchronize(current); }
CUresult cuCtxSynchronize_v2(CUcontext context) { return synchronize(context ? (Context*)context : current); }
CUresult cuStreamSynchronize(CUstream stream) {
  return stream ? driver_status() : synchronize(current);
}  // work runs on stream 0
CUresult cuCtxGetStreamPriorityRange(int* least, int* most) { return *least = 0, *most = -5, CUDA_SUCCESS; }
CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned, int) { return *stream = (CUstream)16, CUDA_SUCCESS; }
CUresult cuStreamDestroy(CUstream) { return CUDA_SUCCESS; }

CUresult cuStreamIsCapturing(CUstream, CUstreamCaptureStatus* status) {
  return *status = capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE, CUDA_SUCCESS;
}

// Device memory is host memory.
CUresult cuMemHostAlloc(void** p, size_t bytes, unsigned) { return *p = calloc(1, bytes), CUDA_SUCCESS; }
CUresult cuMemAllocHost(void** p, size_t bytes) { return cuMemHostAlloc(p, bytes, 0); }
CUresult cuMemAlloc(CUdeviceptr* p, size_t bytes) { return cuMemHostAlloc((void**)p, bytes, 0); }
CUresult cuMemFreeHost(void* p) { return free(p), CUDA_SUCCESS; }
CUresult cuMemFree(CUdeviceptr p) { return free((void*)p), CUDA_SUCCESS; }
CUresult cuMemHostGetDevicePointer(CUdeviceptr* d, void* p, unsigned) { return *d = (CUdeviceptr)p, CUDA_SUCCESS; }
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t n, CUstream) {
  return std::memcpy(to, (void*)from, n), CUDA_SUCCESS;
}
CUresult cuMemsetD32Async(CUdeviceptr p, unsigned value, size_t n, CUstream) {
  cuMemsetD32Async_params params{p, value, n, nullptr};
  submit({CUPTI_DRIVER_TRACE_CBID_cuMemsetD32Async, "cuMemsetD32Async", &params},
         {Kind::Memset, nullptr, 20'000, 4 * n});
  return std::fill_n((unsigned*)p, n, value), CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char* symbol, void** function, int version, cuuint64_t,
                          CUdriverProcAddressQueryResult* status) {
  static void* self = dlopen("libcupti.so.13", RTLD_NOW | RTLD_NOLOAD);
  bool first_form =
      version < 13000 && (!std::strcmp(symbol, "cuCtxSynchronize") || !std::strcmp(symbol, "cuCtxGetDevice"));
  *function = first_form ? nullptr : dlsym(self, (std::string(symbol) + "_v2").c_str());
  if (!*function) *function = dlsym(self, symbol);
  if (status) *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}
