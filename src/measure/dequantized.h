#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "measure/reference.h"

namespace tw {

// Made-up values for an array of a quantized operand: its codes, its scales or its zeros.
std::vector<double> random_parts(const Problem& problem, int slot, int count, Data data);

// The rows of the left operand and the columns of the right ones, with their scales. It keeps those that it
// has made, up to a limit, since each serves a whole line of the result.
class DequantizedLines {
 public:
  using Line = std::shared_ptr<const std::vector<double>>;
  Line find(const Reference& reference, int slot, int64_t matrix, int64_t line);

 private:
  std::mutex mutex_;
  std::map<std::array<int64_t, 3>, Line> kept_;
};

}  // namespace tw
