#pragma once

// What mma and wgmma share: one warp's product of 16 rows, and the layouts of its A and accumulator
// registers.

#include "sim/decoder.h"
#include "sim/machine.h"

namespace tw::sim {

class WarpProduct {
 public:
  static constexpr int kRows = 16;
  static constexpr int kMaxColumns = 256;
  static constexpr int kMaxDepth = 32;

  WarpProduct(int columns, int depth) : columns_(columns), depth_(depth) {}

  double& a(int row, int k) { return a_[row * depth_ + k]; }
  double& b(int k, int column) { return b_[k * columns_ + column]; }

  void load_a(Warp& warp, const Rows& registers, Type type);

  // results = sign * a * b + addends, where `addends` may be empty. The sum is rounded once, toward zero for
  // f32.
  void accumulate(Warp& warp, const Rows& results, const Rows& addends, Type type, bool saturate,
                  int sign = 1) const;

 private:
  int columns_;
  int depth_;
  std::array<double, kRows * kMaxDepth> a_;
  std::array<double, kMaxDepth * kMaxColumns> b_;
};

// Whether tensor cores multiply these types into sums of that type.
bool is_product(Type sum, Type a, Type b);

// Reports an instruction that needs all 32 lanes and has fewer.
bool has_whole_warp(const Warp& warp, Mask lanes);

}  // namespace tw::sim
