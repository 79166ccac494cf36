#include "plan/side_launches.h"

#include <algorithm>

namespace tw {
namespace {

using ir::Expr;
using ir::Layout;

ir::Shape oriented(Axis inner, int along, int lines) {
  return inner == kCol ? ir::Shape{lines, along} : ir::Shape{along, lines};
}

LaunchBuilder::Walk walk_over(const HostMatrix& matrix, ir::Shape tile) {
  return {.tile = tile,
          .extents = {{{matrix.extents[kRow]}, {matrix.extents[kCol]}}},
          .batch = matrix.batch,
          .prefix = matrix.name + "_"};
}

}  // namespace

void plan_scales(Plan& plan, std::span<const Repacked> all) {
  constexpr int kThreads = 32 * ScaleKernel::kLines;
  LaunchBuilder launch(plan, "find_scales");
  ScaleKernel kernel = {.k = launch.count("k", all[0].source.extents[kCol])};
  std::vector<LaunchBuilder::Walk> walks;
  for (const auto& [source, parts, scales] : all) {
    const Layout load = *Layout::coalesced({ScaleKernel::kLines, kThreads}, source.access.inner,
                                           source.access.vector, kThreads, 32);
    kernel.jobs.push_back({{}, launch.for_threads(source), launch.for_threads(*scales), load});
    walks.push_back(walk_over(*scales, {ScaleKernel::kLines, 1}));
  }
  const std::vector<TileOrder> orders = launch.tile_orders(walks);
  for (size_t i = 0; i < orders.size(); ++i) kernel.jobs[i].order = orders[i];
  plan.launches.push_back(std::move(launch).finish(std::move(kernel), kThreads, 16 * kThreads));
}

HostMatrix plan_quantize(Plan& plan, const HostMatrix& source, const HostMatrix& codes) {
  constexpr int kThreads = 128, kVector = 16;  // Zeros then fill the last vector that the product reads.
  constexpr ir::Shape kTile = {kThreads * kVector / kFoundDepth, kFoundDepth};
  HostMatrix scales =
      allocate(plan, source.name + "_scales", DType::kF32,
               {source.extents[kRow], count_blocks(source.extents[kCol], kFoundDepth)}, kRow, source.batch);
  scales.access = {kRow};
  LaunchBuilder launch(plan, "quantize");
  QuantizeKernel kernel = {launch.tile_orders({walk_over(source, kTile)})[0],
                           *Layout::coalesced(kTile, kCol, kVector, kThreads), launch.for_threads(source),
                           launch.for_threads(codes), launch.for_threads(scales)};
  plan.launches.push_back(std::move(launch).finish(std::move(kernel), kThreads, 0));
  return scales;
}

void plan_repack(Plan& plan, std::span<const Repacked> all) {
  constexpr int kThreads = 256;
  LaunchBuilder launch(plan, "repack");
  RepackKernel repack;
  std::vector<LaunchBuilder::Walk> walks;
  int shared_bytes = 0;
  for (const auto& [source, parts, scales] : all) {
    const Axis from = source.access.inner, to = parts[0].access.inner;
    const int size = size_of(source.type);
    // Short lines come many to a tile.
    const int line = from == to && ir::evaluate(source.extents[to], plan.bindings()) * size <= 64 ? 64 : 512;
    const int side = is_wide(source.type) ? 32 : 64;
    const ir::Shape tile = from == to ? oriented(to, line / size, 8192 / line) : ir::Shape{side, side};
    walks.push_back(walk_over(source, tile));
    RepackKernel::Copy copy = {
        .source = launch.for_threads(source),
        .load = *Layout::coalesced(tile, from, source.access.vector, kThreads),
        .shared = {tile, from, size, tile[from] * size, from == to ? 0 : std::max(size, 4)},
        .store = *Layout::coalesced(tile, to, parts[0].access.vector, kThreads)};
    if (from == to && source.access.vector * size == 16) copy.load = copy.store;
    if (scales) copy.scales = launch.for_threads(*scales);
    for (const HostMatrix& part : parts) copy.parts.push_back(launch.for_threads(part));
    shared_bytes = std::max(shared_bytes, copy.shared.bytes());
    repack.copies.push_back(std::move(copy));
  }
  const std::vector<TileOrder> orders = launch.tile_orders(walks);
  for (size_t i = 0; i < orders.size(); ++i) repack.copies[i].order = orders[i];
  plan.launches.push_back(std::move(launch).finish(std::move(repack), kThreads, shared_bytes));
}

std::vector<OpenFold> plan_reduction(Plan& plan, const Matrices& matrices, const Expr& splits,
                                     const std::vector<std::vector<HostMatrix>>& partial_sums,
                                     int split_count) {
  constexpr int kThreads = 128;
  const Problem& p = plan.problem;
  const Axis inner = (splits.is(0) ? matrices.by_slot[p.out_slot()] : partial_sums[0][0]).access.inner;
  const int team = reduces_in_teams(p, split_count) ? 32 : 0;
  // Each warp leaves a line for a fold to read, so it should take many.
  const int lines = !p.formula->has_folds() ? 4 : splits.is(0) ? 32 : 16;
  const ir::Shape tile = team > 0 ? oriented(inner, 4, 1) : oriented(inner, 128, lines);
  LaunchBuilder launch(plan, "reduce");
  ReductionKernel reduction = {
      .order = launch.tile_order({.tile = tile,
                                  .extents = {{{matrices.m}, matrices.widths}},
                                  .batch = matrices.batch,
                                  .resident = p.groups == 0 ? plan.target.sm_limit : plan.target.usable_sms(),
                                  .groups = matrices.groups,
                                  .team = team,
                                  .teams = team > 0 ? kThreads / team : 1}),
      .layout = *Layout::coalesced(tile, inner, 4, team > 0 ? 1 : kThreads),
      .sum_type = info_of(p.a().type).sums,
      .splits = launch.count("partial_sum_count", splits)};
  for (const std::vector<HostMatrix>& section : partial_sums) {
    std::vector<GlobalMatrix>& products = reduction.partial_sums.emplace_back();
    for (const HostMatrix& matrix : section) products.push_back(launch.for_threads(matrix));
  }
  EndingPlanner endings(plan, matrices, launch, reduction.layout);
  reduction.endings = endings.of_formula();
  plan.launches.push_back(std::move(launch).finish(std::move(reduction), kThreads, 0));
  return std::move(endings.folds);
}

void plan_folds(Plan& plan, std::span<const OpenFold> folds) {
  if (folds.empty()) return;
  constexpr int kThreads = 32 * FoldKernel::kWarps;
  LaunchBuilder launch(plan, "fold");
  FoldKernel kernel;
  std::vector<LaunchBuilder::Walk> walks;
  for (const auto& [kind, partials, output] : folds) {
    const Expr lines = launch.count(output.name + "_lines", partials.extents[kRow]);
    kernel.jobs.push_back({kind,
                           {},
                           lines,
                           lines.is(0) ? GlobalMatrix() : launch.for_threads(partials),
                           launch.for_threads(output)});
    walks.push_back(walk_over(output, {1, 32}));
  }
  const std::vector<TileOrder> orders = launch.tile_orders(walks);
  for (size_t i = 0; i < orders.size(); ++i) kernel.jobs[i].order = orders[i];
  plan.launches.push_back(std::move(launch).finish(std::move(kernel), kThreads, 2 * 4 * kThreads));
}

}  // namespace tw
