#include "kernel/loader.h"

namespace tw {
namespace {

// Such an operand, like the weights of a short product, should not push the other out of L2.
Expr is_read_once(const Product& product, Axis axis) {
  const TileOrder& order = product.order;
  const Axis across = ir::other(axis);
  if (order.per_matrix && order.splits.value.is(1) && !product.operands[axis][0].batched)
    return ir::boolean(false);
  const int span = order.tile[across] * order.cluster[across];
  if (!order.groups || axis == kRow) return order.extents[across] <= span;
  return order.extents[kRow] / (span / 2) <= order.groups->count;  // Few groups are twice the average.
}

// The mask of the cluster's blocks that share a side's tile. Ranks run down the cluster's columns.
Expr receivers_of(KernelBuilder& b, const TileOrder& order, Axis axis) {
  const auto [down, across] = order.cluster;
  if (down == 1 || across == 1) return (1 << down * across) - 1;
  const Expr is_first = equal(place_in_cluster(b, order, axis), 0);
  return b.let("receivers",
               axis == kRow ? select(is_first, 0b0101, 0b1010) : select(is_first, 0b0011, 0b1100));
}

}  // namespace

Stage<GlobalTile> operands_of(KernelBuilder& b, const Schedule& schedule, const Product& product,
                              const Tile& tile) {
  const int depth = schedule.tile[2];
  const Expr first_k = b.let("first_k", tile.split * product.steps * depth, {0, product.k->facts.hi});
  const Expr k_left =
      b.let("k_left", tile.split.is(0) ? product.k : min(product.k - first_k, product.steps * depth),
            {1, kMaxExtent});
  Stage<GlobalTile> operands;
  for (const Axis axis : {kRow, kCol}) {
    for (const Tensor& tensor : product.operands[axis]) {
      operands[axis].push_back(
          GlobalTile::at(b, tensor, tile.batch, {tile.origin[axis], first_k}, {tile.left[axis], k_left}));
      operands[axis].back().edges[kRow] = GlobalTile::Edge::kClamp;
    }
  }
  return operands;
}

Stage<GlobalTile> at_depth(Stage<GlobalTile> operands, const Expr& k) {
  for (std::vector<GlobalTile>& side : operands) {
    for (GlobalTile& tile : side) tile = tile.moved({0, k});
  }
  return operands;
}

ThreadLoader::ThreadLoader(KernelBuilder& b, const Schedule& schedule, const Product& product,
                           const Tile& tile)
    : b_(b),
      schedule_(schedule),
      tiling_(product.tiling),
      any_async_(tiling_.sides[kRow].async || tiling_.sides[kCol].async),
      operands_(operands_of(b, schedule, product, tile)) {
  for (const Axis axis : {kRow, kCol}) {
    const Side& side = tiling_.sides[axis];
    if (side.async) continue;
    const FragmentFormat format =
        FragmentFormat::as_loaded(*copy_layout(side, tiling_.threads), side.type, side.access);
    for (const Tensor& tensor : product.operands[axis])
      in_flight_[axis].push_back(Fragment::declare(b, tensor.name + "_copy", format));
  }
}

void ThreadLoader::start(const Expr& step, const Stage<SharedTile>& to) {
  const Stage<GlobalTile> from = at_depth(operands_, step * schedule_.tile[2]);
  for (const Axis axis : {kRow, kCol}) {
    const Side& side = tiling_.sides[axis];
    for (size_t i = 0; i < from[axis].size(); ++i) {
      if (side.async) {
        copy_async(b_, to[axis][i], from[axis][i], *copy_layout(side, tiling_.threads));
      } else {
        load(b_, in_flight_[axis][i], from[axis][i]);
      }
    }
  }
  if (any_async_) b_.emit(isa::kCopyAsyncCommit);
}

void ThreadLoader::finish(const Stage<SharedTile>& to) {
  for (const Axis axis : {kRow, kCol}) {
    for (size_t i = 0; i < in_flight_[axis].size(); ++i) store(b_, to[axis][i], in_flight_[axis][i]);
  }
}

void ThreadLoader::wait(int pending) {
  if (any_async_) b_.emit(isa::copy_async_wait(pending));
  b_.emit(isa::kSyncBlock);
}

TmaLoader::TmaLoader(KernelBuilder& b, const Schedule& schedule, const Product& product)
    : b_(b), schedule_(schedule), product_(product) {
  for (const Axis axis : {kRow, kCol}) {
    share_[axis] = place_in_cluster(b, product.order, ir::other(axis));
    receivers_[axis] = receivers_of(b, product.order, axis);
    policy_[axis] =
        b.let(product.operands[axis][0].name + "_policy",
              select(is_read_once(product, axis), call(isa::kEvictFirst, {}), call(isa::kEvictAsUsual, {})));
    for (const Tensor& tensor : product.operands[axis]) b.emit(isa::kTmaPrefetchMap, {tensor.map});
  }
}

Expr TmaLoader::depth_of(const Tile& tile, const Expr& step) {
  return b_.let("k", (tile.split * product_.steps + step) * schedule_.tile[2]);
}

void TmaLoader::for_each_box(Axis axis, const Tile& tile, const Expr& k, const BoxBody& body) {
  const std::vector<SharedTile> tiles = stage_at(product_.tiling, 0)[axis];
  const Side& side = product_.tiling.sides[axis];
  const Axis inner = side.shared.inner;
  const Axis outer = ir::other(inner);
  const int lines = side.shared.lines() / side.multicast;
  for (size_t i = 0; i < tiles.size(); ++i) {
    const Tensor& tensor = product_.operands[axis][i];
    b_.unrolled("panel", side.shared.panels(), [&](const Expr& panel) {
      b_.unrolled("box", lines / tma_box_lines(side), [&](const Expr& box) {
        Coord at;
        at[inner] = panel * side.shared.line_elements();
        at[outer] = share_[axis] * lines + box * tma_box_lines(side);
        const Coord position = Coord{tile.origin[axis], k} + at;
        body({tensor.map, position[inner], position[outer], tensor.batched ? tile.batch : 0},
             tiles[i].base + side.shared.unswizzled_offset(at));
      });
    });
  }
}

void TmaLoader::prefetch_to_l2(const Tile& tile, const Lookahead& lookahead) {
  b_.comment("A prefetch reads nothing early: L2 stays coherent with what the previous kernel still writes.");
  for (const Axis axis : {kRow, kCol}) {
    const Axis across = ir::other(axis);
    const Expr place = tile.origin[across] / (schedule_.tile[across] * schedule_.cluster[across]);
    const Expr turn = b_.let("turn", place % lookahead.sharers[axis]);
    b_.loop("step", turn, lookahead.steps, lookahead.sharers[axis], [&](const Expr& step) {
      for_each_box(axis, tile, depth_of(tile, step),
                   [&](std::vector<Expr> box, const Expr&) { b_.emit(isa::kTmaPrefetch, std::move(box)); });
    });
  }
}

void TmaLoader::load(const Tile& tile, const Expr& step, const Expr& stage_address, const Expr& barrier) {
  // Whole boxes count, past the matrix's edge too, and so do those that other blocks send.
  int bytes = 0;
  for (const Side& side : product_.tiling.sides) bytes += side.tiles() * side.shared.bytes();
  b_.emit(isa::kBarrierExpect, {barrier, bytes});
  const Expr k = depth_of(tile, step);
  for (const Axis axis : {kRow, kCol}) {
    const int blocks = product_.tiling.sides[axis].multicast;

    for_each_box(axis, tile, k, [&](std::vector<Expr> operands, const Expr& offset) {
      operands.insert(operands.end(), {stage_address + offset, barrier, policy_[axis]});
      if (blocks > 1) operands.push_back(receivers_[axis]);
      b_.emit(blocks > 1 ? isa::kTmaMulticast : isa::kTmaLoad, std::move(operands));
    });
  }
}

}  // namespace tw
