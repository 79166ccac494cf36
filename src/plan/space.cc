#include "plan/space.h"

#include <algorithm>
#include <cmath>

#include "plan/presets.h"
#include "support/math.h"

namespace tw {
namespace {

using Visit = std::function<void(const Schedule&, const Tiling&)>;

class Space {
 public:
  Space(const Problem& problem, const Target& target, const Visit& visit)
      : problem_(problem), target_(target), visit_(visit) {}

  Schedule start(std::string_view name) const { return adapt(preset(name), problem_, target_); }

  // Offers a kernel, and the splits of k that would put idle SMs to work.
  bool offer_with_splits(Schedule s) const {
    const std::optional<Tiling> whole = offer(s);
    if (!whole) return false;
    const int64_t blocks = whole->tiles[kRow] * whole->tiles[kCol] * problem_.batch * whole->cluster_blocks;
    const int64_t most = std::min(resident_blocks(target_, s.blocks, 1) / blocks, whole->steps / 2);
    for (const int64_t split : {most, most / 2}) {
      s.split = static_cast<int>(split);
      if (split > 1) offer(s);
    }
    s.reduce = ReduceKind::kCluster;
    for (const int split : {2, 3, 4, 6, 8}) {
      s.split = split;
      if (split <= most && 3 * split > std::min<int64_t>(most, 8) && s.loader == LoaderKind::kTma) offer(s);
    }
    return true;
  }

  void offer_wgmma_tiles() const {
    Schedule s = start("wgmma");
    for (const bool swap : {false, true}) {
      const Extents extents = swap ? Extents{problem_.n, problem_.m} : Extents{problem_.m, problem_.n};
      for (const auto& [rows, pingpong] : {std::pair{64, false}, {128, false}, {192, false}, {256, false}, {64, true}, {128, true}}) {
        if (rows - 64 >= extents[kRow]) continue;
        for (int cols = 8, last = 0; cols <= 256 && last < extents[kCol]; last = cols, cols += std::min(cols, 16)) {
          s.swap = swap;
          s.tile = {rows, cols, 0};
          s.pingpong = pingpong;
          const int64_t tiles = ceil_div(extents[kRow], rows) * ceil_div(extents[kCol], cols) * problem_.batch;
          const bool many_waves = tiles + problem_.groups > target_.usable_sms();
          if (pingpong && !many_waves) continue;
          for (const ir::Shape cluster : {ir::Shape{1, 1}, {2, 1}, {1, 2}}) {
            s.cluster = cluster;
            if (rows * (cluster[kRow] - 1) >= extents[kRow] || cols * (cluster[kCol] - 1) >= extents[kCol]) continue;
            s.defer = false;
            if (!offer_with_splits(s)) break;
            s.defer = true;
            if (many_waves && !pingpong) offer(s);
          }
        }
      }
    }
  }

  // Returns whether any was legal.
  bool offer_tiles(std::string_view name, std::initializer_list<std::array<int, 6>> tiles) const {
    bool any = false;
    for (const auto& [rows, cols, depth, warps_down, warps_across, blocks] : tiles) {
      Schedule s = start(name);
      s.tile = {rows, cols, depth};
      s.warps = {warps_down, warps_across};
      s.blocks = blocks;
      for (const bool repack : {false, true}) {
        s.repack = repack;
        any |= offer_with_splits(s);
        if (std::ranges::all_of(make_tiling(problem_, fit(s, problem_, target_), target_).sides,
                                [](const Side& side) { return side.source.tma; }))
          break;
      }
    }
    return any;
  }

 private:
  std::optional<Tiling> offer(Schedule s) const {
    // A wave of tiles reads the least when it is square.
    const double wave = 1.0 * target_.usable_sms() * s.blocks;
    s.band = std::max(2, static_cast<int>(std::lround(std::sqrt(wave * s.tile[kCol] / s.tile[kRow]) / s.cluster[kRow])));
    s = fit(s, problem_, target_);
    Tiling tiling = make_tiling(problem_, s, target_);
    if (!tiling.refusal.empty()) return std::nullopt;
    visit_(s, tiling);
    return tiling;
  }

  const Problem& problem_;
  const Target& target_;
  const Visit& visit_;
};

}  // namespace

void for_each_schedule(const Problem& problem, const Target& target, Breadth /*breadth*/, const Visit& visit) {
  const Space space(problem, target, visit);
  const bool plain_f32 = problem.a.type == DType::kF32 && problem.precision == Precision::kFma;
  if (target.sm == 90 && !plain_f32) space.offer_wgmma_tiles();
  const int depth = 128 / size_of(problem.a.type);
  if (space.offer_tiles("mma-pipelined", {{128, 128, depth / 2, 2, 2, 2}, {128, 256, depth / 2, 2, 4, 1}, {128, 64, depth / 2, 2, 2, 2},
                                          {64, 64, depth, 2, 2, 2}, {32, 64, depth, 1, 4, 2}, {16, 32, 2 * depth, 1, 4, 2}}))
    return;
  space.offer_tiles("fma", {{128, 128, 8, 2, 2, 2}, {128, 256, 8, 2, 4, 1}, {128, 64, 8, 2, 2, 3}, {64, 128, 8, 2, 2, 3},
                            {64, 64, 16, 2, 2, 4}, {32, 32, 16, 2, 1, 8}, {8, 64, 16, 1, 2, 8}});
}

}  // namespace tw
