#pragma once

#include <span>
#include <string>

#include "ir/kernel.h"
#include "plan/plan.h"

namespace tw {

// One self-contained file: a kernel for each of the plan's launches, and a host function that runs them.
// The kernels have been through run_passes for Backend::kCuda.
std::string emit_cuda(const Plan& plan, std::span<const ir::Kernel> kernels);

}  // namespace tw
