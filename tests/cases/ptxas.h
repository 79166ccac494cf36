#pragma once

#include <string>
#include <string_view>

#include "cases/case.h"

namespace tw::test {

bool has_ptxas();

// Returns what ptxas prints for the case's kernels, and fails the current test if it refuses them.
std::string assemble(const Case& c, const Target& target, std::string_view options);

}  // namespace tw::test
