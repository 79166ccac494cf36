#include <algorithm>
#include <numeric>

#include "plan/draft.h"
#include "plan/fragments.h"
#include "support/math.h"

namespace tw {
namespace {

using enum MultiplyKind;

// What serves for every right operand, with k as its columns.
Access access_of_rights(const Problem& p) {
  Access common = access_of(p, 1);
  for (const int slot : p.slots(Role::kRight)) common = common_access(common, access_of(p, slot));
  return common.transposed();
}

// Decides how an operand reaches the multiply: whether it is repacked, and whether it passes through
// registers.
void route(Draft& d, Axis axis, const Problem& p, const Schedule& s) {
  Feed& feed = d.loop.feeds[axis];
  const Access& source = d.grid.sources[axis];
  const int size = size_of(feed.type);
  const bool split = p.precision == Precision::kSplit;
  const bool is_tf32 = s.multiply != kFma && real_of(feed.type) == DType::kF32;
  const bool tma = s.loader == LoaderKind::kTma;
  const bool in_halves = feed.presplit = p.precision == Precision::kSplit16 && s.multiply != kFma;
  bool needs_k_inner = !d.loop.atom->transposes && s.loader != LoaderKind::kDirect;
  if (s.multiply == kWgmma) {
    // Its first operand may come from registers, loaded in any order.
    feed.in_registers = axis == kRow && is_tf32 && (split || source.inner == kRow || is_complex(feed.type));
    feed.presplit |= split && axis == kCol;
    needs_k_inner &= !feed.in_registers;
  }
  if (d.loop.widens && axis == kRow) needs_k_inner = feed.in_registers = true;
  const bool is_left = axis == axis_in_kernel(0, s);
  if (feed.in_registers && is_tf32)
    feed.convert = split ? Convert::kSplit : tma ? Convert::kNone : Convert::kRoundToTf32;  // TMA rounds.
  const bool usable = !in_halves && !(is_left && p.quantizes_left()) &&
                      (tma ? source.tma : !s.repack || source.vector * size == 16);
  const bool tma_must_transpose = tma && (s.transpose || p.groups_along_k) && source.inner == kCol;
  needs_k_inner |= !usable && is_left && (p.groups > 0 || p.quantizes_left());
  const Axis inner = needs_k_inner ? kCol : tma_must_transpose ? kRow : source.inner;
  d.grid.repacked[axis] = !usable || feed.presplit || inner != source.inner;
  feed.access = d.grid.repacked[axis] || tma ? padded_access(feed.type, inner) : source;
  feed.access.vector = std::min(feed.access.vector, d.loop.vector / size);
  if (!tma && inner == kRow) feed.access.vector = std::gcd(feed.access.vector, s.tile[axis]);
  if (p.groups_along_k && inner == kCol) feed.access.vector = 1;
  feed.access.tma = tma;
  // Eight lines cannot be shared out. A cluster is still of use, since it spreads a small grid over the GPCs.
  if (s.tile[axis] > 8 || inner == kRow || s.cluster[axis] > 1) feed.multicast = s.cluster[ir::other(axis)];
}

void add_scheme(Mainloop& loop, Axis axis, const Problem& p, int slot) {
  const Tensor& operand = p.tensor(slot);
  if (!operand.scheme) return;
  Feed& feed = loop.feeds[axis];
  const Scheme& scheme = *(feed.scheme = operand.scheme);
  if (operand.scales > 0) feed.scale_type = p.views[operand.scales].type;
  if (scheme.depth > 0) feed.scale_runs = std::max(loop.tile[2] / scheme.depth, 1);
  const bool tiles_start_anywhere = slot == 0 && p.groups > 0;
  if (scheme.lines % loop.tile[axis] != 0 || (scheme.lines > 0 && tiles_start_anywhere))
    feed.scale_lines = loop.warp_tile[axis] / (axis == kRow ? 8 : 4);
}

// The multiply states the layout of its shared tiles, and the loader obeys.
ir::SharedLayout shared_layout(const Feed& feed, Axis axis, const Schedule& s) {
  ir::SharedLayout layout = {.shape = {s.tile[axis], s.tile[2] / feed.packing()},
                             .inner = s.transpose ? kRow : feed.access.inner,
                             .element_bytes = size_of(feed.type)};
  const int bytes = layout.shape[layout.inner] * layout.element_bytes;
  const bool tma = s.loader == LoaderKind::kTma;
  // Lanes that read single words down a column need padding: the swizzle moves only whole 16-byte chunks.
  const bool reads_words = s.multiply == kMma && layout.element_bytes == 4 && layout.inner == kRow && !tma;
  if (s.multiply == kWgmma) {
    layout.line_bytes = feed.scheme && feed.in_registers ? alignment_of(bytes, 128) : 128;
    layout.swizzled = true;
  } else if (s.multiply == kMma ? !reads_words : tma && layout.inner == kCol) {
    // Eight lanes at a time read 64 bytes from each of two lines of c64.
    const bool reads_half_lines = s.multiply == kMma && feed.type == DType::kC64 && layout.inner == kCol;
    layout.line_bytes = alignment_of(bytes, reads_half_lines ? 64 : 128);
    layout.swizzled = true;
  } else {
    layout.line_bytes = bytes;
    if (reads_words) {
      layout.padding = (160 - bytes % 128) % 128;
    } else if (!tma && feed.access.inner == kCol) {
      layout.padding = std::max(s.vector, layout.element_bytes);
    }
  }
  return layout;
}

void lay_out_stage(Mainloop& loop, const Schedule& s) {
  if (s.loader == LoaderKind::kDirect) return;
  for (const Axis axis : {kRow, kCol}) {
    Feed& feed = loop.feeds[axis];
    feed.shared = shared_layout(feed, axis, s);
    const int copied = feed.shared.inner == feed.access.inner ? feed.access.vector : 1;
    feed.async = s.loader == LoaderKind::kAsync && copied * size_of(feed.type) >= 4;
    if (feed.async && size_of(feed.type) < 4) {  // Many threads on a small tile narrow the copies.
      const std::optional<ir::Layout> copy = copy_layout(feed, 32 * loop.consumer_warps());
      feed.async = copy && copy->run(feed.access.inner) * size_of(feed.type) % 4 == 0;
    }
    feed.offset = loop.stage_bytes;
    feed.tile_bytes = round_up(feed.shared.bytes(), loop.has_producer() ? 1024 : 128);
    loop.stage_bytes += feed.tiles() * feed.tile_bytes;
  }
}

int slice_depth(const Mainloop& loop) {
  if (loop.team > 0) return loop.tile[2];
  if (!loop.is(kFma)) return loop.widens && loop.is(kMma) ? kPackedRun : loop.atom->depth;
  const auto reads_along_k = [&](const Feed& feed) { return inner_axis(loop, feed) == kCol; };
  const int widest = std::min(4, loop.vector / size_of(loop.feeds[kRow].type));
  return std::ranges::any_of(loop.feeds, reads_along_k) ? std::gcd(loop.tile[2], widest) : 1;
}

// An mma waits for the last one on the same sums, so a warp keeps four in flight only if it has four atoms.
int count_chains(const Mainloop& loop) {
  if (!loop.is_plain_mma_behind_tma()) return 1;
  return std::gcd(std::max(16 / std::max(loop.sums(), 1), 1), loop.slices());
}

// Two products whose tiles follow each other without a gap are one wgmma of twice the width, which reads the
// first operand once.
bool can_join_products(const Mainloop& loop) {
  const Feed& feed = loop.feeds[kCol];
  if (!loop.is(kWgmma) || feed.matrices != 2 || loop.promotes) return false;
  const int cols = loop.tile[kCol];
  const bool gapless =
      feed.shared.inner == kCol ? feed.shared.panels() == 1 : cols % feed.shared.line_elements() == 0;
  return gapless && cols <= 128 && loop.atoms_down() == 1 && loop.warps[kCol] == 1;
}

}  // namespace

void draft_mainloop(Draft& d, const Problem& p, const Schedule& s, const Target& target) {
  Mainloop& loop = d.loop;
  loop = {s.tile, s.warps, s.cluster, s.lanes, s.loader, s.vector, s.stages, s.prefetch, s.pingpong, s.team};
  loop.vector = std::max(s.vector, size_of(p.a().type));
  loop.atom = find_atom(s.multiply, fed_type(p, s.multiply), target.sm);
  const Axis left = axis_in_kernel(0, s), right = axis_in_kernel(1, s);
  loop.feeds[left] = {fed_type(p, s.multiply), 1, p.a().is_conjugate};
  loop.feeds[right] = {fed_type(p, s.multiply, 1), p.formula->products(), p.b().is_conjugate};
  d.grid.sources[left] = access_of(p, 0);
  d.grid.sources[right] = access_of_rights(p);
  loop.widens = p.widens();
  for (const Axis axis : {kRow, kCol}) {
    route(d, axis, p, s);
    loop.warp_tile[axis] = s.team > 0 ? s.tile[axis] : s.tile[axis] / s.warps[axis];
    add_scheme(loop, axis, p, axis == left ? 0 : 1);
  }
  lay_out_stage(loop, s);
  loop.slice = slice_depth(loop);
  // An f64 mma that opens a step must not have its operands at hand: see "Facts about Hopper" in the manual.
  if (is_wide(p.a().type) && !loop.is(kFma)) loop.prefetch = false;
  if (loop.is_quantized()) loop.prefetch = false;  // The scales change with the step.
  loop.promotes = loop.atom->truncates || (!loop.is(kFma) && is_split(p.precision));
  if (loop.widens && loop.is(kMma) && !p.batch_invariant) {
    const int run = s.tile[2] / loop.feeds[kRow].scale_runs;  // Of k, under one scale.
    loop.scales_sums = run >= loop.slice && 2 * loop.warp_tile[kCol] < std::min(run, 128);
  }
  loop.leaves_step_in_flight =
      loop.is(kWgmma) && !loop.promotes && (loop.widens || !loop.feeds[kRow].in_registers);
  loop.chains = count_chains(loop);
  loop.joins_products = can_join_products(loop);
  loop.sums_in_cluster = s.splits_in_cluster();
}

}  // namespace tw
