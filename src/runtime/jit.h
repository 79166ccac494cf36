#pragma once

#include <string>

#include "runtime/device.h"

namespace tw {

// Has the driver compile a kernel for the current context. Many threads may do so at once.
Function jit_compile(const std::string& ptx, const std::string& kernel, const Target& target);

}  // namespace tw
