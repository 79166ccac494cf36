#pragma once

#include "runtime/device.h"

// A weight stands for the problems that differ only in m. The process remembers which values each has met.
namespace tw {

// The same weight's problem for another m. Strides that are those of a compact operand follow it.
Problem with_rows(Problem problem, int64_t m);

// Both note the problem's m. This tells whether it is one of the first two that its weight has met,
bool has_an_early_m(const Device& device, const Problem& problem, int sm_limit);

// and this is true once for each weight, when it has met two.
bool has_second_m(const Device& device, const Problem& problem, int sm_limit);

}  // namespace tw
