#pragma once

#include <vector>

#include "kernel/order.h"

namespace tw {

// Widening leaves a format's values too small by this factor, and the scales make up for it.
constexpr int scale_boost(Format format, DType type) {
  return format == Format::kInt4 && type == DType::kBF16 ? 4 : 1;
}

// The scales and zeros of one side's operands that a thread needs in a step. They come straight from global
// memory, a step ahead. A step has a run of k for each block that it reaches into.
class Scales {
 public:
  Scales() = default;  // Of a side that is not quantized.
  Scales(KernelBuilder& b, const ProductKernel& product, const Tile& tile, Axis axis);

  explicit operator bool() const { return !lines_.empty(); }

  // Makes the next step's values current. Each step starts with this.
  void advance(KernelBuilder& b) const;

  // As f32, for the line of one of the thread's sums, at `k` within the step. The zero is unset if there is
  // none.
  Expr scale(int product, const Expr& sum, const Expr& k) const;
  Expr zero(int product, const Expr& sum, const Expr& k) const;

 private:
  // Of one matrix of scales or zeros: a copy of each fragment for each of the thread's lines.
  struct Lines {
    ir::Registers addresses;  // Of the next values.
    GlobalTile first;
    Fragment current, next;
  };

  Expr block_of(const Expr& k) const;
  void fetch(KernelBuilder& b) const;
  Expr value(const Lines& lines, const Expr& sum, const Expr& k) const;

  const Feed* feed_ = nullptr;
  ir::Layout sums_;
  Axis axis_ = kRow;
  int depth_ = 0;
  int sm_ = 0;
  int boost_ = 1;
  Expr next_k_;
  std::vector<Lines> lines_;  // The scales of each of the side's matrices, and then any zeros.
};

// `sum` + `partial` times the scales of both sides, for one of a thread's sums.
Expr add_scaled(const std::array<Scales, 2>& scales, int product, const Expr& index, const Expr& k,
                const Expr& sum, const Expr& partial);

}  // namespace tw
