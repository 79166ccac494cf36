#pragma once

#include <span>
#include <string>

#include "ir/kernel.h"

namespace tw::ir {

enum class Backend {
  kPtx,   // Unrolled, with division lowered.
  kCuda,  // Loops and division are left for people to read.
};

// Runs the passes in order, verifying after each. Naming in `disabled` a pass that does not exist, or that
// the backend cannot do without, is a UserError.
Kernel run_passes(Kernel kernel, Backend backend, std::span<const std::string> disabled = {});

// The passes themselves. Each has a sketch atop its file.
Kernel simplify(Kernel kernel);
Kernel remove_unused(Kernel kernel);  // The last step of simplify.
Kernel unroll(Kernel kernel);
Kernel hoist(Kernel kernel);
Kernel hoist_long_values(Kernel kernel);  // Leaves to nvcc what is shorter than its name.
Kernel predicate_accesses(Kernel kernel);
Kernel name_values(Kernel kernel);
Kernel lower_division(Kernel kernel);

// Of an expression that reads no mutable register.
Expr simplify(const Expr& e);

}  // namespace tw::ir
