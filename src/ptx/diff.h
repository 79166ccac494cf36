#pragma once

// What changed between two kernels, in the terms of analysis.h, and so blind to the names of registers and
// labels.

#include <cstdint>
#include <string>
#include <vector>

#include "ptx/analysis.h"

namespace tw::ptx {

struct Change {
  std::string region;  // Empty for the kernel as a whole.
  std::string what;    // "instructions", "registers", or a kind of instruction.
  int64_t before = 0;
  int64_t after = 0;
};

struct Diff {
  std::vector<std::string> findings;  // What the changes mean, as sentences.
  std::vector<Change> changes;

  bool empty() const { return findings.empty() && changes.empty(); }
};

Diff diff(const Analysis& before, const Analysis& after);

// The report, in lines.
std::string to_string(const Diff& diff);

}  // namespace tw::ptx
