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
            s.tile[2] = s.stages = 0;
            if (!offer_with_splits(s)) break;
            s.defer = true;
            if (many_waves && !pingpong) offer(s);
            s.defer = false;
            if (rows + cols > 224 || pingpong) continue;
            // Small tiles take deeper steps, and may leave half of the SM for the next kernel to start in.
            for (const int line_bytes : {128, 256}) {
              s.tile[2] = line_bytes / size_of(problem_.a.type);
              s.stages = 0;
              if (line_bytes > 128) offer_with_splits(s);
              s.stages = stages_in_half(s);
              if (s.stages >= 4 && s.stages <= 8) offer_with_splits(s);
            }
          }
        }
      }
    }
  }

  // With k outermost TMA feeds the FMA units best, even at the price of a transposing repack.
  void offer_fma_behind_tma() const {
    for (const auto& [rows, cols, down, across] : {std::array{128, 256, 2, 4}, {256, 128, 4, 2}, {128, 224, 8, 1}, {128, 192, 4, 2}, {192, 128, 4, 2}, {128, 160, 8, 1}, {128, 128, 4, 2}, {128, 128, 2, 2}, {128, 64, 2, 2}, {64, 128, 2, 2}, {64, 64, 2, 2}}) {
      Schedule s = start("fma");
      s.loader = LoaderKind::kTma;
      s.tile = {rows, cols, rows * cols > 128 * 128 || down * across == 4 ? 16 : 32};
      s.warps = {down, across};
      s.blocks = 1;
      s.stages = 6;
      s.persistent = true;
      for (const bool transpose : {true, false}) {
        s.transpose = transpose;
        offer_with_splits(s);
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
  int stages_in_half(Schedule s) const {
    s.stages = 0;
    s.blocks = 2;
    return fit(s, problem_, target_).stages;
  }

  std::optional<Tiling> offer(Schedule s) const {
    // A wave of tiles reads the least when it is square.
    const double wave = 1.0 * target_.usable_sms() * s.blocks;
    s.band = std::max(2, static_cast<int>(std::lround(std::sqrt(wave * s.tile[kCol] / s.tile[kRow]) / s.cluster[kRow])));
    s = fit(s, problem_, target_);
    if (s.loader == LoaderKind::kTma)
      s.lookahead = std::max(s.tile[kRow], s.tile[kCol]) * s.tile[2] * size_of(problem_.a.type) > 16384 ? 2 : 4;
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
  if (target.sm == 90) plain_f32 ? space.offer_fma_behind_tma() : space.offer_wgmma_tiles();
  const int depth = 128 / size_of(problem.a.type);
  if (space.offer_tiles("mma-pipelined", {{128, 128, 0, 2, 2, 2}, {128, 256, 0, 2, 4, 1}, {128, 64, 0, 2, 2, 2},
                                          {64, 64, depth, 2, 2, 2}, {32, 64, depth, 1, 4, 2}, {16, 32, 2 * depth, 1, 4, 2}}))
    return;
  space.offer_tiles("fma", {{128, 128, 8, 2, 2, 2}, {128, 256, 8, 2, 4, 1}, {64, 128, 8, 1, 2, 4}, {64, 128, 8, 2, 2, 3},
                            {64, 64, 16, 2, 2, 4}, {32, 32, 16, 2, 1, 8}, {8, 64, 16, 1, 2, 8}});
}

}  // namespace tw
