#pragma once

#include "kernel/builder.h"
#include "plan/work.h"

// The small kernels that run before and after a product.
namespace tw {

void build_repack(KernelBuilder& b, const Repack& repack);
void build_reduction(KernelBuilder& b, const Reduction& reduction);

}  // namespace tw
