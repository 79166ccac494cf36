#include "kernel/multiply.h"
#include "kernel/numbers.h"
#include "kernel/widen.h"

namespace tw {

WarpgroupMultiply::WarpgroupMultiply(KernelBuilder& b, const ProductKernel& product)
    : b_(b),
      loop_(product.loop),
      product_(product),
      atoms_(loop_.atoms_down()),
      atom_sums_(loop_.warp_tile[kCol] / 2),
      base_(b.let("shared_in_16s", b.shared() % (1 << 18) / 16)),
      sums_(declare_sums(b, product)) {
  origin_ = sums_[0].layout.coord(b.warp() / 4 * 128, 0);
}

// The low word has the address and the distance between panels, in 16s.
Expr WarpgroupMultiply::descriptor(Axis side, int part, const Expr& stage_offset, const Coord& at) {
  const SharedTile tile = stage_at(b_, loop_, stage_offset)[side][part];
  const int panel_step = tile.layout.inner == kRow ? tile.layout.panel_bytes() / 16 : 1;
  const Expr address = base_ + (tile.base + tile.layout.unswizzled_offset(at)) / 16;
  return call(isa::kMatrixDescriptor,
              {b_.hint(product_.operands[0][side][0].name + "_start", address + (panel_step << 16)),
               b_.named("kDescriptorHigh", kDescriptorHigh)});
}

// The first operand's parts for some atoms' rows, through a whole step. None if wgmma reads them itself.
std::vector<Fragment> WarpgroupMultiply::load_rows(const Expr& stage_offset, const Expr& first_atom,
                                                   int atoms) {
  const Feed& feed = loop_.feeds[kRow];
  if (!feed.in_registers) return {};
  ir::Layout layout = operand_layout(loop_, kRow);
  const int atom_rows = 4 * loop_.atom_rows();
  layout.registers.push_back({atoms, kRow, atom_rows});
  const Stage<SharedTile> stage = stage_at(b_, loop_, b_.shared() + stage_offset);
  std::vector<Fragment> loaded;
  for (size_t i = 0; i < stage[kRow].size(); ++i) {
    loaded.push_back(Fragment::declare(b_, product_.operands[0][kRow][i].name + "_fragment",
                                       FragmentFormat::packed(layout, feed.type)));
    load_matrices(b_, loaded.back(), stage[kRow][i].moved({first_atom * atom_rows, 0}));
  }
  std::vector<Fragment> parts = tensor_core_parts(b_, loop_, kRow, loaded);
  for (const Fragment& part : parts) pin(part.registers);
  return parts;
}

void WarpgroupMultiply::issue(const Term& term, const Expr& sums, const Expr& stage_offset, const Expr& atom,
                              const Expr& slice, const std::vector<Fragment>& rows, const Expr& accumulate) {
  isa::MatrixShape shape = matrix_shape(loop_, b_.sm());
  shape.n = loop_.warp_tile[kCol] * (loop_.joins_products ? 2 : 1);
  shape.a_in_registers = !rows.empty();
  shape.a_transposed = rows.empty() && loop_.feeds[kRow].shared.inner == kRow;
  shape.b_transposed = loop_.feeds[kCol].shared.inner == kRow;
  const Expr k = slice * loop_.slice;
  const int held = loop_.slices() / (loop_.widens ? 2 : 1);
  const Expr a = rows.empty()
                     ? descriptor(kRow, term.parts[kRow], stage_offset, {origin_[kRow] + atom * 64, k})
                     : rows[term.parts[kRow]].word((atom * held + slice % held) * 4 % rows[0].words());
  b_.emit(isa::wgmma(shape),
          {sums, a, descriptor(kCol, term.parts[kCol], stage_offset, {origin_[kCol], k}), accumulate});
}

void WarpgroupMultiply::issue_slices(const Expr& stage_offset, int first, int count,
                                     const std::vector<Fragment>& rows, const Expr& is_first) {
  b_.emit(isa::kWgmmaFence);
  b_.unrolled("slice", count, [&](const Expr& slice) {
    b_.unrolled("atom", atoms_, [&](const Expr& atom) {
      for (const Term& term : product_.terms) {
        if (term.accumulator > 0 && loop_.joins_products) continue;
        issue(term, sums_[term.accumulator].word(atom * atom_sums_), stage_offset, atom, first + slice, rows,
              first + slice > 0 || !is_first);
      }
    });
  });
  b_.emit(isa::kWgmmaCommit);
}

void WarpgroupMultiply::start(const Tile& tile) {
  for (const Axis axis : {kRow, kCol}) scales_[axis] = Scales(b_, product_, tile, axis);
}

void WarpgroupMultiply::step(const Expr& stage_offset, const Expr& is_first) {
  if (loop_.promotes) return step_and_promote(stage_offset);
  scales_[kRow].advance(b_);
  if (loop_.widens) return widen_and_step(stage_offset, is_first);
  issue_slices(stage_offset, 0, loop_.slices(), load_rows(stage_offset, 0, atoms_), is_first);
  if (!loop_.leaves_step_in_flight) wait(0);
}

// Each half of a step has registers of its own, and is widened while the tensor cores read the other's.
void WarpgroupMultiply::widen_and_step(const Expr& stage_offset, const Expr& is_first) {
  const int runs = loop_.tile[2] / kPackedRun / 2, slices = loop_.slices() / 2;
  const std::vector<SharedTile> tiles = stage_at(b_, loop_, b_.shared() + stage_offset)[kRow];
  std::vector<Fragment> codes(tiles.size()), rows(tiles.size());
  for (size_t i = 0; i < tiles.size(); ++i)
    codes[i] = load_codes(b_, loop_, product_.operands[0][kRow][i].name, tiles[i], 0, 2 * runs);
  for (const int half : {0, 1}) {
    if (half == 1) wait(1);
    for (int i = 0; i < std::ssize(tiles); ++i) {
      rows[i] = widen(b_, loop_, codes[i], scales_[kRow], i, half * runs, runs, half * runs * kPackedRun);
      pin(rows[i].registers);
    }
    issue_slices(stage_offset, half * slices, slices, rows, is_first);
  }
}

// Tensor cores truncate their sums, so each step starts from zero and is added here with proper rounding; so
// does each run of it that has scales of its own. While one warpgroup adds, the other has the tensor cores.
void WarpgroupMultiply::step_and_promote(const Expr& stage_offset) {
  const int runs = std::max(loop_.feeds[kRow].scale_runs, loop_.feeds[kCol].scale_runs),
            slices = loop_.slices() / runs;
  const auto declare_partial = [&] { return b_.registers("partial", Type::kF32, atom_sums_); };
  // Given a second set, the assembler overlaps one's additions with the other's wgmma, even if it must spill.
  const ir::Registers only =
      loop_.sum_registers() + 2 * atom_sums_ > 192 ? declare_partial() : ir::Registers{};
  const auto promote = [&](const Expr& atom, const std::vector<Fragment>& rows, int product,
                           const Expr& first_slice) {
    const ir::Registers partial = only.array ? only : declare_partial();
    b_.emit(isa::kWgmmaFence);
    bool started = false;
    for (const Term& term : product_.terms) {
      if (term.accumulator != product) continue;
      b_.unrolled("slice", slices, [&](const Expr& slice) {
        issue(term, partial[0], stage_offset, atom, first_slice + slice, rows,
              ir::boolean(started) || slice > 0);
      });
      started = true;
    }
    b_.emit(isa::kWgmmaCommit);
    if (product == 0 && loop_.is_quantized()) {  // The tensor cores are busy while it waits for the scales.
      b_.when(equal(atom + first_slice, 0), [&] {
        for (const Scales& side : scales_) side.advance(b_);
      });
    }
    b_.emit(isa::wgmma_wait(0));
    pin(partial);
    b_.unrolled("i", atom_sums_, [&](const Expr& i) {
      const Expr index = atom * atom_sums_ + i, sum = sums_[product].word(index);
      b_.assign(sum, add_scaled(scales_, product, index, first_slice * loop_.slice, sum, partial[i]));
    });
  };
  b_.unrolled("atom", atoms_, [&](const Expr& atom) {
    const std::vector<Fragment> rows = load_rows(stage_offset, atom, 1);
    for (int product = 0; product < std::ssize(sums_); ++product)
      b_.unrolled("run", runs, [&](const Expr& run) { promote(atom, rows, product, run * slices); });
  });
}

void WarpgroupMultiply::wait(int steps_left_in_flight) {
  b_.emit(isa::wgmma_wait(steps_left_in_flight));
  if (steps_left_in_flight > 0) return;
  pin(sums_[0].registers);
}

void WarpgroupMultiply::pin(const ir::Registers& registers) {
  b_.unrolled("i", registers.size(),
              [&](const Expr& i) { b_.emit(isa::pin(registers.array->type), {registers[i]}); });
}

}  // namespace tw
