#include "plan/endings.h"

#include <fmt/core.h>

#include <algorithm>

#include "plan/fragments.h"

namespace tw {

using ir::Expr;

EndingPlanner::EndingPlanner(Plan& plan, const Matrices& matrices, LaunchBuilder& launch, ir::Layout layout,
                             const Draft* draft, std::span<const ChunkRun> chunks)
    : plan_(plan),
      matrices_(matrices),
      launch_(launch),
      layout_(std::move(layout)),
      draft_(draft),
      chunks_(chunks),
      swap_(draft != nullptr && plan.schedule.swap) {}

std::vector<Ending> EndingPlanner::of_formula() {
  const Problem& p = plan_.problem;
  std::vector<Ending> endings;
  for (const Section& section : p.formula->sections) {
    Ending& ending = endings.emplace_back(section.epilogue, p.epilogue_type());
    for (const int slot : section.inputs) ending.inputs.push_back(input(slot));
    if (!matrices_.scales.empty()) {
      ending.epilogue = ending.epilogue.with_scaled_products(ending.inputs.size());
      ending.inputs.push_back(scales(0));
      for (const int slot : section.rights) ending.inputs.push_back(scales(slot));
    }
    for (const int slot : section.outputs) {
      ending.outputs.push_back(p.tensor(slot).fold ? folded(slot) : stored(matrices_.by_slot[slot]));
      if (draft_ && draft_->guests[slot] > 0)
        ending.outputs.back().guest = draft_->guests[slot] - section.inputs[0];
    }
  }
  return endings;
}

Ending EndingPlanner::of_partial_sums(std::span<const HostMatrix> partial_sums) {
  Ending ending = {Epilogue::of_sums(static_cast<int>(partial_sums.size()))};
  for (HostMatrix matrix : partial_sums) {
    const Axis inner = matrix.access.inner;
    matrix.extents[inner] = matrix.strides[ir::other(inner)];  // So that TMA clips at whole 16 bytes.
    ending.outputs.push_back(stored(matrix));
  }
  return ending;
}

EpilogueInput EndingPlanner::input(int slot) {
  const HostMatrix matrix = matrices_.by_slot[slot].transposed(swap_);
  EpilogueInput input = {plan_.problem.tensor(slot).name};
  if (plan_.problem.views[slot].is_scalar) {
    const DType type = plan_.problem.epilogue_type();
    input.scalar = {launch_.argument(matrix.name, register_type(type), matrix.base)};
    if (is_complex(type))
      input.scalar.push_back(
          launch_.argument(matrix.name + "_imag", register_type(type), {imaginary_slot(slot)}));
    return input;
  }
  input.is_conjugate = plan_.problem.views[slot].is_conjugate;
  if (draft_) input.route = draft_->routes[slot];
  input.matrix = input.route == Route::kStaged ? in_chunks(matrix) : launch_.for_threads(matrix);
  return input;
}

// Sections share the left operand's.
const EpilogueInput& EndingPlanner::scales(int slot) {
  const HostMatrix& matrix = matrices_.scales[slot];
  if (!scales_.contains(slot))
    scales_[slot] = {matrix.name, {}, launch_.for_threads(matrix.transposed(swap_))};
  return scales_[slot];
}

EpilogueOutput EndingPlanner::stored(HostMatrix matrix) {
  matrix = matrix.transposed(swap_);
  if (!draft_) return {launch_.for_threads(matrix)};
  const bool is_ragged = matrix.access.vector * size_of(matrix.type) < 16;
  matrix.access.vector = std::min(matrix.access.vector, draft_->loop.vector / size_of(matrix.type));
  if (draft_->finish.store != StoreKind::kTma) return {launch_.for_threads(matrix)};
  EpilogueOutput output = {in_chunks(matrix)};
  matrix.name += "_end";
  if (is_ragged) output.ragged_end = launch_.for_threads(matrix);
  return output;
}

GlobalMatrix EndingPlanner::in_chunks(const HostMatrix& matrix) {
  GlobalMatrix global = launch_.for_tma(matrix);
  for (const ChunkRun& run : chunks_) {
    const ir::SharedLayout shared = chunk_in_shared(run.width, matrix.type, matrix.access.inner);
    global.maps.push_back(
        launch_.tensor_map(fmt::format("{}_map_{}", matrix.name, run.width), matrix, shared, shared.lines()));
  }
  return global;
}

EpilogueOutput EndingPlanner::folded(int slot) {
  const Tensor& tensor = plan_.problem.tensor(slot);
  const bool removes_rows = tensor.fold->axis == 0;
  const Axis axis = removes_rows != swap_ ? kRow : kCol;
  const HostMatrix output = matrices_.by_slot[slot].transposed(!removes_rows);
  const Expr extent = removes_rows ? matrices_.m : matrices_.widths[tensor.section];
  const Expr lines = ir::ceil_div(extent, layout_.extent(axis)) * warps_along(layout_, axis).count;
  HostMatrix partials = allocate(plan_, output.name + "_partials", DType::kF32, {lines, output.extents[kCol]},
                                 kCol, matrices_.batch);
  partials.access.vector = 1;
  folds.push_back({tensor.fold->kind, partials, output});
  return {launch_.for_threads(partials.transposed(axis == kCol)), axis};
}

Expr may_be_in_place(const Problem& problem, const Matrices& matrices) {
  Expr may = ir::boolean(false);
  for (const int slot : problem.slots(Role::kInput)) {
    if (problem.views[slot].is_scalar) continue;
    const HostMatrix& input = matrices.by_slot[slot];
    const auto is_as_wide = [&](int output) {
      return size_of(problem.views[output].type) == size_of(input.type);
    };
    if (std::ranges::none_of(problem.slots(Role::kOutput), is_as_wide)) continue;
    const auto matches = [&](Axis axis) {
      return input.strides[axis].is(0) ? equal(input.extents[axis], 1) : ir::boolean(true);
    };
    may = may || (matches(kRow) && matches(kCol));
  }
  return may;
}

}  // namespace tw
