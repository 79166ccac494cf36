#include "kernel/multiply.h"
#include "kernel/numbers.h"

namespace tw {

WarpMultiply::WarpMultiply(KernelBuilder& b, const Schedule& schedule, const Product& product, int buffers)
    : b_(b), schedule_(schedule), product_(product), sums_(declare_sums(b, schedule, product)) {
  for (const Axis axis : {kRow, kCol}) {
    const Side& side = product.tiling.sides[axis];
    const ir::Layout layout = operand_layout(schedule, product.tiling, axis);
    const Access access = schedule.loader == LoaderKind::kDirect
                              ? side.access
                              : SharedTile{side.shared}.access(schedule.vector);
    const FragmentFormat format = schedule.multiply == MultiplyKind::kMma
                                      ? FragmentFormat::packed(layout, side.type)
                                      : FragmentFormat::as_loaded(layout, side.type, access);
    for (const Tensor& tensor : product.operands[axis])
      fragments_[axis].push_back(Fragment::declare(b, tensor.name + "_fragment", format, buffers));
  }
}

void WarpMultiply::load(const Stage<SharedTile>& stage, const Expr& slice, const Expr& buffer) {
  for (const Axis axis : {kRow, kCol}) {
    for (size_t i = 0; i < stage[axis].size(); ++i) {
      const SharedTile tile = stage[axis][i].moved({0, slice * product_.tiling.slice});
      const Fragment fragment = fragments_[axis][i].copy(buffer);
      if (schedule_.multiply == MultiplyKind::kMma) {
        load_matrices(b_, fragment, tile);
      } else {
        tw::load(b_, fragment, tile, schedule_.vector);
      }
    }
  }
}

void WarpMultiply::load(const Stage<GlobalTile>& stage, const Expr& slice, const Expr& buffer) {
  for (const Axis axis : {kRow, kCol}) {
    for (size_t i = 0; i < stage[axis].size(); ++i) {
      tw::load(b_, fragments_[axis][i].copy(buffer),
               stage[axis][i].moved({0, slice * product_.tiling.slice}));
    }
  }
}

void WarpMultiply::multiply(const Expr& buffer) {
  Stage<Fragment> operands;
  for (const Axis axis : {kRow, kCol}) {
    for (const Fragment& fragment : fragments_[axis]) operands[axis].push_back(fragment.copy(buffer));
  }
  if (schedule_.multiply == MultiplyKind::kFma) return multiply_by_fma(operands);
  for (const Axis axis : {kRow, kCol})
    operands[axis] = tensor_core_parts(b_, operands[axis], product_.tiling.sides[axis].transform);
  multiply_by_mma(operands);
}

void WarpMultiply::multiply_by_fma(const Stage<Fragment>& operands) {
  const int depth = product_.tiling.slice;
  const auto count = [&](Axis axis) { return operands[axis][0].layout.size() / depth; };
  const auto value = [&](const Term& term, Axis axis, const Expr& index, const Expr& k) {
    const Fragment& fragment = operands[axis][term.parts[axis]];
    return fragment.value(fragment.layout.registers.front().axis == kCol ? index * depth + k
                                                                         : k * count(axis) + index);
  };
  const auto multiply_row = [&](const Expr& i, const Expr& k) {
    for (const Term& term : product_.terms) {
      b_.unrolled("j", count(kCol), [&](const Expr& j) {
        const Expr sum = sums_[term.accumulator].word(i * count(kCol) + j);
        const Expr x = value(term, kRow, i, k);
        const Expr y = value(term, kCol, j, k);
        b_.assign(sum, sum->type == Type::kI32 ? x * y + sum : call(isa::kFma, {x, y, sum}));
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

void WarpMultiply::multiply_by_mma(const Stage<Fragment>& parts) {
  const Tiling& t = product_.tiling;
  const ir::Shape atoms = {t.warp_tile[kRow] / 16, t.warp_tile[kCol] / 8};
  const auto operand = [&](const Term& term, Axis axis, const Expr& atom) {
    const Fragment& part = parts[axis][term.parts[axis]];
    return part.word(atom * (part.words() / atoms[axis]));
  };
  for (int product = 0; product < std::ssize(sums_); ++product) {
    b_.unrolled("i", atoms[kRow], [&](const Expr& i) {
      b_.unrolled("j", atoms[kCol], [&](const Expr& j) {
        const auto sum = [&](const Expr& r) { return sums_[product].word((i * atoms[kCol] + j) * 4 + r); };
        const ir::Registers partial = t.promotes ? b_.registers("partial", Type::kF32, 4) : ir::Registers{};
        if (t.promotes) b_.unrolled("r", 4, [&](const Expr& r) { b_.assign(partial[r], ir::f32(0)); });
        for (const Term& term : product_.terms) {
          if (term.accumulator != product) continue;
          b_.emit(isa::mma(matrix_shape(t)),
                  {t.promotes ? partial[0] : sum(0), operand(term, kRow, i), operand(term, kCol, j)});
        }
        if (t.promotes)
          b_.unrolled("r", 4, [&](const Expr& r) { b_.assign(sum(r), add_sums(sum(r), partial[r])); });
      });
    });
  }
}

}  // namespace tw
