#include <fmt/core.h>

#include "plan/plan.h"

namespace tw {
namespace {

std::string describe(const Side& side, const Tensor& first) {
  std::string text = fmt::format("    {}: {}, {} inner", first.name, name_of(side.type),
                                 side.access.inner == kCol ? "k" : "m or n");
  const ir::SharedLayout& shared = side.shared;
  if (shared.line_bytes > 0) {
    text += fmt::format("; {} x {} B at {} in a stage, lines of {} B", side.tiles(), side.tile_bytes,
                        side.offset, shared.line_bytes);
  }
  if (shared.swizzle_bytes() > 0) text += ", swizzled";
  if (shared.padding > 0) text += fmt::format(" + {} B of padding", shared.padding);
  if (side.multicast > 1) text += fmt::format(", multicast to {} blocks", side.multicast);
  if (!first.map.defined()) text += fmt::format("; {} B accesses", side.access.vector * size_of(side.type));
  return text + "\n";
}

std::string describe(const Product& product, const Schedule& schedule) {
  const Tiling& t = product.tiling;
  std::string text = fmt::format("    {}x{} tiles, each of {} splits in {} steps, {} terms a step\n",
                                 t.tiles[kRow], t.tiles[kCol], t.splits, t.steps, product.terms.size());
  text += fmt::format("    {} stages of {} B; {}x{} sums a warp, {} a thread\n", schedule.stages,
                      t.stage_bytes, t.warp_tile[kRow], t.warp_tile[kCol], t.sums);
  for (const Axis axis : {kRow, kCol}) text += describe(t.sides[axis], product.operands[axis].front());
  if (t.staging.input)
    text += fmt::format("    {}: loaded by TMA into the store's buffers\n",
                        product.output.inputs[*t.staging.input].name);
  text += fmt::format("    {}: {}, ", product.output.tensor.name, name_of(t.out_type));
  if (t.store == StoreKind::kDirect) return text + "stored from registers\n";
  return text + fmt::format("stored {} in {} chunks a warp, through {} buffers at {}\n",
                            t.store == StoreKind::kTma ? "by TMA" : "by threads", t.staging.chunks,
                            t.staging.buffers, t.staging.offset);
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
                    launch.name, ir::evaluate(launch.blocks, bindings), launch.threads, launch.cluster,
                    launch.shared_bytes);
    if (const auto* product = std::get_if<Product>(&launch.work)) text += describe(*product, plan.schedule);
  }
  return text;
}

}  // namespace tw
