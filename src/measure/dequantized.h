#pragma once

#include <vector>

#include "measure/reference.h"

namespace tw {

// Made-up values for an array of a quantized operand: its codes, its scales or its zeros.
std::vector<double> random_parts(const Problem& problem, int slot, int count, Data data);

// A row of the left operand or a column of a right one, with its scales.
std::vector<double> dequantized_line(const Reference& reference, int slot, int64_t matrix, int64_t line);

}  // namespace tw
