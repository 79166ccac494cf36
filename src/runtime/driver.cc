#include "runtime/driver.h"

#include <dlfcn.h>

#include "runtime/device.h"

namespace tw::cu {
namespace {

template <typename Pointer>
void bind(void* library, const char* symbol, Pointer& function) {
  function = reinterpret_cast<Pointer>(dlsym(library, symbol));
  if (!function) throw DeviceError("libcuda.so.1 lacks {}; reinstall the NVIDIA driver", symbol);
}

std::string describe_with(const Driver& api, Result result) {
  const char *name = nullptr, *text = nullptr;
  api.cuGetErrorName(result, &name);
  api.cuGetErrorString(result, &text);
  return name && text ? fmt::format("{} ({})", text, name) : fmt::format("error {}", result);
}

void open_driver(Driver& api) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (!library) throw DeviceError("there is no NVIDIA driver ({}); install one", dlerror());
  // The version comes first, since an old driver lacks some of the symbols.
  bind(library, "cuDriverGetVersion", api.cuDriverGetVersion);
  api.cuDriverGetVersion(&api.version);
  if (api.version < kOldestVersion) {
    throw DeviceError("the NVIDIA driver is for CUDA {}; install one for CUDA {} (release 525) or later",
                      version_text(api.version), version_text(kOldestVersion));
  }
#define TW_BIND(name, suffix, ...) bind(library, #name #suffix, api.name);
  TW_DRIVER_SYMBOLS(TW_BIND)
#undef TW_BIND
  Result result = api.cuInit(0);
  if (result == kSuccess) result = api.cuDeviceGetCount(&api.gpus);
  if (result != kSuccess || api.gpus == 0) {
    throw DeviceError("the NVIDIA driver offers no GPU: {}; check nvidia-smi and CUDA_VISIBLE_DEVICES",
                      describe_with(api, result));
  }
}

}  // namespace

const Driver& find_driver() {
  static const Driver* const kDriver = [] {
    auto* api = new Driver;
    try {
      open_driver(*api);
    } catch (const DeviceError& error) {
      api->failure = error.what();
    }
    return api;
  }();
  return *kDriver;
}

const Driver& driver() {
  const Driver& api = find_driver();
  if (api.gpus == 0) throw DeviceError("{}, or use the simulator (device 'sim')", api.failure);
  return api;
}

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

std::string describe(Result result) { return describe_with(driver(), result); }

void fail(Result result, const char* call) { throw DeviceError("{} failed: {}", call, describe(result)); }

}  // namespace tw::cu
