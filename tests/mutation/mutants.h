#pragma once

#include <string>
#include <vector>

#include "runtime/dispatch.h"

namespace tw {

// A kernel with one barrier, wait, fence, commit or arrival taken out.
struct Mutant {
  std::string name;  // "matmul: bar.sync #2" lacks that kernel's second bar.sync.
  bool flagged = false;
};

// Simulates each mutant of the schedule's kernels.
// A mutant is flagged if any of the problems shows a hazard. The kernels as they are must give the right
// products.
std::vector<Mutant> simulate_mutants(const std::vector<Problem>& problems, const Choices& choices);

}  // namespace tw
