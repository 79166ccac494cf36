#include <algorithm>

#include "plan/draft.h"
#include "support/math.h"

namespace tw {
namespace {

using enum MultiplyKind;

constexpr int kBarrierBytes = 1024;
constexpr int kReservedSharedBytes = 1024;  // What the driver keeps of an SM's shared memory for each block.

// Registers that the assembler wants beyond the claims: to overlap an epilogue's elements, and for a bare
// store.
constexpr int kRoomForEpilogue = 64, kRoomForStore = 8;
// And beside one wgmma's sums, with its first operand in registers or not.
constexpr int kRoomForWgmmaAndOperand = 32, kRoomForWgmma = 26;

void lay_out_shared_memory(Draft& d, const Schedule& s, const Target& target) {
  Finish& finish = d.finish;
  Resources& r = d.resources;
  const bool tma = d.loop.has_producer();
  const int limit = (target.shared_bytes + kReservedSharedBytes) / s.blocks - kReservedSharedBytes;
  const int usable = limit - (tma ? kBarrierBytes : 0);
  const int ring = s.stages * d.loop.stage_bytes;
  const int buffer = d.loop.consumer_warps() * Finish::kBufferBytes;
  const int most = finish.chunks * d.outflow.stores;
  const int fewest = std::min(most, finish.store == StoreKind::kTma ? 2 : 1);
  finish.buffers = finish.store == StoreKind::kTma ? std::clamp((usable - ring) / buffer, 1, most) : fewest;
  const auto stages_beside = [&](int buffers) {
    return (usable - buffers * buffer) / std::max(d.loop.stage_bytes, 1);
  };
  d.stages_that_fit = stages_beside(tma ? fewest : 0);
  // Staged inputs need a buffer for every chunk, which is worth all but three stages.
  if (finish.stages_inputs && stages_beside(most) >= 3) d.stages_that_fit = stages_beside(most);
  finish.stages_inputs &= finish.buffers == most;
  if (!finish.stages_inputs) d.guests = {};
  for (const uint8_t guest : d.guests) d.routes[guest] = guest > 0 ? Route::kStaged : Route::kLate;
  r.buffers_at = tma ? ring : 0;
  r.barriers_at = std::max(ring, r.buffers_at + finish.buffers * buffer);
  r.input_barriers_at = r.barriers_at + kBarrierBytes - 8 * d.loop.consumer_warps();
  r.shared_bytes = r.barriers_at + (tma ? kBarrierBytes : 0);
  // Blocks that start while the last kernel ends would pile up on the first SMs that it leaves.
  if (tma && s.persistent && !d.loop.is(kWgmma))
    r.shared_bytes = std::max(r.shared_bytes, (target.shared_bytes + kReservedSharedBytes) / (s.blocks + 1));
  if (s.team > 32)
    r.shared_bytes = 4 * d.loop.sum_registers() * d.loop.tile_warps();  // For adding across warps.
}

// How many of the result's rows (kRow) or columns (kCol) a thread has sums in.
int lines_in_thread(const Mainloop& loop, Axis axis) {
  if (loop.team > 0) return loop.tile[axis];
  const int across = loop.is(kFma) ? loop.lanes : 4;
  return loop.warp_tile[axis] / (axis == kCol ? across : 32 / across);
}

void claim_registers(Draft& d, const Problem& p, const Schedule& s) {
  const Mainloop& loop = d.loop;
  Ledger& ledger = d.registers;
  ledger.sums = loop.sum_registers();
  ledger.kept_results = d.finish.defer ? loop.sums() / loop.products() / 2 : 0;
  for (const Axis axis : {kRow, kCol}) {  // A team loads a whole step at once.
    const Feed& feed = loop.feeds[axis];
    const int per_word = std::clamp(4 / size_of(feed.type), 1, feed.access.vector);
    if (s.team > 0)
      ledger.operands +=
          feed.matrices * s.tile[axis] * (s.tile[2] / s.team) * registers_for(feed.type) / per_word;
  }
  for (const Feed& feed : loop.feeds) {  // Each line has an address, and its values for two steps.
    if (feed.scheme)
      ledger.operands += feed.matrices * (feed.scheme->has_zeros ? 2 : 1) * feed.scale_lines *
                         (2 + 2 * std::min(feed.scale_runs, 4));
  }
  if (loop.is(kWgmma)) {
    const Feed& lhs = loop.feeds[kRow];
    const int atoms_in_flight = loop.promotes ? 1 : loop.atoms_down();
    if (loop.promotes) ledger.operands += loop.warp_tile[kCol] / 2;
    // In sixteenths of a register for each k: a fragment, and any codes that it is made from.
    const int share = !loop.widens ? 8 : lhs.packing() > 1 ? 5 : 7;
    if (lhs.in_registers)
      ledger.operands += atoms_in_flight * lhs.parts() * loop.tile[2] * reals_in(lhs.type) * share / 16;
  }
  // Elsewhere a fold takes the place of the sums that it has read, but wgmma's stay from tile to tile.
  if (d.grid.sums_in_workspace || !loop.is(kWgmma) || loop.promotes) return;
  for (const Section& section : p.formula->sections) {
    int registers = 0;
    for (const Epilogue::Sink& sink : section.epilogue.sinks) {
      if (!sink.fold) continue;
      const int words = sink.fold->kind == Fold::Kind::kLogSumExp ? 2 : 1;
      registers += words * lines_in_thread(loop, axis_in_kernel(1 - sink.fold->axis, s));
    }
    ledger.folds = std::max(ledger.folds, registers);
  }
}

void share_out_registers(Draft& d, const Problem& p, const Schedule& s) {
  const Mainloop& loop = d.loop;
  Resources& r = d.resources;
  // Each of an SM's four schedulers has 512 registers a lane, for its quarter of the warps.
  const auto limit = [&](int warps) { return std::min(255, 512 / ceil_div(warps * s.blocks, 4) / 8 * 8); };
  const int consumers = loop.consumer_warps();
  const auto is_bare = [](const Section& section) { return section.epilogue.only_stores_sums(); };
  const bool computes =
      !d.grid.sums_in_workspace && (loop.is_scaled() || !std::ranges::all_of(p.formula->sections, is_bare));
  const bool is_plain = !computes && d.finish.store == StoreKind::kTma && loop.is(kWgmma);
  int warps = consumers + (loop.has_producer() ? 1 : 0);
  int& available = d.registers.available = limit(warps);
  const bool wants_more = d.registers.spare() < (is_plain ? kRoomForStore : kRoomForEpilogue);
  if (loop.has_producer() && wants_more && s.blocks == 1 && (consumers == 8 || consumers == 12)) {
    warps = consumers + 4;  // Registers move between whole warpgroups.
    // The assembler overlaps an epilogue's elements until it runs out, so it gets all that a producer can
    // spare.
    const bool is_lean =
        (computes || (loop.promotes && loop.is_quantized())) && p.groups == 0 && p.sections() == 1;
    r.producer_registers = consumers == 12 ? 32 : is_lean ? 24 : 40;
    available = r.consumer_registers = (limit(warps) * warps - 4 * r.producer_registers) / consumers / 8 * 8;
  }
  r.threads = 32 * warps;
  r.blocks = s.blocks;
  if (!loop.is(kWgmma)) return;
  // The assembler fits each wgmma into the registers that a thread starts with.
  const int for_one = loop.warp_tile[kCol] * (loop.joins_products ? 2 : 1) / 2 +
                      (loop.feeds[kRow].in_registers ? kRoomForWgmmaAndOperand : kRoomForWgmma);
  d.starves_wgmma = for_one > limit(warps) ||
                    (!loop.promotes && loop.sum_registers() + kRoomForWgmmaAndOperand > available);
}

// Inputs wait in registers through the main loop where there is room for them, the smallest first. Only
// tensor cores behind TMA need that: the others hide the latency behind their SM's other blocks.
void route_inputs(Draft& d, const Problem& p, const Schedule& s) {
  const Mainloop& loop = d.loop;
  std::array<std::pair<int, int>, kMaxInputs> by_size;
  auto* end = by_size.begin();
  bool streams = false;
  for (const int slot : p.slots(Role::kInput)) {
    if (p.views[slot].is_scalar || d.routes[slot] == Route::kStaged) continue;
    const View view = s.swap ? p.views[slot].transposed() : p.views[slot];
    const int values = (view.row_stride != 0 ? lines_in_thread(loop, kRow) : 1) *
                       (view.col_stride != 0 ? lines_in_thread(loop, kCol) : 1);
    const bool in_pairs = view.col_stride == 1 && size_of(view.type) < 4 && access_of(p, slot).vector > 1;
    *end++ = {in_pairs ? values / 2 : values * registers_for(view.type), slot};
    streams |= view.is_full();
  }
  std::sort(by_size.begin(), end);
  Ledger& ledger = d.registers;
  for (const auto& [registers, slot] : std::span(by_size.begin(), end)) {
    const bool is_early =
        loop.is(kWgmma) ? registers <= ledger.spare()
                        : loop.is_plain_mma_behind_tma() && registers + kRoomForEpilogue <= ledger.spare();
    (is_early ? ledger.early_inputs : ledger.late_inputs) += registers;
    if (is_early) d.routes[slot] = Route::kEarly;
  }
  // A warp with several atoms keeps inputs' values and narrow stores' addresses from one atom to the next.
  // The search for a tile's group has registers of its own.
  if (!loop.is(kWgmma) || loop.atoms_down() == 1 || loop.sum_registers() <= 128) return;
  const bool has_inputs = end != by_size.begin();
  const bool is_long = std::ranges::any_of(
      p.formula->sections[0].epilogue.nodes,
      [](const Epilogue::Node& node) { return node.operation && node.operation->cost > 4; });
  d.may_spill = (is_long && ledger.spare() <= kRoomForStore) || d.outflow.narrowest_access < 16 ||
                ledger.late_inputs > 0 || ledger.folds > 32 || (p.groups > 0 && loop.sums() > 160) ||
                (has_inputs &&
                 (streams || d.outflow.stores > 1 || d.finish.store != StoreKind::kTma || d.finish.defer));
}

}  // namespace

void draft_resources(Draft& d, const Problem& p, const Schedule& s, const Target& target) {
  lay_out_shared_memory(d, s, target);
  claim_registers(d, p, s);
  share_out_registers(d, p, s);
  if (!d.grid.sums_in_workspace) route_inputs(d, p, s);
}

}  // namespace tw
