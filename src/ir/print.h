#pragma once

#include <string>

#include "ir/kernel.h"

namespace tw::ir {

// For people to read. Operators bind as in C, but division floors.
std::string to_string(const Expr& expr);
std::string to_string(const Kernel& kernel);

}  // namespace tw::ir
