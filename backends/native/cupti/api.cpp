#include "cupti/api.h"

#include <dlfcn.h>

#include <utility>

namespace proton::cupti {
namespace {

template <class... Args>
void find(Result (*&function)(Args...), void* library, const char* name) {
  function = reinterpret_cast<Result (*)(Args...)>(library ? dlsym(library, name) : nullptr);
  if (!function) function = [](Args...) { return kNotSupported; };
}

std::string describe(const std::string& function, Result code) {
  const char* name = nullptr;
  (function.rfind("cupti", 0) == 0 ? api.cuptiGetResultString : api.cuGetErrorName)(code, &name);
  return function + " returned " + (name ? name : "an unknown error") + " (" + std::to_string(code) + ")";
}

}  // namespace

void load(void* cupti, void* driver) {
  static std::pair<void*, void*> loaded;
  if (std::exchange(loaded, {cupti, driver}) == std::pair(cupti, driver)) return;  // a late callback may be using them
#define PROTON_FIND_IN_CUPTI(name, ...) find(api.name, cupti, #name);
#define PROTON_FIND_IN_DRIVER(name, ...) find(api.name, driver, #name);
  PROTON_CUPTI_FUNCTIONS(PROTON_FIND_IN_CUPTI)
  PROTON_DRIVER_FUNCTIONS(PROTON_FIND_IN_DRIVER)
}

Error::Error(const char* function, Result code) : std::runtime_error(describe(function, code)), code(code) {}

}  // namespace proton::cupti
