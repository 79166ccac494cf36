#include "runtime/compile.h"

#include <atomic>
#include <map>
#include <mutex>
#include <set>

#include "emit/cuda.h"
#include "emit/ptx.h"
#include "kernel/build.h"
#include "passes/passes.h"
#include "runtime/parallel.h"

namespace tw {
namespace {

using Passes = std::span<const std::string>;

// A kernel's place in memory. Whoever first finds it empty compiles, and the others wait.
struct KernelEntry {
  std::mutex compiling;
  std::atomic<Function> function = nullptr;
};

KernelEntry& entry_of(const Device& device, const Launch& launch, Passes disabled) {
  static std::mutex mutex;
  static auto& entries = *new std::map<std::pair<const Device*, std::string>, KernelEntry>;
  std::string key = launch.key;
  for (const std::string& pass : disabled) key += " -" + pass;
  const std::lock_guard lock(mutex);
  return entries[{&device, std::move(key)}];
}

ir::Kernel lower(const Plan& plan, const Launch& launch, ir::Backend backend, Passes disabled) {
  return ir::run_passes(build_kernel(plan, launch), backend, disabled);
}

}  // namespace

std::string compile_to_text(const Plan& plan, Emit emit, Passes disabled_passes) {
  const ir::Backend backend = emit == Emit::kPtx ? ir::Backend::kPtx : ir::Backend::kCuda;
  std::vector<ir::Kernel> kernels;
  kernels.reserve(plan.launches.size());
  for (const Launch& launch : plan.launches) kernels.push_back(lower(plan, launch, backend, disabled_passes));
  return emit == Emit::kPtx ? emit_ptx(kernels, plan.target.sm) : emit_cuda(plan, kernels);
}

Function load_kernel(Device& device, const Plan& plan, const Launch& launch, Passes disabled_passes) {
  KernelEntry& entry = entry_of(device, launch, disabled_passes);
  const std::lock_guard lock(entry.compiling);
  if (!entry.function) {
    const ir::Kernel kernel = lower(plan, launch, ir::Backend::kPtx, disabled_passes);
    entry.function = device.load(emit_ptx({&kernel, 1}, plan.target.sm), launch.name);
  }
  return entry.function;
}

int load_kernels(Device& device, std::span<const Plan> plans, Passes disabled_passes) {
  std::set<std::string_view> seen;
  std::vector<std::pair<const Plan*, const Launch*>> missing;
  for (const Plan& plan : plans) {
    for (const Launch& launch : plan.launches) {
      if (seen.insert(launch.key).second && !entry_of(device, launch, disabled_passes).function)
        missing.emplace_back(&plan, &launch);
    }
  }
  parallel_for(std::ssize(missing), [&](int64_t i) {
    load_kernel(device, *missing[i].first, *missing[i].second, disabled_passes);
  });
  return static_cast<int>(missing.size());
}

}  // namespace tw
