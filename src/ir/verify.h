#pragma once

#include "ir/kernel.h"

namespace tw::ir {

// Throws std::logic_error, naming the fault, if the kernel breaks a rule that kernel.h states.
void verify(const Kernel& kernel);

}  // namespace tw::ir
