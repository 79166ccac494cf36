#include "kernel/multiply.h"
#include "kernel/numbers.h"
#include "kernel/widen.h"

namespace tw {

WarpMultiply::WarpMultiply(KernelBuilder& b, const ProductKernel& product, const Tile& tile, int buffers)
    : b_(b), loop_(product.loop), product_(product), sums_(declare_sums(b, product)) {
  for (const Axis axis : {kRow, kCol}) {
    const Feed& feed = loop_.feeds[axis];
    scales_[axis] = Scales(b, product, tile, axis);
    if ((loop_.widens && axis == kRow) || loads_doubles()) continue;
    const ir::Layout layout = operand_layout(loop_, axis);
    const Access access =
        loop_.loader == LoaderKind::kDirect ? feed.access : SharedTile{feed.shared}.access(loop_.vector);
    const FragmentFormat format = loop_.is(MultiplyKind::kMma)
                                      ? FragmentFormat::packed(layout, feed.type)
                                      : FragmentFormat::as_loaded(layout, feed.type, access);
    for (const GlobalMatrix& matrix : product.operands[0][axis])
      fragments_[axis].push_back(Fragment::declare(b, matrix.name + "_fragment", format, buffers));
  }
}

bool WarpMultiply::loads_doubles() const {
  return loop_.uses_f64_tensor_cores() && loop_.loader != LoaderKind::kDirect;
}

void WarpMultiply::load(const Stage<SharedTile>& stage, const Expr& slice, const Expr& buffer) {
  k_ = slice * loop_.slice;
  for (const Axis axis : {kRow, kCol}) {
    fragments_[axis].resize(stage[axis].size());
    for (int i = 0; i < std::ssize(stage[axis]); ++i) {
      if (loop_.widens && axis == kRow) {
        const Fragment codes =
            load_codes(b_, loop_, product_.operands[0][axis][i].name, stage[axis][i], slice, 1);
        fragments_[axis][i] = widen(b_, loop_, codes, scales_[axis], i, 0, 1, k_);
        continue;
      }
      const SharedTile tile = stage[axis][i].moved({0, k_});
      if (loads_doubles()) {
        fragments_[axis][i] =
            load_doubles(b_, loop_, axis, product_.operands[0][axis][i].name, stage[axis][i], slice);
      } else if (loop_.is(MultiplyKind::kMma)) {
        load_matrices(b_, fragments_[axis][i].copy(buffer), tile);
      } else {
        tw::load(b_, fragments_[axis][i].copy(buffer), tile, loop_.vector);
      }
    }
  }
}

void WarpMultiply::load(const Stage<GlobalTile>& stage, const Expr& slice, const Expr& buffer) {
  for (const Axis axis : {kRow, kCol}) {
    for (size_t i = 0; i < stage[axis].size(); ++i) {
      tw::load(b_, fragments_[axis][i].copy(buffer), stage[axis][i].moved({0, slice * loop_.slice}));
    }
  }
}

void WarpMultiply::for_each_slice(const KernelBuilder::LoopBody& body) {
  if (loop_.chains > 1) return for_each_slice_in_chains(body);
  if (!loop_.scales_sums) return b_.unrolled("slice", loop_.slices(), body);
  const int blocks = loop_.feeds[kRow].scale_runs, slices = loop_.slices() / blocks;
  const std::vector<Fragment> totals = sums_;
  b_.unrolled("block", blocks, [&](const Expr& block) {
    sums_ = declare_sums(b_, product_, "unscaled");
    b_.unrolled("slice", slices, [&](const Expr& slice) { body(block * slices + slice); });
    b_.comment("Scale the block's sums.");
    for (int product = 0; product < std::ssize(totals); ++product) {
      b_.unrolled("i", totals[product].words(), [&](const Expr& i) {
        const Expr total = totals[product].word(i);
        b_.assign(total, add_scaled(scales_, product, i, block * (slices * loop_.slice), total,
                                    sums_[product].word(i)));
      });
    }
  });
  sums_ = totals;
}

void WarpMultiply::for_each_slice_in_chains(const KernelBuilder::LoopBody& body) {
  b_.comment("Slices take turns at several sets of sums, so that no mma waits for the one before it.");
  std::vector<std::vector<Fragment>> chains = {sums_};
  while (std::ssize(chains) < loop_.chains) chains.push_back(declare_sums(b_, product_, "chain"));
  b_.unrolled("turn", loop_.slices() / loop_.chains, [&](const Expr& turn) {
    for (int chain = 0; chain < loop_.chains; ++chain) {
      sums_ = chains[chain];
      body(turn * loop_.chains + chain);
    }
  });
  sums_ = chains[0];
  for (int product = 0; product < std::ssize(sums_); ++product) {
    b_.unrolled("i", sums_[product].words(), [&](const Expr& i) {
      Expr total = sums_[product].word(i);
      for (int chain = 1; chain < loop_.chains; ++chain) total = add(total, chains[chain][product].word(i));
      b_.assign(sums_[product].word(i), total);
    });
  }
}

void WarpMultiply::multiply(const Expr& buffer) {
  Stage<Fragment> operands;
  for (const Axis axis : {kRow, kCol}) {
    for (const Fragment& fragment : fragments_[axis]) operands[axis].push_back(fragment.copy(buffer));
  }
  if (loop_.is(MultiplyKind::kFma)) return multiply_by_fma(operands);
  if (loads_doubles()) return multiply_by_mma(operands);
  for (const Axis axis : {kRow, kCol}) operands[axis] = tensor_core_parts(b_, loop_, axis, operands[axis]);
  multiply_by_mma(operands);
}

void WarpMultiply::multiply_by_fma(const Stage<Fragment>& operands) {
  const int depth = loop_.slice / std::max(loop_.team, 1);
  const auto count = [&](Axis axis) { return operands[axis][0].layout.size() / depth; };
  const auto element = [&](Axis axis, const Expr& index, const Expr& k) {
    return operands[axis][0].layout.registers.front().axis == kCol ? index * depth + k
                                                                   : k * count(axis) + index;
  };
  const auto multiply_row = [&](const Expr& i, const Expr& k) {
    for (const Term& term : product_.terms) {
      const Fragment &xs = operands[kRow][term.parts[kRow]], &ys = operands[kCol][term.parts[kCol]];
      b_.unrolled("j", count(kCol), [&](const Expr& j) {
        const auto add_to = [&](int part, const Expr& x, int part_of_y) {
          const Expr sum = sums_[term.accumulator].value(i * count(kCol) + j, part);
          b_.assign(sum, fma(x, ys.value(element(kCol, j, k), part_of_y), sum));
        };
        if (!is_complex(xs.type)) return add_to(0, xs.value(element(kRow, i, k)), 0);
        const auto x = as_real_matrix(loop_, xs, element(kRow, i, k));
        for (const int part_of_y : {0, 1}) {
          for (const int part : {0, 1}) add_to(part, x[part_of_y][part], part_of_y);
        }
      });
    }
  };
  // A single column goes row by row, or all its operands would be in registers at once.
  const int rows_together = count(kCol) == 1 ? 1 : count(kRow);
  b_.unrolled("rows", count(kRow) / rows_together, [&](const Expr& rows) {
    b_.unrolled("k", depth, [&](const Expr& k) {
      b_.unrolled("i", rows_together, [&](const Expr& i) { multiply_row(rows * rows_together + i, k); });
    });
  });
}

// Before Hopper, an f64 instruction has half the rows and half the depth.
void WarpMultiply::issue(const Expr& sums, const Fragment& rows, const Fragment& cols) {
  isa::MatrixShape shape = matrix_shape(loop_, b_.sm());
  if (sums->type != Type::kF64 || b_.sm() >= 90)
    return b_.emit(isa::mma(shape), {sums, rows.word(0), cols.word(0)});
  shape.m /= 2;
  shape.k /= 2;
  b_.unrolled("quarter", 4, [&](const Expr& i) {
    b_.emit(isa::mma(shape),
            {ir::Registers{sums->array}[sums.operand(0) + i % 2 * 2], rows.word(i), cols.word(i / 2)});
  });
}

void WarpMultiply::multiply_by_mma(const Stage<Fragment>& parts) {
  const ir::Shape atoms = {loop_.atoms_down(), loop_.warp_tile[kCol] / 8};
  // A slice takes several instructions where it is complex, or a whole run of codes.
  const int rounds = loop_.widens ? loop_.slice / loop_.atom->depth : reals_in(sums_[0].type);
  const auto multiply_atom = [&](int product, const Expr& round, const Coord& atom) {
    const auto operand = [&](const Term& term, Axis axis) {
      Fragment part = parts[axis][term.parts[axis]];
      part.first = part.first + (atom[axis] * rounds + round) * (part.words() / atoms[axis] / rounds);
      return part;
    };
    const Expr first = (atom[kRow] * atoms[kCol] + atom[kCol]) * 4;
    const auto sum = [&](const Expr& r) { return sums_[product].word(first + r); };
    const ir::Registers partial = loop_.promotes ? b_.registers("partial", Type::kF32, 4) : ir::Registers{};
    if (loop_.promotes) b_.unrolled("r", 4, [&](const Expr& r) { b_.assign(partial[r], ir::f32(0)); });
    for (const Term& term : product_.terms) {
      if (term.accumulator == product)
        issue(loop_.promotes ? partial[0] : sum(0), operand(term, kRow), operand(term, kCol));
    }
    if (loop_.promotes)
      b_.unrolled("r", 4, [&](const Expr& r) {
        b_.assign(sum(r), add_scaled(scales_, product, first + r, k_, sum(r), partial[r]));
      });
  };
  for (int product = 0; product < std::ssize(sums_); ++product) {
    b_.unrolled("round", rounds, [&](const Expr& round) {
      b_.unrolled("i", atoms[kRow], [&](const Expr& i) {
        b_.unrolled("j", atoms[kCol], [&](const Expr& j) { multiply_atom(product, round, {i, j}); });
      });
    });
  }
}

}  // namespace tw
