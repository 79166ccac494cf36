#pragma once

#include "ir/kernel.h"
#include "plan/plan.h"

namespace tw {

// The kernel of one of the plan's launches, before any pass. Its parameters are the launch's, in order.
ir::Kernel build_kernel(const Plan& plan, const Launch& launch);

}  // namespace tw
