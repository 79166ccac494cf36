#pragma once

#include <span>
#include <string>

#include "ir/kernel.h"

namespace tw {

// One module for `sm` (75, 80, ...), in the lowest PTX version that serves. The kernels have been through
// run_passes for Backend::kPtx.
std::string emit_ptx(std::span<const ir::Kernel> kernels, int sm);

}  // namespace tw
