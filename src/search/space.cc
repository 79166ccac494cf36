#include "search/space.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <span>
#include <utility>

#include "plan/legality.h"
#include "plan/presets.h"
#include "search/cost.h"
#include "support/math.h"

namespace tw {
namespace {

using enum MultiplyKind;

struct BlockTile {
  int rows;
  int cols;
  int depth;  // In elements for FMA, and in bytes for mma.sync, where 0 leaves it to fit().
  ir::Shape warps;
  int blocks = 1;
};

constexpr BlockTile kMmaTiles[] = {{128, 128, 0, {2, 2}, 2}, {128, 256, 0, {2, 4}},
                                   {128, 64, 0, {2, 2}, 2},  {64, 64, 128, {2, 2}, 2},
                                   {32, 64, 128, {1, 4}, 2}, {16, 32, 256, {1, 4}, 2}};
// The rows are the weights, and each warp widens its own.
constexpr BlockTile kWideningMmaTiles[] = {
    {256, 128, 64, {8, 1}},    {128, 128, 0, {8, 1}},    {128, 64, 0, {4, 1}, 2},  {128, 32, 0, {4, 1}, 2},
    {128, 16, 256, {4, 1}, 3}, {64, 16, 256, {4, 1}, 4}, {128, 8, 256, {4, 1}, 3}, {64, 8, 256, {4, 1}, 4}};
constexpr BlockTile kWideningMmaTilesBehindTma[] = {
    {224, 0, 256, {7, 1}, 2}, {192, 0, 256, {12, 1}},  {128, 0, 512, {8, 1}},   {128, 0, 256, {8, 1}, 2},
    {112, 0, 256, {7, 1}, 2}, {64, 0, 512, {4, 1}, 2}, {64, 0, 256, {4, 1}, 2}, {64, 0, 256, {4, 1}, 4}};
constexpr BlockTile kFmaTiles[] = {{128, 128, 8, {2, 2}, 2}, {128, 256, 8, {2, 4}},   {64, 128, 8, {1, 2}, 4},
                                   {64, 128, 8, {2, 2}, 3},  {64, 64, 16, {2, 2}, 4}, {32, 32, 16, {2, 1}, 8},
                                   {8, 64, 16, {1, 2}, 8}};
constexpr BlockTile kFmaTilesBehindTma[] = {
    {128, 256, 16, {2, 4}}, {256, 128, 16, {4, 2}}, {128, 192, 16, {4, 2}}, {192, 128, 16, {4, 2}},
    {128, 160, 16, {8, 1}}, {128, 128, 32, {4, 2}}, {224, 128, 16, {4, 2}}, {160, 128, 16, {4, 2}},
    {128, 128, 16, {2, 2}}, {128, 64, 16, {2, 2}},  {64, 128, 16, {2, 2}},  {64, 64, 16, {2, 2}},
    {32, 256, 32, {2, 4}},  {32, 128, 32, {1, 4}},  {16, 256, 32, {1, 4}},  {16, 128, 32, {1, 4}}};

// For f64 on tensor cores. A warp has at most 64x32 sums, and c128 takes half of the rows. Without TMA,
// another block must keep the tensor cores busy while this one waits at its barrier.
constexpr BlockTile kF64Tiles[] = {{128, 64, 0, {2, 2}, 2}, {64, 64, 0, {2, 2}, 2}, {128, 32, 0, {4, 1}, 2},
                                   {32, 128, 0, {1, 4}, 2}, {64, 32, 0, {2, 2}, 3}, {32, 32, 0, {2, 2}, 4},
                                   {64, 16, 0, {4, 1}, 4},  {16, 64, 0, {1, 4}, 4}};
constexpr BlockTile kF64TilesBehindTma[] = {
    {128, 128, 256, {2, 4}}, {128, 128, 0, {2, 4}}, {128, 96, 0, {4, 2}},   {128, 64, 0, {4, 2}},
    {64, 128, 0, {2, 4}},    {64, 64, 0, {2, 4}},   {64, 64, 0, {2, 2}, 2}, {32, 32, 0, {2, 2}, 2}};

// Whichever side of wgmma it is put on.
bool must_repack(const Draft& draft, Axis axis) {
  return draft.grid.repacked[axis] &&
         (!draft.grid.sources[axis].tma || size_of(draft.loop.feeds[axis].type) == 1);
}

// The cluster of two that shares the larger operand.
ir::Shape pair_for(const Schedule& s) {
  return s.tile[kRow] >= s.tile[kCol] ? ir::Shape{1, 2} : ir::Shape{2, 1};
}

Schedule with_tile(Schedule s, const BlockTile& tile, int depth) {
  s.tile = {tile.rows, tile.cols, depth};
  s.warps = tile.warps;
  s.blocks = tile.blocks;
  return s;
}

}  // namespace

Schedule Space::start(std::string_view name) const { return adapt(preset(name), problem_, target_); }

Extents Space::extents(const Schedule& s) const {
  return s.swap ? Extents{problem_.n, problem_.m} : Extents{problem_.m, problem_.n};
}

int Space::fed_bytes(const Schedule& s) const { return size_of(fed_type(problem_, s.multiply)); }

// A swap reorders the three terms of a split product, and the four of a complex one.
bool Space::may_swap() const {
  return (problem_.groups == 0 || problem_.formula->is_quantized()) &&
         !(problem_.batch_invariant && (is_split(problem_.precision) || is_complex(problem_.a().type)));
}

bool Space::has_many_waves(const Schedule& s) const {
  const auto [rows, cols] = extents(s);
  const double down = ceil_div(rows, s.tile[kRow]) + (s.swap ? 0 : problem_.groups);
  return down * (ceil_div(cols, s.tile[kCol]) + (s.swap ? problem_.groups : 0)) * problem_.batch >
         target_.usable_sms();
}

std::vector<Schedule> Space::tiles() const {
  const auto suits = [&](std::string_view name) {
    return refusal_of_parts(problem_, fit(start(name), problem_, target_), target_).empty();
  };
  std::vector<Schedule> tiles;
  if (problem_.widens()) {
    suits("wgmma") ? add_widening_tiles_behind_tma(tiles) : add_block_tiles(tiles, kMma);
    return tiles;
  }
  if (suits("wgmma")) {
    add_wgmma_tiles(tiles);
    // mma.sync wins only on a skinny product: by its finer tiles, or where a repack would cost more than all
    // the rest. It also rounds in its own way.
    const Draft wgmma = make_draft(problem_, fit(start("wgmma"), problem_, target_), target_);
    if (!must_repack(wgmma, kRow) && !must_repack(wgmma, kCol)) add_narrow_tiles(tiles);
    const auto repacks_much = [&](Axis axis) {
      return must_repack(wgmma, axis) && 16 * wgmma.grid.extents[axis] >= wgmma.grid.extents[ir::other(axis)];
    };
    const int64_t thinnest = std::min(problem_.m, problem_.n);
    const bool is_skinny = 2 < thinnest && thinnest <= 32;
    if (is_skinny && (repacks_much(kRow) || repacks_much(kCol)) && !problem_.batch_invariant) {
      const BlockTile& smallest = std::end(kMmaTiles)[-1];
      tiles.push_back(
          with_tile(start("mma-pipelined"), smallest, smallest.depth / size_of(problem_.a().type)));
    }
  } else if (suits("mma-pipelined")) {
    real_of(problem_.a().type) == DType::kF64 ? add_f64_tiles(tiles) : add_block_tiles(tiles, kMma);
  } else {
    if (target_.sm == 90) add_fma_tiles_behind_tma(tiles);
    add_block_tiles(tiles, kFma);
  }
  add_team_tiles(tiles);
  return tiles;
}

void Space::add_wgmma_tiles(std::vector<Schedule>& tiles) const {
  const int atom = 64 / reals_in(problem_.a().type);  // A warpgroup's rows.
  Schedule s = start("wgmma");
  for (const bool swap : {false, true}) {
    s.swap = swap;
    const auto [all_rows, all_cols] = extents(s);
    // The short side belongs on the columns, where a tile can be as narrow as 8.
    if (!problem_.widens() && (may_swap() ? all_rows <= 48 && all_rows < all_cols : swap)) continue;
    for (int rows = atom; rows <= 4 * atom; rows += atom) {
      if (rows > atom && ceil_div(all_rows, rows - atom) == ceil_div(all_rows, rows)) continue;
      // Across the result's lines, a tile may end at any multiple of 8 without cutting a sector.
      const auto step = [&](int cols) { return cols < 16 || (swap && cols >= 64) ? 8 : 16; };
      for (int cols = 8, last = 0; cols <= 256 && last < all_cols; last = cols, cols += step(cols)) {
        // A narrower tile that needs no more of them is better, unless this one is whole swizzled lines.
        if (last > 0 && cols % 64 != 0 && ceil_div(all_cols, last) == ceil_div(all_cols, cols)) continue;
        s.tile = {rows, cols, 0};
        s.pingpong = false;
        // Flat tiles load the most for their work, so they are for flat products, or for pairs that make one
        // wave.
        if (rows > atom || cols <= 128 || all_rows <= 128 || problem_.groups > 0) {
          tiles.push_back(s);
        } else if (!has_many_waves(s) && can_fill(s, {1, 2})) {
          tiles.emplace_back(s).cluster = {1, 2};
        }
        s.pingpong = true;
        if (rows <= 3 * atom && has_many_waves(s)) tiles.push_back(s);
      }
    }
  }
}

// A warp takes 16 of a weight's lines where a warpgroup takes 64, so these can share it out over all the SMs.
void Space::add_narrow_tiles(std::vector<Schedule>& tiles) const {
  const Problem& p = problem_;
  if (p.m > 48 || p.batch > 1 || p.groups > 0 || p.batch_invariant || size_of(p.a().type) != 2) return;
  Schedule s = start("mma-pipelined");
  s.swap = s.persistent = true;
  s.loader = LoaderKind::kTma;
  s.store = StoreKind::kDirect;
  const auto count_tiles = [&](int rows) {
    int64_t count = 0;
    for (int section = 0; section < p.sections(); ++section) count += ceil_div(p.width(section), rows);
    return count;
  };
  const int64_t sms = target_.usable_sms(), places = round_up(count_tiles(192), sms);
  int rows = 32;
  while (count_tiles(rows) > places) rows += access_of(p, 1).inner == kCol ? 32 : 16;
  const int cols = static_cast<int>(round_up(p.m, 8)), lines = rows * p.formula->products() + cols;
  const int depth = lines <= 80 ? 256 : lines <= 224 ? 128 : 64;
  if (rows % 64 == 0 || 4 * count_tiles(rows) < sms || p.k < 2 * depth) return;  // There wgmma is faster.
  for (const int ring_bytes : {120'000, 205'000}) {
    s.stages = std::max(ring_bytes / (lines * depth * 2), 3);
    tiles.push_back(with_tile(s, {rows, cols, 0, {rows / 16, 1}}, depth));
  }
}

// Few tokens leave a step little but widening, which wants deep steps and many warps.
void Space::add_widening_tiles_behind_tma(std::vector<Schedule>& tiles) const {
  std::vector<Schedule> plain;
  add_wgmma_tiles(plain);
  for (Schedule s : plain) {
    if (!s.swap || s.pingpong) continue;
    for (const int depth : {64, 128, 256}) {
      s.tile[2] = depth;
      if (s.tile[kCol] * depth > 128 * 128) break;
      for (s.blocks = 1; s.blocks <= (s.tile[kCol] <= 64 ? 256 / s.tile[kRow] : 1); ++s.blocks)
        tiles.push_back(s);
    }
  }
  // With the fewest, mma.sync takes less of the schedulers' time. It rounds in its own way.
  // Groups are uneven, and one that overflows its tile has its weights widened twice.
  const int64_t tokens = problem_.groups > 0 ? 4 * ceil_div(problem_.m, problem_.groups) : problem_.m;
  if (tokens > 16 || problem_.batch_invariant) return;
  Schedule s = start("mma-pipelined");
  s.loader = LoaderKind::kTma;
  s.persistent = true;
  s.stages = 0;
  for (BlockTile tile : kWideningMmaTilesBehindTma) {
    tile.cols = static_cast<int>(round_up(tokens, 8));
    tiles.push_back(with_tile(s, tile, tile.depth));
  }
}

// With k outermost TMA feeds the FMA units best, even at the price of a transposing repack.
void Space::add_fma_tiles_behind_tma(std::vector<Schedule>& tiles) const {
  Schedule s = start("fma");
  s.loader = LoaderKind::kTma;
  s.stages = 6;
  s.persistent = true;
  for (const bool transpose : {true, false}) {
    s.transpose = transpose;
    for (const BlockTile& tile : kFmaTilesBehindTma)
      tiles.push_back(with_room_for(problem_.a().type, with_tile(s, tile, tile.depth)));
  }
}

void Space::add_block_tiles(std::vector<Schedule>& tiles, MultiplyKind multiply) const {
  const bool mma = multiply == kMma;
  const DType type = problem_.a().type;
  const Schedule s = start(mma ? "mma-pipelined" : "fma");
  for (const BlockTile& tile : !mma                ? std::span<const BlockTile>(kFmaTiles)
                               : problem_.widens() ? std::span<const BlockTile>(kWideningMmaTiles)
                                                   : kMmaTiles)
    tiles.push_back(with_room_for(type, with_tile(s, tile, mma ? tile.depth / fed_bytes(s) : tile.depth)));
}

void Space::add_f64_tiles(std::vector<Schedule>& tiles) const {
  Schedule s = start("mma-pipelined");
  const auto add = [&](std::span<const BlockTile> all) {
    for (const BlockTile& tile : all)
      tiles.emplace_back(with_tile(s, tile, std::max(tile.depth, 128) / size_of(problem_.a().type)))
          .tile[kRow] /= reals_in(problem_.a().type);
  };
  add(kF64Tiles);
  if (target_.sm != 90) return;
  s.loader = LoaderKind::kTma;
  s.persistent = true;
  add(kF64TilesBehindTma);
}

// Where tiles for a whole block would be mostly padding. The result's inner axis lies along a tile's columns.
void Space::add_team_tiles(std::vector<Schedule>& tiles) const {
  const Problem& p = problem_;
  const int64_t thinnest = std::min(p.m, p.n);
  const bool tensor_cores_fit =
      !tiles.empty() && tiles[0].multiply != kFma && access_of(p, 0).tma && access_of(p, 1).tma;
  const bool is_thin = thinnest <= (tensor_cores_fit && p.m * p.n > 1024 ? 1
                                    : tiles[0].multiply == kFma          ? 16
                                                                         : 8) ||
                       p.k <= 16 || std::max(p.m, p.n) <= 32;
  if (!is_thin || p.groups > 0 || p.batch_invariant) return;
  Schedule s = start("thin");
  s.swap = access_of(p, p.out_slot()).inner == kRow;
  std::array<std::vector<int>, 2> sides;
  int vector = 1;  // Along k.
  for (const Axis axis : {kRow, kCol}) {
    const bool is_left = axis == axis_in_kernel(0, s);
    const Access access = is_left ? access_of(p, 0) : access_of(p, 1).transposed();
    if (access.inner == kCol) vector = std::max(vector, access.vector);
    const int64_t extent = extents(s)[axis];
    for (const int side : {1, 2, 4, 8}) {
      if (side < 2 * extent) sides[axis].push_back(static_cast<int>(std::min<int64_t>(side, extent)));
    }
  }
  const int64_t k = p.groups_along_k ? ceil_div(p.k, p.batch) : p.k;
  for (const int rows : sides[kRow]) {
    for (const int cols : sides[kCol]) {
      // A large team is for few tiles, and a small one for a short k or for lanes that lie along the result.
      for (const int team : {1, 4, 8, 32, 256}) {
        if (team > 1 && team * vector > k) break;
        if (team > 1 && team < 32 && k > 64 * team * vector) continue;
        s.team = team;
        // A step keeps about 16 words in flight, or 32.
        const int words = ceil_div((rows + cols) * size_of(p.a().type),
                                   vector > 1 || is_wide(p.a().type) ? 4 : size_of(p.a().type) * 2);
        for (int last = 0; const int in_flight : {16, 32}) {
          const int wanted = std::max<int>(std::bit_floor<unsigned>(std::max(in_flight / words, 1)), vector);
          const int depth =
              static_cast<int>(std::min<int64_t>(std::min(wanted, 32), round_up(ceil_div(k, team), vector)));
          s.tile = {rows, cols, depth * team};
          if (std::exchange(last, depth) != depth) tiles.push_back(s);
        }
      }
    }
  }
}

std::vector<Schedule> Space::spare_tiles() const {
  if (problem_.m <= kFewRows || is_wide(problem_.a().type)) return {};
  std::vector<Schedule> tiles;
  if (problem_.a().type == DType::kF32 && problem_.precision == Precision::kFma) {
    add_fma_tiles_behind_tma(tiles);
    tiles.resize(8);  // The largest.
    return tiles;
  }
  Schedule s = start("wgmma");
  s.swap = may_swap();
  for (const int cols : {128, 136, 152, 160, 176, 200, 232}) {
    s.tile = {128, cols, 0};
    s.pingpong = (cols == 152 || cols == 176 || cols == 200) && !problem_.widens();
    s.cluster = {1, cols == 136 ? 2 : 1};
    if (!s.pingpong || has_many_waves(s)) tiles.push_back(s);
  }
  return tiles;
}

std::optional<Draft> Space::offer(Schedule s, const Visit& visit) const {
  // A wave of tiles reads the least when it is square.
  const double wave = 1.0 * target_.usable_sms() * s.blocks;
  if (s.team == 0)
    s.band = std::max<int>(2, std::lround(std::sqrt(wave * s.tile[kCol] / s.tile[kRow]) / s.cluster[kRow]));
  s = fit(s, problem_, target_);
  if (s.loader == LoaderKind::kTma)
    s.lookahead = std::max(s.tile[kRow], s.tile[kCol]) * s.tile[2] * fed_bytes(s) > 16384 ? 2 : 4;
  Draft draft = make_draft(problem_, s, target_);
  // Unless it is told, the assembler spends a block's place on the addresses of several sections.
  if (s.team > 0 && problem_.sections() > 1 && draft.refusal.empty()) {
    const int registers =
        std::max<int>(round_up(draft.registers.claimed() + draft.registers.late_inputs + 8, 8), 64);
    s.blocks = std::max(65536 / registers / draft.resources.threads, 1);
    draft = make_draft(problem_, s, target_);
  }
  if (!draft.refusal.empty() || draft.may_spill || !is_frugal(problem_, s, draft)) return std::nullopt;
  if (((draft.loop.is_scaled() && s.multiply == kWgmma) || (draft.loop.widens && s.tile[2] > 256)) &&
      s.stages < 3)
    return std::nullopt;  // Too few to cover a load.
  visit(s, draft);
  return draft;
}

// With the splits of k that would put idle SMs to work. Returns whether it is legal.
bool Space::offer_with_splits(Schedule s, const Visit& visit) const {
  s = fit(s, problem_, target_);
  const std::optional<Draft> whole = offer(s, visit);
  if (!whole) return false;
  if (whole->loop.is_plain_mma_behind_tma()) return true;  // Its tiles fill the SMs as they are.
  const int resident = resident_blocks(target_, s.team > 0 ? 32 / s.warps[kRow] : s.blocks, 1);
  const double room =
      resident / (whole->grid.blocks -
                  problem_.groups * whole->grid.tiles[axis_in_kernel(1, s)] * whole->grid.cluster_blocks);
  const int64_t most = std::min<int64_t>({static_cast<int64_t>(room), whole->grid.steps / 2, 1024});
  // Blocks that fill half of each SM's places may fill all of half the SMs instead.
  const bool may_halve = s.blocks == 1 || s.team > 0 || problem_.widens();
  for (const int64_t split : {most, may_halve ? most / 2 : 0}) {
    s.split = static_cast<int>(split);
    if (split > 1) offer(s, visit);
  }
  if (s.loader != LoaderKind::kTma || whole->grid.cluster_blocks > 1) return true;
  s.reduce = ReduceKind::kCluster;
  for (const int split : {2, 3, 4, 6, 8}) {
    s.split = split;
    if (split <= most && 3 * split > std::min<int64_t>(most, 8)) offer(s, visit);
  }
  return true;
}

bool Space::can_fill(const Schedule& s, ir::Shape cluster) const {
  const auto fills = [&](Axis axis) { return s.tile[axis] * (cluster[axis] - 1) < extents(s)[axis]; };
  return s.multiply == kWgmma && fills(kRow) && fills(kCol);
}

void Space::offer_basics(const Schedule& tile, const Visit& visit) const {
  Schedule s = fit(tile, problem_, target_);
  if (s.team > 0 && s.team < 256) {
    Schedule small = s;
    small.warps[kRow] = 2;  // Small blocks spread few tiles over more SMs.
    offer_with_splits(small, visit);
  }
  if (!offer_with_splits(s, visit) || s.cluster != ir::Shape{1, 1} || !can_fill(s, pair_for(s))) return;
  s.cluster = pair_for(s);
  offer(s, visit);
}

void Space::offer_variants(const Schedule& tile, const Visit& visit) const {
  Schedule s = tile;
  if (s.team > 0) return;
  // On Hopper, whatever is repacked may as well go to wgmma.
  if (s.loader != LoaderKind::kTma && (s.multiply == kFma || target_.sm != 90)) {
    s.repack = true;
    const Draft draft = make_draft(problem_, fit(s, problem_, target_), target_);
    if (!draft.grid.sources[kRow].tma || !draft.grid.sources[kCol].tma) offer_with_splits(s, visit);
  }
  if (s.multiply != kWgmma || s.cluster != ir::Shape{1, 1}) return;
  s = fit(s, problem_, target_);
  offer_rings(s, visit);
  for (const ir::Shape cluster : {ir::Shape{2, 1}, {1, 2}, {4, 1}, {1, 4}}) {
    // Clusters of four leave SMs unused, on some cards more than on others. Only narrow tiles gain by them.
    if (!can_fill(s, cluster) || (cluster[kRow] * cluster[kCol] == 4 && s.tile[kCol] > 48)) continue;
    s.cluster = cluster;
    offer_with_splits(s, visit);
    offer_rings(s, visit);
  }
}

// Other ways to fill and drain the ring.
void Space::offer_rings(Schedule s, const Visit& visit) const {
  if (s.pingpong) return;
  // A block with one tile stores only once, so a short ring gains more by a stage than by a second buffer.
  if (Schedule longer = s; ++longer.stages == 4 && !has_many_waves(s)) offer(longer, visit);
  const bool is_8_bit_float = is_fp8(fed_type(problem_, s.multiply));
  s.defer = true;
  // FP8's promotion leaves a deferred store nothing to hide behind.
  if (has_many_waves(s) && !is_8_bit_float) offer(s, visit);
  s.defer = false;
  if (s.tile[kRow] * reals_in(problem_.a().type) + s.tile[kCol] > (is_8_bit_float ? 256 : 224) ||
      problem_.widens())
    return;
  // Small tiles take deeper steps, which also promote FP8's sums less often. They may leave half of the SM
  // for the next kernel to start in.
  for (const int line_bytes : {128, 256}) {
    if (line_bytes > 128 && problem_.batch_invariant) break;  // Sums may be promoted once a step.
    s.tile[2] = line_bytes / fed_bytes(s);
    s.stages = 0;
    if (line_bytes > 128) offer_with_splits(s, visit);
    // Two blocks that land on one SM slow each other, unless they have little to do but wait for DRAM.
    const bool is_thin = std::min(s.tile[kRow], s.tile[kCol]) <= 16 && s.cluster == ir::Shape{1, 1};
    if (!is_thin && problem_.k > 4 * s.tile[2]) continue;
    Schedule half = s;
    half.blocks = 2;
    s.stages = fit(half, problem_, target_).stages;
    if (s.stages >= 4 && s.stages <= 8) offer(s, visit);
  }
}

}  // namespace tw
