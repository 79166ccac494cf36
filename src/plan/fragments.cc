#include "plan/fragments.h"

#include <algorithm>
#include <numeric>

#include "support/math.h"

namespace tw {
namespace {

using ir::Digit;
using ir::Layout;

Axis inner_axis(const Schedule& s, const Side& side) {
  return s.loader == LoaderKind::kDirect ? side.access.inner : side.shared.inner;
}

Layout fma_accumulators(const Schedule& s, const Tiling& t) {
  const ir::Shape lanes = {32 / s.lanes, s.lanes};
  ir::Shape run = {1, 1};  // Neighbours in one thread, so that one load brings them all.
  Layout layout;
  for (const Axis axis : {kCol, kRow}) {
    const Side& side = t.sides[axis];
    const int count = t.warp_tile[axis] / lanes[axis];
    if (inner_axis(s, side) == kRow) run[axis] = std::gcd(count, std::min(4, s.vector / size_of(side.type)));
    layout.registers.push_back({run[axis], axis, 1});
    layout.registers.push_back({count / run[axis], axis, lanes[axis] * run[axis]});
  }
  // A 16-byte shared load takes half the cycles if lanes pair up on addresses. Quads of 2x2 pair on both
  // sides.
  const int pair = std::min(2, lanes[kRow]);
  layout.threads = {{pair, kRow, run[kRow]},
                    {lanes[kCol], kCol, run[kCol]},
                    {lanes[kRow] / pair, kRow, pair * run[kRow]},
                    {s.warps[kRow], kRow, t.warp_tile[kRow]},
                    {s.warps[kCol], kCol, t.warp_tile[kCol]}};
  return layout;
}

// The digits that number a tensor-core warp. wgmma stacks four warps into an atom of 64 rows.
std::vector<Digit> warp_digits(const Schedule& s, const Tiling& t) {
  const int stacked = s.multiply == MultiplyKind::kWgmma ? 4 : 1;
  return {{stacked, kRow, 16},
          {s.warps[kRow] / stacked, kRow, stacked * t.warp_tile[kRow]},
          {s.warps[kCol], kCol, t.warp_tile[kCol]}};
}

// Keeps the digits along `axis`, as an operand's rows. Threads that differ in the others hold the same
// values.
std::vector<Digit> as_operand_rows(std::vector<Digit> digits, Axis axis) {
  for (Digit& digit : digits) digit = {digit.extent, kRow, digit.axis == axis ? digit.stride : 0};
  return digits;
}

}  // namespace

FragmentFormat FragmentFormat::packed(Layout layout, DType type) {
  return {std::move(layout), type, 4 / size_of(type)};
}

FragmentFormat FragmentFormat::as_loaded(Layout layout, DType type, const Access& access) {
  const int vector = std::gcd(layout.run(access.inner), access.vector);
  return {std::move(layout), type, std::min(vector, 4 / size_of(type))};
}

FragmentFormat input_fragment(const Layout& sums, const Tensor& input) {
  Layout layout = sums;
  for (const Axis axis : {kRow, kCol}) {
    if (input.strides[axis].is(0)) layout = layout.broadcast(axis);
  }
  return FragmentFormat::as_loaded(layout, input.type, input.access);
}

Layout chunk_layout(int cols) {
  return {.threads = {{4, kCol, 2}, {8, kRow, 1}},
          .registers = {{2, kCol, 1}, {2, kRow, 8}, {cols / 8, kCol, 8}}};
}

Layout accumulator_layout(const Schedule& s, const Tiling& t) {
  if (s.multiply == MultiplyKind::kFma) return fma_accumulators(s, t);
  Layout layout = chunk_layout(t.warp_tile[kCol]);
  layout.registers.push_back({t.warp_tile[kRow] / 16, kRow, s.multiply == MultiplyKind::kWgmma ? 64 : 16});
  for (const Digit& digit : warp_digits(s, t)) layout.threads.push_back(digit);
  return layout;
}

Layout operand_layout(const Schedule& s, const Tiling& t, Axis axis) {
  if (s.multiply == MultiplyKind::kFma) {
    const Layout sums = fma_accumulators(s, t).broadcast(ir::other(axis));
    Layout layout = {as_operand_rows(sums.threads, axis), as_operand_rows(sums.registers, axis)};
    std::vector<Digit>& digits = layout.registers;
    digits.insert(inner_axis(s, t.sides[axis]) == kCol ? digits.begin() : digits.end(), {t.slice, kCol, 1});
    return layout;
  }
  const int word = 4 / size_of(t.sides[axis].type);
  const Digit halves = {t.slice / (4 * word), kCol, 4 * word};
  Layout layout = {.threads = {{4, kCol, word}, {8, kRow, 1}}};
  for (const Digit& digit : as_operand_rows(warp_digits(s, t), axis)) layout.threads.push_back(digit);
  if (axis == kCol) {
    layout.registers = {{word, kCol, 1}, halves, {t.warp_tile[kCol] / 8, kRow, 8}};
  } else if (s.multiply == MultiplyKind::kMma) {
    layout.registers = {{word, kCol, 1}, {2, kRow, 8}, halves, {t.warp_tile[kRow] / 16, kRow, 16}};
  } else {  // wgmma takes one atom's rows, through a whole step.
    layout.registers = {{word, kCol, 1}, {2, kRow, 8}, halves, {s.tile[2] / t.slice, kCol, t.slice}};
  }
  return layout;
}

std::optional<Layout> copy_layout(const Side& side, int threads) {
  const ir::SharedLayout& shared = side.shared;
  if (shared.inner == side.access.inner)
    return Layout::coalesced(shared.shape, shared.inner, side.access.vector, threads);
  // A transposing copy takes one 32-byte sector of each row, so that its stores spread over the banks.
  const int vector = side.async ? 1 : side.access.vector;
  const auto narrow =
      Layout::coalesced(shared.shape, kCol, vector, threads, 32 / (vector * shared.element_bytes));
  return narrow ? narrow : Layout::coalesced(shared.shape, kCol, vector, threads);
}

int tma_box_lines(const Side& side) {
  const int lines = side.shared.lines() / side.multicast;
  return lines / ceil_div(lines, 256);
}

}  // namespace tw
