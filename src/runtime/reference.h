#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "runtime/footprint.h"

namespace tw {

enum class Data {
  kExact,   // Integers within +-4, whose sums have no rounding error.
  kNormal,  // Normally distributed (i8: over its whole range), which draws the power that real data does.
};

// An operand whose memory repeats a few hundred random values. Their count is a prime that divides none of
// its strides, so a wrong index all but surely finds a wrong value.
struct Pattern {
  Footprint footprint;
  std::vector<double> values;  // The first is at the footprint's lowest address.

  // Where in `values` an element is, and how far one step along an axis moves.
  int phase(int64_t batch, int64_t row, int64_t col) const;
  int step(int axis) const;
};

struct Expected {
  double value = 0;      // Before it is rounded to the output's type.
  double tolerance = 0;  // 0 if the result must be that value, rounded once.
  bool written = true;   // False after the last group.
};

// Makes up operands for a problem, and knows any element of their product in constant time: since the
// operands repeat, a sum depends only on the phases at which its row and its column start.
class Reference {
 public:
  // `group_ends` may be empty, for uneven groups that cover all rows.
  Reference(const Problem& problem, Data data, std::vector<int32_t> group_ends);

  const Pattern& pattern(int slot) const { return patterns_[slot]; }
  float scalar(int input) const;
  const std::vector<int32_t>& group_ends() const { return group_ends_; }

  Expected at(int64_t batch, int64_t row, int64_t col) const;

 private:
  double sum(int b, int a_phase, int b_phase) const;
  double tolerance(double value, std::span<const double> sums, std::span<const double> inputs) const;

  Problem problem_;
  Data data_;
  std::vector<Pattern> patterns_;  // By slot.
  std::vector<int32_t> group_ends_;
  std::vector<std::vector<double>> tables_;  // For each b, the sums by phases. None if the problem is small.
  double sum_error_ = 0;                     // The most by which a sum may be off.
  double epilogue_error_ = 0;                // Relative to the size of the epilogue's terms.
};

}  // namespace tw
