#include <fmt/core.h>

#include "plan/draft.h"
#include "plan/plan.h"

namespace tw {
namespace {

std::string describe(const Feed& feed, const GlobalMatrix& first) {
  std::string text = fmt::format("    {}: {}, {} inner", first.name, name_of(feed.type),
                                 feed.access.inner == kCol ? "k" : "m or n");
  const ir::SharedLayout& shared = feed.shared;
  if (shared.line_bytes > 0) {
    text += fmt::format("; {} x {} B at {} in a stage, lines of {} B", feed.tiles(), feed.tile_bytes,
                        feed.offset, shared.line_bytes);
  }
  if (shared.swizzle_bytes() > 0) text += ", swizzled";
  if (shared.padding > 0) text += fmt::format(" + {} B of padding", shared.padding);
  if (feed.multicast > 1) text += fmt::format(", multicast to {} blocks", feed.multicast);
  if (!feed.access.tma) text += fmt::format("; {} B accesses", feed.access.vector * size_of(feed.type));
  return text + "\n";
}

std::string describe(const EpilogueOutput& output, const Ending& ending, const Design& design) {
  const Finish& finish = design.finish;
  std::string text;
  if (output.guest)
    text = fmt::format("    {}: loaded by TMA into the store's buffers\n", ending.inputs[*output.guest].name);
  text += fmt::format("    {}: {}, ", output.matrix.name, name_of(output.matrix.type));
  if (output.folded) return text + "a line from each warp\n";
  if (finish.store == StoreKind::kDirect) return text + "stored from registers\n";
  return text + fmt::format("stored {} in {} chunks a warp, through {} buffers at {}\n",
                            finish.store != StoreKind::kTma ? "by threads"
                            : output.ragged_end             ? "by TMA, with its ragged end by threads,"
                                                            : "by TMA",
                            finish.chunks, finish.buffers, design.resources.buffers_at);
}

std::string describe(const ProductKernel& product, const Grid& grid) {
  const Mainloop& loop = product.loop;
  std::string text =
      fmt::format("    {}x{} tiles, each of {} splits in {} steps, {} terms a step\n", grid.tiles[kRow],
                  grid.tiles[kCol], grid.splits, grid.steps, product.terms.size());
  text += fmt::format("    {} stages of {} B; {}x{} sums a warp, {} a thread\n", loop.stages,
                      loop.stage_bytes, loop.warp_tile[kRow], loop.warp_tile[kCol], loop.sums());
  for (const Axis axis : {kRow, kCol}) text += describe(loop.feeds[axis], product.operands[0][axis][0]);
  for (const Ending& ending : product.endings) {
    for (const EpilogueOutput& output : ending.outputs) text += describe(output, ending, product);
  }
  return text;
}

}  // namespace

std::string to_string(const Plan& plan) {
  const ir::Bindings bindings = plan.bindings();
  std::string text =
      fmt::format("problem    {}\ntarget     {}\nschedule   {}\nworkspace  {} B\n", to_string(plan.problem),
                  plan.target.name(), to_string(plan.schedule), ir::evaluate(plan.workspace_bytes, bindings));
  for (const Launch& launch : plan.launches) {
    text +=
        fmt::format("launch     {}: {} blocks of {} threads, in clusters of {}, with {} B of shared memory\n",
                    launch.kernel.name, ir::evaluate(launch.blocks, bindings), launch.kernel.threads,
                    launch.cluster, launch.shared_bytes);
    if (const auto* product = std::get_if<ProductKernel>(&launch.kernel.work))
      text += describe(*product, make_draft(plan.problem, plan.schedule, plan.target).grid);
  }
  return text;
}

}  // namespace tw
