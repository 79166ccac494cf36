#pragma once

#include <array>
#include <memory>
#include <vector>

#include "kernel/scales.h"

// The multiply: how a step's tiles are added into the accumulators.
namespace tw {

Stage<SharedTile> stage_at(const KernelBuilder& b, const Mainloop& loop, const Expr& address);

// Declares one fragment of sums for each product, zeroed, all in one array.
std::vector<Fragment> declare_sums(KernelBuilder& b, const ProductKernel& product, const char* name = "acc");

// A complex number x of the rows' side, as the real matrix that takes the two parts of a y of the other side
// to those of x y, with the conjugates that the feeds ask for. The first index is the part of y.
std::array<std::array<Expr, 2>, 2> as_real_matrix(const Mainloop& loop, const Fragment& of,
                                                  const Expr& element);

// The registers that a tensor core takes for one side's operands in `loaded`: one fragment for each part.
std::vector<Fragment> tensor_core_parts(KernelBuilder& b, const Mainloop& loop, Axis axis,
                                        std::vector<Fragment> loaded);

// A slice of an f64 or c128 tile, as the real registers that a tensor core takes.
Fragment load_doubles(KernelBuilder& b, const Mainloop& loop, Axis axis, const std::string& name,
                      const SharedTile& tile, const Expr& slice);

// The types and depth of the tensor cores' instruction.
isa::MatrixShape matrix_shape(const Mainloop& loop, int sm);

// FMA and mma.sync: each warp loads fragments of a slice of the step, and multiplies them.
class WarpMultiply {
 public:
  // Declares the sums, zeroed, and `buffers` sets of fragments.
  WarpMultiply(KernelBuilder& b, const ProductKernel& product, const Tile& tile, int buffers = 1);

  void load(const Stage<SharedTile>& stage, const Expr& slice, const Expr& buffer);
  void load(const Stage<GlobalTile>& stage, const Expr& slice, const Expr& buffer);
  void multiply(const Expr& buffer);

  template <typename T>
  void step(const Stage<T>& stage) {
    for (const Scales& side : scales_) side.advance(b_);
    for_each_slice([&](const Expr& slice) {
      load(stage, slice, 0);
      multiply(0);
    });
  }

  const std::vector<Fragment>& sums() const { return sums_; }

 private:
  bool loads_doubles() const;
  void for_each_slice(const KernelBuilder::LoopBody& body);
  void for_each_slice_in_chains(const KernelBuilder::LoopBody& body);
  void multiply_by_fma(const Stage<Fragment>& operands);
  void multiply_by_mma(const Stage<Fragment>& parts);
  void issue(const Expr& sums, const Fragment& rows, const Fragment& cols);

  KernelBuilder& b_;
  const Mainloop& loop_;
  const ProductKernel& product_;
  std::vector<Fragment> sums_;
  Stage<Fragment> fragments_;
  std::array<Scales, 2> scales_;
  Expr k_;  // Within the step, of the slice that was loaded last.
};

// wgmma: a warpgroup multiplies whole tiles from shared memory, in the background.
class WarpgroupMultiply {
 public:
  // Of a matrix descriptor: the 128-byte swizzle, and 1024 bytes between groups of eight lines.
  static constexpr int kDescriptorHigh = 1 << 30 | 1024 / 16;

  // Declares the sums. Unless they are promoted, a tile's first step overwrites them, so one object may serve
  // for all of a block's tiles.
  WarpgroupMultiply(KernelBuilder& b, const ProductKernel& product);

  void start(const Tile& tile);
  void step(const Expr& stage_offset, const Expr& is_first);
  void wait(int steps_left_in_flight);

  const std::vector<Fragment>& sums() const { return sums_; }

 private:
  Expr descriptor(Axis side, int part, const Expr& stage_offset, const Coord& at);
  std::vector<Fragment> load_rows(const Expr& stage_offset, const Expr& first_atom, int atoms);
  void issue(const Term& term, const Expr& sums, const Expr& stage_offset, const Expr& atom,
             const Expr& slice, const std::vector<Fragment>& rows, const Expr& accumulate);
  void issue_slices(const Expr& stage_offset, int first, int count, const std::vector<Fragment>& rows,
                    const Expr& is_first);
  void widen_and_step(const Expr& stage_offset, const Expr& is_first);
  void step_and_promote(const Expr& stage_offset);
  void pin(const ir::Registers& registers);

  KernelBuilder& b_;
  const Mainloop& loop_;
  const ProductKernel& product_;
  int atoms_;
  int atom_sums_;
  Coord origin_;  // Of the warpgroup's share of the tile.
  Expr base_;     // Shared memory's address as descriptors count it.
  std::vector<Fragment> sums_;
  std::array<Scales, 2> scales_;
};

}  // namespace tw
