#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstddef>

#include "cupti/buffers.h"
#include "cupti/cubins.h"
#include "cupti/sampling.h"
#include "cupti/session.h"
#include "python/bindings.h"

namespace nb = nanobind;

namespace proton {
namespace {

using namespace cupti;

#define FIELD(name) fields[#name] = nb::make_tuple(offsetof(Raw, name), sizeof(Raw::name))

template <class Raw>
nb::dict layout_of() {
  nb::dict fields;
  FIELD(kind), FIELD(start), FIELD(end), FIELD(deviceId), FIELD(streamId), FIELD(correlationId);
  FIELD(graphNodeId), FIELD(graphId);
  if constexpr (std::is_same_v<Raw, KernelRecord>) {
    FIELD(name), FIELD(registersPerThread), FIELD(staticSharedMemory), FIELD(dynamicSharedMemory);
    FIELD(gridX), FIELD(gridY), FIELD(gridZ), FIELD(blockX), FIELD(blockY), FIELD(blockZ);
  } else {
    FIELD(bytes);
    if constexpr (!std::is_same_v<Raw, MemsetRecord>) FIELD(copyKind);
  }
  return fields;
}

}  // namespace

void bind_cupti(nb::module_& m) {
  m.def("cupti_load", [](uintptr_t cupti, uintptr_t driver) {
    load(reinterpret_cast<void*>(cupti), reinterpret_cast<void*>(driver));
  });
  m.def(
      "cupti_start",
      [](const callbacks::Roles& roles) -> std::pair<int, std::string> {
        try {
          return start(roles), std::pair(0, "");
        } catch (const Error& error) {
          return {error.code, error.what()};
        }
      },
      without_gil);
  m.def("cupti_stop", [](double seconds) { return stops(seconds, stop); });
  m.def("cupti_start_sampling", sampling::configure, without_gil);
  m.def("cupti_stop_sampling", [](double seconds) { return finishes(seconds, sampling::shut_down); });
  m.def("cupti_read_buffer", [](nb::bytes records) {
    std::vector<u64> aligned(records.size() / 8 + 1);
    std::memcpy(aligned.data(), records.c_str(), records.size());
    buffers::read(reinterpret_cast<u8*>(aligned.data()), records.size());
  });
  m.def("cupti_source_line", [](nb::bytes cubin, const std::string& function, u64 offset) {
    SampleKey sample{cubins::keep({cubin.c_str(), cubin.size()}), offset};
    sample.function = names::intern(function);
    const SourceLine found = cubins::source_line(sample);
    return nb::make_tuple(sample.module, found.file, found.line);
  });
  m.def("cupti_record_layouts", [] {
    nb::dict layouts;
    layouts["kernel"] = layout_of<KernelRecord>(), layouts["memcpy"] = layout_of<MemcpyRecord>();
    layouts["memset"] = layout_of<MemsetRecord>(), layouts["memcpy_pto_p"] = layout_of<PeerCopyRecord>();
    return layouts;
  });
}

}  // namespace proton
