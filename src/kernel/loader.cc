#include "kernel/loader.h"

#include <algorithm>

namespace tw {
namespace {

// Such an operand, like the weights of a short product, should not push the other out of L2.
Expr is_read_once(const ProductKernel& product, Axis axis) {
  const TileOrder& order = product.order;
  const Axis across = ir::other(axis);
  const GlobalMatrix& matrix = product.operands[0][axis][0];
  if (order.per_matrix && order.splits.value.is(1) && (matrix.batch_stride.is(0) || !matrix.jumps.empty()))
    return ir::boolean(false);
  const int span = order.tile[across] * order.cluster[across];
  if (order.spans[across].size() > 1) return ir::boolean(false);
  if (!order.groups || axis == order.groups->axis) return order.spans[across][0].extent <= span;
  return order.spans[across][0].extent / (span / 2) <=
         order.groups->count;  // Few groups are twice the average.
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

std::vector<GlobalMatrix> for_section(KernelBuilder& b, const std::vector<Stage<GlobalMatrix>>& sections,
                                      const Tile& tile, Axis axis) {
  std::vector<GlobalMatrix> matrices = sections[0][axis];
  for (size_t i = 0; i < matrices.size(); ++i) {
    const auto choose = [&](const char* suffix, const auto& field) {
      if (!field(matrices[i]).defined()) return;
      const auto of_section = [&](int section) { return field(sections[section][axis][i]); };
      field(matrices[i]) = b.let(matrices[i].name + suffix, tile.by_section(sections.size(), of_section));
    };
    choose("_start", [](auto& matrix) -> auto& { return matrix.address; });
    choose("_line_stride", [](auto& matrix) -> auto& { return matrix.strides[kRow]; });
    choose("_k_stride", [](auto& matrix) -> auto& { return matrix.strides[kCol]; });
    choose("_batch_stride", [](auto& matrix) -> auto& { return matrix.batch_stride; });
    for (size_t j = 0; j < matrices[i].jumps.size(); ++j)
      choose("_batch_jump", [j](auto& matrix) -> auto& { return matrix.jumps[j].distance; });
    if (!matrices[i].maps.empty()) choose("_map", [](auto& matrix) -> auto& { return matrix.maps[0]; });
  }
  return matrices;
}

Stage<GlobalTile> operands_of(KernelBuilder& b, const ProductKernel& product, const Tile& tile) {
  Stage<GlobalTile> operands;
  for (const Axis axis : {kRow, kCol}) {
    const int packing = product.loop.feeds[axis].packing();
    for (const GlobalMatrix& matrix : for_section(b, product.operands, tile, axis)) {
      operands[axis].push_back(GlobalTile::at(b, matrix, tile.batch,
                                              {tile.origin[axis], tile.first_k / packing},
                                              {tile.left[axis], stored_depth(tile.depth, packing)}));
      operands[axis].back().edges[kRow] = GlobalTile::Edge::kClamp;
    }
  }
  return operands;
}

Stage<GlobalTile> at_depth(const Mainloop& loop, Stage<GlobalTile> operands, const Expr& k) {
  for (const Axis axis : {kRow, kCol}) {
    for (GlobalTile& tile : operands[axis]) tile = tile.moved({0, k / loop.feeds[axis].packing()});
  }
  return operands;
}

ThreadLoader::ThreadLoader(KernelBuilder& b, const ProductKernel& product, const Tile& tile)
    : b_(b),
      loop_(product.loop),
      threads_(product.resources.threads),
      any_async_(loop_.feeds[kRow].async || loop_.feeds[kCol].async),
      operands_(operands_of(b, product, tile)) {
  for (const Axis axis : {kRow, kCol}) {
    const Feed& feed = loop_.feeds[axis];
    if (feed.async) continue;
    const FragmentFormat format =
        FragmentFormat::as_loaded(*copy_layout(feed, threads_), feed.type, feed.access);
    for (const GlobalMatrix& matrix : product.operands[0][axis])
      in_flight_[axis].push_back(Fragment::declare(b, matrix.name + "_copy", format));
  }
}

void ThreadLoader::start(const Expr& step, const Stage<SharedTile>& to) {
  // By name, the depth would not fold into the addresses, and nvcc would spend more on them in each step.
  const Stage<GlobalTile> from = at_depth(loop_, operands_, step * loop_.tile[2]);
  for (const Axis axis : {kRow, kCol}) {
    const Feed& feed = loop_.feeds[axis];
    for (size_t i = 0; i < from[axis].size(); ++i) {
      if (feed.async) {
        copy_async(b_, to[axis][i], from[axis][i], *copy_layout(feed, threads_));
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

TmaLoader::TmaLoader(KernelBuilder& b, const ProductKernel& product)
    : b_(b), loop_(product.loop), product_(product) {
  for (const Axis axis : {kRow, kCol}) {
    share_[axis] = loop_.feeds[axis].multicast > 1 ? place_in_cluster(b, product.order, ir::other(axis)) : 0;
    receivers_[axis] = receivers_of(b, product.order, axis);
    policy_[axis] =
        b.let(product.operands[0][axis][0].name + "_policy",
              select(is_read_once(product, axis), call(isa::kEvictFirst, {}), call(isa::kEvictAsUsual, {})));
    std::vector<Expr> maps;
    for (const Stage<GlobalMatrix>& section : product.operands) {
      for (const GlobalMatrix& matrix : section[axis]) {
        if (std::ranges::count(maps, matrix.maps[0]) == 0)
          b.emit(isa::kTmaPrefetchMap, {maps.emplace_back(matrix.maps[0])});
      }
    }
  }
}

// With groups along k, this is a window: see LaunchBuilder::windowed_map.
TmaLoader::Depth TmaLoader::depth_of(const Tile& tile, const Expr& step) {
  const Expr depth = b_.named("kTileDepth", loop_.tile[2]);
  const Expr k = b_.let("k", tile.first_k + step * depth);
  if (!product_.group_ends.defined()) return {k};
  const Expr left = b_.let("lines_in_group", min(tile.depth - step * depth, depth));
  return {left - depth, k};
}

void TmaLoader::for_each_box(Axis axis, const Tile& tile, const Depth& depth, const BoxBody& body) {
  const std::vector<GlobalMatrix> matrices = for_section(b_, product_.operands, tile, axis);
  const std::vector<SharedTile> tiles = stage_at(b_, loop_, 0)[axis];
  const Feed& feed = loop_.feeds[axis];
  const Axis inner = feed.shared.inner;
  const Axis outer = ir::other(inner);
  const int lines = feed.shared.lines() / feed.multicast;
  for (size_t i = 0; i < tiles.size(); ++i) {
    const GlobalMatrix& matrix = matrices[i];
    b_.unrolled("panel", feed.shared.panels(), [&](const Expr& panel) {
      b_.unrolled("box", lines / tma_box_lines(feed), [&](const Expr& box) {
        Coord at;
        at[inner] = panel * feed.shared.line_elements();
        at[outer] = share_[axis] * lines + box * tma_box_lines(feed);
        const Coord position = Coord{tile.origin[axis], depth.k / feed.packing()} + at;
        body({matrix.maps[0], position[inner] * reals_in(feed.type), position[outer],
              depth.window.defined() ? depth.window : batch_coordinate(matrix, tile.batch)},
             tiles[i].base + feed.shared.unswizzled_offset(at));
      });
    });
  }
}

void TmaLoader::prefetch_to_l2(const Tile& tile, const Lookahead& lookahead) {
  b_.comment("A prefetch reads nothing early: L2 stays coherent with what the previous kernel still writes.");
  for (const Axis axis : {kRow, kCol}) {
    const Axis across = ir::other(axis);
    const Expr place = tile.origin[across] / (tile_size(b_, product_.order, across) * loop_.cluster[across]);
    const Expr turn = b_.let(product_.operands[0][axis][0].name + "_turn", place % lookahead.sharers[axis]);
    b_.loop("step", turn, lookahead.steps, lookahead.sharers[axis], [&](const Expr& step) {
      for_each_box(axis, tile, depth_of(tile, step),
                   [&](std::vector<Expr> box, const Expr&) { b_.emit(isa::kTmaPrefetch, std::move(box)); });
    });
  }
}

void TmaLoader::load(const Tile& tile, const Expr& step, const Expr& stage_address, const Expr& barrier) {
  // Whole boxes count, past the matrix's edge too, and so do those that other blocks send.
  int bytes = 0;
  for (const Feed& feed : loop_.feeds) bytes += feed.tiles() * feed.shared.bytes();
  b_.emit(isa::kBarrierExpect,
          {barrier, bytes == loop_.stage_bytes ? b_.named("kStageBytes", bytes) : bytes});
  const Depth depth = depth_of(tile, step);
  for (const Axis axis : {kRow, kCol}) {
    const int blocks = loop_.feeds[axis].multicast;

    for_each_box(axis, tile, depth, [&](std::vector<Expr> operands, const Expr& offset) {
      operands.insert(operands.end(), {stage_address + offset, barrier, policy_[axis]});
      if (blocks > 1) operands.push_back(receivers_[axis]);
      b_.emit(blocks > 1 ? isa::kTmaMulticast : isa::kTmaLoad, std::move(operands));
    });
  }
}

}  // namespace tw
