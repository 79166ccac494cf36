#include <algorithm>
#include <bit>

#include "plan/draft.h"

namespace tw {
namespace {

// The bytes of a kernel's parameters hold this many tensor maps for outputs and inputs, beside the operands'.
constexpr int kMostResultMaps = 10;

Access access_in_kernel(const Problem& p, int slot, const Schedule& s) {
  return s.swap ? access_of(p, slot).transposed() : access_of(p, slot);
}

// Counts what the tiles write. Returns how many matrices they store, if TMA can store them all.
std::optional<int> survey_outflow(Draft& d, const Problem& p, const Schedule& s) {
  Outflow& flow = d.outflow;
  int matrices = 0;
  bool tma = p.groups == 0;  // TMA knows nothing of where a group ends.
  const auto is_stored = [&](int slot) { return !p.tensor(slot).fold; };
  const auto first = std::ranges::find_if(p.slots(Role::kOutput), is_stored);
  if (first != p.slots(Role::kOutput).end()) flow.inner = access_in_kernel(p, *first, s).inner;
  for (const Section& section : p.formula->sections) {
    Outflow own;
    const auto store = [&](DType type, const Access& access) {
      const int size = size_of(type);
      ++own.stores;
      own.element_bytes += size;
      flow.widest_element = std::max(flow.widest_element, size);
      flow.narrowest_access = std::min({flow.narrowest_access, access.vector * size, d.loop.vector});
      // A chunk's lines may be no shorter than 16 bytes.
      tma &= access.tma && (access.inner == kRow || d.loop.warp_tile[kCol] * size % 16 == 0);
    };
    const DType sums = info_of(p.a().type).sums;
    for (const int slot : d.grid.sums_in_workspace ? section.rights : section.outputs) {
      if (d.grid.sums_in_workspace) {
        store(sums, padded_access(sums, flow.inner));
      } else if (is_stored(slot)) {
        store(p.views[slot].type, access_in_kernel(p, slot, s));
      } else {
        ++own.folds[axis_in_kernel(p.tensor(slot).fold->axis, s)];
      }
    }
    matrices += own.stores;
    flow.stores = std::max(flow.stores, own.stores);
    flow.element_bytes = std::max(flow.element_bytes, own.element_bytes);
    for (const Axis axis : {kRow, kCol}) flow.folds[axis] = std::max(flow.folds[axis], own.folds[axis]);
  }
  return tma ? std::optional(matrices) : std::nullopt;
}

// Pairs outputs with full inputs that lie in memory as they do, as far as there are tensor maps for them.
void choose_guests(Draft& d, const Problem& p, const Schedule& s, int most) {
  const Section& section = p.formula->sections[0];
  for (const int output : section.outputs) {
    if (p.tensor(output).fold) continue;
    const auto suits = [&](int input) {
      if (!p.views[input].is_full() || p.views[input].type != p.views[output].type) return false;
      const Access access = access_in_kernel(p, input, s);
      return access.tma && access.inner == access_in_kernel(p, output, s).inner &&
             std::ranges::count(d.guests, input) == 0;
    };
    const auto input = std::ranges::find_if(section.inputs, suits);
    if (input == section.inputs.end() || most-- <= 0) continue;
    d.guests[output] = static_cast<int8_t>(*input);
    d.finish.stages_inputs = true;
  }
}

void choose_edges(Draft& d, const Problem& p, const Schedule& s) {
  // A full input may be an output itself, which the neighbour would overwrite. So may a row or a column,
  // where the result is only one: that is for the plan's symbols to say.
  const auto is_full = [&](int slot) { return p.views[slot].is_full(); };
  if (!d.loop.has_producer() || std::ranges::any_of(p.slots(Role::kInput), is_full)) return;
  for (const Axis axis : {kRow, kCol}) {
    const bool is_m = axis == axis_in_kernel(0, s);
    if (d.outflow.folds[axis] > 0 || (is_m && p.groups > 0))
      continue;  // A fold would count the overlap twice.
    if (d.loop.feeds[axis].scale_lines == 1 && d.loop.feeds[axis].scheme.value_or(Scheme()).lines > 1)
      continue;
    int& alignment = d.grid.edge_alignment[axis] = 1;
    const auto runs_along = [&](DType type) { alignment = std::max(alignment, size_of(type) == 1 ? 16 : 8); };
    if (d.loop.feeds[axis].access.inner == kRow) runs_along(d.loop.feeds[axis].type);
    if (d.grid.sums_in_workspace && d.outflow.inner == axis) runs_along(DType::kF32);
    for (const int slot : p.slots(Role::kOutput)) {
      if (!p.tensor(slot).fold && access_in_kernel(p, slot, s).inner == axis) runs_along(p.views[slot].type);
    }
    for (const int slot : p.slots(Role::kInput)) {
      if ((is_m ? p.views[slot].row_stride : p.views[slot].col_stride) != 0)
        alignment = std::max(alignment, 8);
    }
  }
}

}  // namespace

void draft_finish(Draft& d, const Problem& p, const Schedule& s) {
  Finish& finish = d.finish;
  const std::optional<int> matrices_for_tma = survey_outflow(d, p, s);
  choose_edges(d, p, s);
  // A warp's wide results fill whole sectors as they are.
  if (s.store == StoreKind::kDirect || d.outflow.stores == 0 || is_wide(p.a().type)) return;
  const auto [rows, cols] = d.loop.warp_tile;
  finish.defer = s.defer;
  finish.widest = 128 / d.outflow.widest_element;
  const int narrower = std::popcount(static_cast<unsigned>(cols % finish.widest));
  finish.chunks = rows / 16 * (cols / finish.widest + narrower);
  const int widths = narrower + (cols >= finish.widest ? 1 : 0);
  const int spare_maps = matrices_for_tma ? kMostResultMaps / widths - *matrices_for_tma : -1;
  finish.store = spare_maps >= 0 ? s.store : StoreKind::kStaged;
  if (finish.store == StoreKind::kTma && !s.defer && s.split == 1 && p.sections() == 1)
    choose_guests(d, p, s, spare_maps);
}

}  // namespace tw
