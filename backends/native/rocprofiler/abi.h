// The few types and numbers of rocprofiler-sdk 1.x and HIP that we use, so that building needs no ROCm.
// tests/rocm/test_abi.py holds them against AMD's headers. The copy record and the sampling types are not in those.
#pragma once

#include <cstddef>

#include "core/base.h"

namespace proton::rocprofiler {

using Status = int;
constexpr Status kConfigurationLocked = 16, kNotImplemented = 17, kNotAvailable = 37;

// A context, buffer, agent or thread.
struct Id {
  u64 handle = 0;
};

constexpr int kMemoryCopy = 10, kKernelDispatch = 11;         // kinds of record, and of request for an external id
constexpr int kHipApi = 5, kMarkerApi = 7, kCodeObject = 10;  // kinds of callback
constexpr int kEnter = 1;                                     // also "load"
constexpr int kObjectLoad = 1, kKernelSymbol = 2;
constexpr int kRangePush = 1, kRangePop = 2;
constexpr int kHostToDevice = 2, kDeviceToHost = 3;
constexpr u32 kTracing = 1, kPcSampling = 2;  // categories of record
constexpr u32 kHostTrapSample = 2, kStochasticSample = 3;
constexpr u32 kStochastic = 1, kHostTrap = 2, kCycles = 2, kTime = 3;
constexpr u64 kPowerOfTwo = 1;
constexpr int kLossless = 2, kAgentVersion = 1;
constexpr u32 kGpu = 2, kInMemory = 2;

enum HipAttribute {
  kClockRate = 5,
  kBusWidth = 59,
  kMemoryClockRate = 60,
  kUnits = 63,
  kPciBus = 67,
  kPciDevice,
  kPciDomain
};
enum HipCopyKind { kHipHostToDevice = 1, kHipDeviceToHost, kHipDeviceToDevice };

struct ClientId {
  size_t size;
  const char* name;
  u32 handle;
};

struct ConfigureResult {
  size_t size;
  int (*initialize)(void (*finalize_now)(ClientId), void* data);
  void (*finalize)(void* data);
  void* data;
};

struct RecordHeader {
  u32 category, kind;
  const void* payload;
};

struct RecordStart {
  u64 size;
  int kind, operation;
  u64 internal, external, thread, start, end;
};

struct KernelRecord {
  RecordStart common;
  u64 info_size, agent, queue, kernel, dispatch;
  u32 scratch, lds, workgroup[3];
  u32 grid[3];  // in work-items
};

struct CopyRecord {
  RecordStart common;
  u64 destination, source, bytes;
};

struct CallbackRecord {
  Id context;
  u64 thread, internal, external, ancestor;
  int kind, operation, phase;
  const void* payload;
};

// An argument of four bytes fills the lower half of its word. `result` is where it is only if `size` is ours.
struct HipCall {
  u64 size;
  u64 arguments[11];
  int result, rest_of_result[5];
};

struct MarkerCall {
  u64 size;
  const char* message;
};

struct KernelSymbol {
  u64 size, kernel, object;
  const char* name;
  u32 unused[7], vector_registers, accumulation_registers;
};

struct CodeObject {
  u64 size, object, agent, hsa_agent;
  const char* uri;
  u64 load_base, load_size;
  int64_t load_delta;
  u32 storage;
  const char* memory;
  u64 memory_size;
};

struct Agent {
  u64 size, id;
  u32 type, unused_1[13], units, unused_2[8], location, domain, unused_3[6], clock_mhz, unused_4[26];
  const char *name, *vendor, *product, *model;
  u32 node, logical_node;
  int32_t gpu_index;  // among the GPUs, whatever HIP's masks say
  u32 visibility;
  u64 uuid[2];
};

struct SamplingOption {
  u64 size;
  u32 method, unit;
  u64 least, most, flags;
};

struct HostTrapSample {
  u64 size, hardware, object, offset, lanes, time, dispatch;
};

struct StochasticSample {
  u64 size;
  u8 flags, wave, issued;  // bit 0 of the last
  u64 hardware, object, offset, lanes;
  u32 workgroup[3], waves;
  u64 time, dispatch, internal, external;
  u32 snapshot;  // its lowest four bits say why the wave did not issue
};

static_assert(offsetof(CopyRecord, bytes) == 72 && offsetof(HostTrapSample, dispatch) == 48);
static_assert(offsetof(StochasticSample, dispatch) == 72 && offsetof(StochasticSample, snapshot) == 96);

}  // namespace proton::rocprofiler
