#pragma once

#include <optional>

#include "ir/layout.h"
#include "plan/work.h"

namespace tw {

// How a thread keeps its share of a tile in 32-bit registers.
struct FragmentFormat {
  ir::Layout layout;
  DType type = DType::kF32;
  int per_word = 1;  // Elements in a register, from its low bits up.

  static FragmentFormat packed(ir::Layout layout, DType type);
  // Packed only as tightly as accesses of this kind leave it.
  static FragmentFormat as_loaded(ir::Layout layout, DType type, const Access& access);
  int words() const { return (layout.size() + per_word - 1) / per_word; }
};

// An input of the epilogue beside sums in this layout. What it repeats along an axis is kept once.
FragmentFormat input_fragment(const ir::Layout& sums, const Tensor& input);

// Which thread holds which of a tile's sums.
ir::Layout accumulator_layout(const Schedule& schedule, const Tiling& tiling);

// One slice of an operand, as the multiply takes it from registers.
ir::Layout operand_layout(const Schedule& schedule, const Tiling& tiling, Axis axis);

// What a warp holds of 16 rows of a tensor core's result.
ir::Layout chunk_layout(int cols);

// Who copies what of an operand's tile, where threads do the copying.
std::optional<ir::Layout> copy_layout(const Side& side, int threads);

// The lines in one of the boxes in which TMA loads an operand's tile.
int tma_box_lines(const Side& side);

}  // namespace tw
