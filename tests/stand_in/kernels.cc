// Compiling, loading and launching.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <span>

#include "ptx/reader.h"
#include "sim/simulator.h"
#include "sim/tensor_map.h"
#include "stand_in/machine.h"
#include "support/error.h"

namespace tw::stand_in {

using cu::Handle;

extern "C" cu::Result cuDriverGetVersion(int* version);

namespace {

constexpr std::string_view kCubinMark = "// A cubin.\n";  // The PTX follows.

struct Linker {
  char* log;
  size_t log_bytes;
  std::string cubin;
};

struct Library {
  ptx::Module module;
  std::string kernel;
};

struct Function {
  const Gpu* gpu;
  sim::Program program;
  int max_dynamic_shared_bytes = 48 << 10;
};

auto or_fail(cu::Result code, const auto& body) {
  try {
    return body();
  } catch (const UserError& error) {
    std::fprintf(stderr, "stand-in driver: %s\n", error.what());
    throw Failure{code};
  }
}

void require_known_ptx_version(const char* ptx) {
  static const std::map<int, int> kNewestByDriver = {
      {12000, 80}, {12040, 84}, {12060, 85}, {12080, 87}, {13000, 90}};
  int driver = 0, major = 0, minor = 0;
  cuDriverGetVersion(&driver);
  const char* line = std::strstr(ptx, ".version ");
  require(line && std::sscanf(line, ".version %d.%d", &major, &minor) == 2, kInvalidPtx);
  require(major * 10 + minor <= std::prev(kNewestByDriver.upper_bound(driver))->second,
          kUnsupportedPtxVersion);
}

void run(const Function& function, sim::Launch launch) {
  for (const auto& [base, allocation] : machine.allocations) {
    if (allocation.gpu == function.gpu)
      launch.buffers.push_back({"memory", reinterpret_cast<void*>(base), allocation.bytes, true});
  }
  const sim::Result result = or_fail(kInvalidValue, [&] { return function.program.run(launch); });
  for (const sim::Hazard& hazard : result.hazards)
    std::fprintf(stderr, "stand-in driver: %s\n", to_string(hazard).c_str());
  require(result.hazards.empty(), kIllegalAddress);
  ++machine.counts.launches;
  machine.counts.last_launch_gpu = function.gpu->ordinal;
  machine.counts.last_launch_blocks = launch.grid[0];
}

sim::Launch launch_of(const cu::LaunchConfig& config, const Function& function, void** parameters) {
  require(function.gpu == &current_gpu(), kInvalidHandle);
  require(config.grid[0] > 0 && static_cast<int>(config.shared_bytes) <= function.max_dynamic_shared_bytes);
  sim::Launch launch{.dynamic_shared_bytes = config.shared_bytes,
                     .parameters = function.program.pack_parameters(parameters)};
  std::ranges::copy(config.grid, launch.grid.begin());
  std::ranges::copy(config.block, launch.block.begin());
  for (const cu::LaunchAttribute& attribute : std::span(config.attributes, config.attribute_count)) {
    require(function.gpu->target.sm >= 90);
    if (attribute.id == cu::kClusterDimension) launch.cluster = attribute.value[0];
  }
  require(launch.cluster <= 8 && launch.grid[0] % launch.cluster == 0, kInvalidClusterSize);
  return launch;
}

}  // namespace

// clang-format off
TW_ENTRY(cuLinkCreate_v2, (unsigned count, int* options, void** values, Handle* linker), {
  current_gpu();
  require(count == 2 && options[0] == cu::kErrorLog && options[1] == cu::kErrorLogBytes);
  *linker = new Linker{static_cast<char*>(values[0]), reinterpret_cast<size_t>(values[1])};
})
TW_ENTRY(cuLinkAddData_v2, (Handle handle, int kind, const char* ptx, size_t bytes, const char* name, unsigned, int*, void**), {
  Linker& linker = *static_cast<Linker*>(handle);
  require(kind == cu::kInputPtx && ptx[bytes - 1] == '\0');
  require_known_ptx_version(ptx);
  try {
    ptx::read_module(ptx, name);
  } catch (const UserError& error) {
    std::snprintf(linker.log, linker.log_bytes, "%s", error.what());
    throw Failure{kInvalidPtx};
  }
  linker.cubin = std::string(kCubinMark) + ptx;
  ++machine.counts.compiles;
})
TW_ENTRY(cuLinkComplete, (Handle handle, void** cubin, size_t* bytes), {
  Linker& linker = *static_cast<Linker*>(handle);
  *cubin = linker.cubin.data();
  *bytes = linker.cubin.size() + 1;
})
TW_ENTRY(cuLinkDestroy, (Handle linker), { delete static_cast<Linker*>(linker); })

TW_ENTRY(cuLibraryLoadData, (Handle* library, const char* image, int*, void**, unsigned, int*, void**, unsigned), {
  forbid_in_capture();
  require_known_ptx_version(image);
  *library = new Library{or_fail(kInvalidPtx, [&] { return ptx::read_module(image, "image"); })};
  machine.counts.compiles += !std::string_view(image).starts_with(kCubinMark);
})
TW_ENTRY(cuLibraryUnload, (Handle library), { delete static_cast<Library*>(library); })
TW_ENTRY(cuLibraryGetKernel, (Handle* kernel, Handle library, const char* name), { static_cast<Library*>(*kernel = library)->kernel = name; })
TW_ENTRY(cuKernelGetFunction, (Handle* function, Handle kernel), {
  forbid_in_capture();
  const Library& library = *static_cast<Library*>(kernel);
  *function = new Function{&current_gpu(), or_fail(kInvalidPtx, [&] { return sim::Program(library.module, library.kernel); })};
})
TW_ENTRY(cuFuncGetAttribute, (int* value, int which, Handle), { require(which == cu::kStaticSharedBytes); *value = 0; })
TW_ENTRY(cuFuncSetAttribute, (Handle handle, int which, int value), {
  Function& function = *static_cast<Function*>(handle);
  require(which == cu::kMaxDynamicSharedBytes && value <= function.gpu->target.shared_bytes);
  function.max_dynamic_shared_bytes = value;
})

TW_ENTRY(cuTensorMapEncodeTiled, (void* encoded, int type, uint32_t rank, void* base, const uint64_t* extents, const uint64_t* strides,
                                  const uint32_t* box, const uint32_t* steps, int interleave, int swizzle, int promotion, int fill), {
  require(current_gpu().target.sm >= 90 && reinterpret_cast<uintptr_t>(encoded) % 64 == 0);
  require(std::count(steps, steps + rank, 1) == rank && interleave == 0 && swizzle <= 3 && promotion <= 3 && fill == 0);
  sim::TensorMap map{.type = static_cast<sim::TensorType>(type), .rank = rank, .base = base, .swizzle_bytes = swizzle ? 16u << swizzle : 0};
  std::copy_n(extents, rank, map.dims.begin());
  std::copy_n(strides, rank - 1, map.strides.begin());
  std::copy_n(box, rank, map.box.begin());
  *static_cast<sim::EncodedTensorMap*>(encoded) = or_fail(kInvalidValue, [&] { return sim::encode_tensor_map(map); });
})

// A launch takes longer the more shared memory it has: an arbitrary rule, so that a tuner has something to find.
TW_ENTRY(cuLaunchKernelEx, (const cu::LaunchConfig* config, Handle handle, void** parameters, void**), {
  const Function& function = *static_cast<Function*>(handle);
  submit(config->stream, {[&function, launch = launch_of(*config, function, parameters)] { run(function, launch); },
                          0.01 + config->shared_bytes * 1e-7});
})
// clang-format on

}  // namespace tw::stand_in
