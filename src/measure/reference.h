#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "measure/bounds.h"
#include "runtime/footprint.h"

namespace tw {

class DequantizedLines;

enum class Data {
  kExact,   // Integers within +-4, whose sums have no rounding error.
  kNormal,  // Normally distributed (i8: over its whole range), which draws the power that real data does.
};

// An operand whose memory repeats a few hundred random values. Their count is a prime that divides none of
// its strides, so a wrong index all but surely finds a wrong value.
struct Pattern {
  Footprint footprint;
  std::vector<double> values;          // The first is at the footprint's lowest address.
  std::vector<double> imaginary = {};  // Beside them, if they are complex.

  const std::vector<double>& part(int which) const { return which == 0 ? values : imaginary; }

  // Where in `values` an element is, and how far one step along an axis moves.
  int phase(int64_t batch, int64_t row, int64_t col) const;
  int step(int axis) const;
};

// The result must be the value, rounded once to the output's type, if the tolerance is 0.
struct Expected {
  BoundedParts parts;
  bool written = true;  // False after the last group.
};

// Makes up operands for a problem, and knows any element of their products in constant time: since the
// operands repeat, a sum depends only on the phases at which its row and its column start.
class Reference {
 public:
  // `group_ends` may be empty, for uneven groups that cover all rows.
  Reference(const Problem& problem, Data data, std::vector<int32_t> group_ends);

  const Problem& problem() const { return problem_; }
  const Pattern& pattern(int slot) const { return patterns_[slot]; }
  std::complex<double> scalar(int slot) const;
  const std::vector<int32_t>& group_ends() const { return group_ends_; }

  // An element of the output in this slot.
  Expected at(int slot, int64_t batch, int64_t row, int64_t col) const;

 private:
  BoundedParts sum(int slot, int a_phase, int b_phase, int64_t count) const;
  BoundedParts quantized_sum(int slot, int64_t batch, int64_t matrix, int64_t row, int64_t col) const;
  BoundedParts input(int slot, int64_t batch, int64_t row, int64_t col) const;
  BoundedParts element(int slot, int64_t batch, int64_t matrix, int64_t row, int64_t col) const;

  Problem problem_;
  Data data_;
  std::vector<int32_t> group_ends_;
  std::shared_ptr<DequantizedLines> lines_;
  std::array<Pattern, kSlotGroupEnds + 1> patterns_;
  // These two go by the right operands' slots. The first has sums by phases, for each part of the left
  // operand with each of the right. None if the problem is small.
  std::array<std::array<std::vector<double>, 4>, 1 + kMaxProducts> tables_;
  std::array<double, 1 + kMaxProducts> sum_errors_ = {};  // The most by which a sum may be off.
};

}  // namespace tw
