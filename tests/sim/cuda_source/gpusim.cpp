// A test double for the CUDA driver and CUPTI, compiled against NVIDIA's headers.
// Two devices run "kernels" whose durations the caller chooses, so every profile has one right answer.
#include <cuda.h>
#include <cupti.h>
#include <cupti_pcsampling.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <thread>
#include <utility>
#include <vector>

namespace {
#include "devices.h"

#include "activity.h"
}  // namespace

extern "C" {
#include "driver.h"
#include "sampling.h"
#include "tracing.h"
#include "workload.h"
}
