#include "passes/passes.h"

#include <algorithm>
#include <string_view>

#include "ir/verify.h"
#include "support/error.h"

namespace tw::ir {
namespace {

struct Pass {
  std::string_view name;
  Kernel (*run)(Kernel);
  bool required = false;
};

// clang-format off
constexpr Pass kPtxPasses[] = {
    {"simplify", simplify},  // While loops are whole, so that what differs between their copies sorts last.
    {"unroll", unroll, true},
    {"simplify", simplify},  // Gathers the constants that unrolling left.
    {"hoist", hoist},
    {"lower-division", lower_division},
};

constexpr Pass kCudaPasses[] = {
    {"simplify", simplify},
    {"hoist", hoist_long_values},
    {"predicate", predicate_accesses},
    {"name-values", name_values},
};
// clang-format on

void check_can_disable(const std::string& name, std::span<const Pass> passes) {
  constexpr const char* kChoices = "the passes that can be disabled are simplify, hoist and lower-division";
  if (std::ranges::find(kPtxPasses, name, &Pass::name) == std::end(kPtxPasses)) {
    throw UserError("there is no pass '{}'; {}", name, kChoices);
  }
  const auto pass = std::ranges::find(passes, name, &Pass::name);
  if (pass != passes.end() && pass->required) throw UserError("PTX needs the pass '{}'; {}", name, kChoices);
}

}  // namespace

Kernel run_passes(Kernel kernel, Backend backend, std::span<const std::string> disabled) {
  const auto passes = backend == Backend::kPtx ? std::span<const Pass>(kPtxPasses) : kCudaPasses;
  for (const std::string& name : disabled) check_can_disable(name, passes);
  verify(kernel);
  for (const Pass& pass : passes) {
    if (std::ranges::find(disabled, pass.name) != disabled.end()) continue;
    kernel = pass.run(std::move(kernel));
    verify(kernel);
  }
  return kernel;
}

}  // namespace tw::ir
