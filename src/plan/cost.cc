#include "plan/cost.h"

#include <algorithm>
#include <cmath>

#include "support/math.h"

namespace tw {
namespace {

using enum MultiplyKind;

// A GPU's rates beside an H100's: mma.sync and FMA for each SM and cycle, and the whole card's memory.
struct Rates {
  double mma = 1;
  double fma = 1;
  double memory = 1;
};

Rates rates_of(const Target& target) {
  if (target.sm < 80) return {0.4, 0.5, 0.1};
  if (target.sm == 80) return {0.75, 0.5, 0.55};
  if (target.sm / 10 == 9) return {};
  if (target.sm / 10 == 10) return {1, 1, 2.3};
  return {0.4, 1, target.sm_count / 450.0};
}

double square(double x) { return x * x; }

int operations_in(const Epilogue& epilogue) {
  int operations = 0;
  for (const Epilogue::Node& node : epilogue.nodes) operations += node.op >= Epilogue::Op::kExp ? 12 : 1;
  return operations;
}

class Model {
 public:
  Model(const Problem& problem, const Schedule& schedule, const Target& target, const Tiling& tiling,
        const CostConstants& constants)
      : p_(problem), s_(schedule), t_(tiling), c_(constants), rates_(rates_of(target)) {
    // Half of the groups are expected to add a ragged row of tiles.
    const double down = t_.tiles[kRow] + p_.groups / 2.0;
    blocks_ = down * t_.tiles[kCol] * p_.batch * t_.splits * s_.cluster[kRow] * s_.cluster[kCol];
    sms_ = std::max(resident_blocks(target, 1, t_.cluster_blocks), 1);
    card_share_ = 1.0 / target.sm_count;
    waves_ = std::ceil(blocks_ / sms_);
    together_ = std::min<double>(waves_, s_.blocks);
    roomy_ = 2 * t_.shared_bytes < target.shared_bytes && s_.blocks == 1 && s_.multiply == kWgmma;
    for (const Axis axis : {kRow, kCol}) {
      const Side& side = t_.sides[axis];
      const double tiles = (axis == kRow ? down : t_.tiles[kCol]) * s_.cluster[axis];
      rows_[axis] = t_.extents[axis] / tiles;
      const double line_bytes = 1.0 * side.tiles() * s_.tile[2] * size_of(side.type);
      step_bytes_[axis] = rows_[axis] * line_bytes;
      loaded_bytes_ +=
          s_.loader == LoaderKind::kTma ? side.tiles() * side.shared.bytes() : s_.tile[axis] * line_bytes;
    }
  }

  double total() const {
    const double main = t_.steps * step_cycles();
    const double store = store_cycles();
    const double exposed = s_.pingpong ? std::max(store - main, 0.0) / 2 + store * c_.pingpong_share
                           : s_.defer  ? store * c_.deferred_share
                                       : store / together_;
    // In microseconds for one tile, of what all SMs share.
    const double l2 = t_.steps * l2_step_bytes() + result_bytes() * t_.splits / blocks_;
    const double dram = dram_bytes() / blocks_;
    const double energy = t_.steps * (peak_cycles() * card_share_ / c_.cycles_per_us * c_.multiply_energy +
                                      shared_bytes() * c_.shared_energy) +
                          l2 * c_.l2_energy + dram * c_.dram_energy;
    const double shared =
        slowest({l2 / c_.l2_bytes_per_us / rates_.memory, dram / c_.dram_bytes_per_us / rates_.memory,
                 s_.multiply == kWgmma ? energy : 0});
    const auto wave = [&](double cycles, double blocks) {
      return slowest({cycles / c_.cycles_per_us, blocks * shared});
    };
    const double flow = (waves_ - 1) * wave(main + exposed, sms_) + wave(main, blocks_ - (waves_ - 1) * sms_);
    const double ends = store + c_.fill_steps * loaded_bytes_ / c_.sm_bytes_per_cycle;
    return c_.launch + (t_.cluster_blocks > 1 ? c_.cluster_launch : 0) - (roomy_ ? c_.roomy_saving : 0) +
           flow + ends / c_.cycles_per_us + reduction() + repacks();
  }

 private:
  // A soft maximum: resources that are nearly as slow as each other get in each other's way.
  static double slowest(std::initializer_list<double> times) {
    double sum = 0;
    for (const double time : times) sum += square(square(square(time)));
    return std::sqrt(std::sqrt(std::sqrt(sum)));
  }

  int terms() const {
    return static_cast<int>(p_.b.size()) * (p_.precision == Precision::kSplit && s_.multiply != kFma ? 3 : 1);
  }

  // Of a step, at the units' peak rate.
  double peak_cycles() const {
    const double multiplies = 1.0 * s_.tile[0] * s_.tile[1] * s_.tile[2] * terms();
    return s_.multiply == kFma ? multiplies / 128 / rates_.fma
                               : multiplies * size_of(p_.a.type) / 4096 / rates_.mma;
  }

  // That a step writes to shared memory and reads from it.
  double shared_bytes() const {
    const double line_bytes = s_.tile[2] * size_of(p_.a.type);
    if (s_.multiply != kWgmma)
      return loaded_bytes_ +
             t_.tile_warps * (t_.warp_tile[kRow] + t_.warp_tile[kCol]) * line_bytes * p_.b.size();
    const int row_reads = t_.sides[kRow].in_registers ? t_.sides[kRow].matrices : terms();
    return loaded_bytes_ +
           s_.tile[kRow] / 64.0 * line_bytes * (64 * row_reads * s_.warps[kCol] + s_.tile[kCol] * terms());
  }

  // A warpgroup that waits for each wgmma leaves the tensor cores to the others while it does its own work.
  double warpgroup_step_cycles() const {
    const Side& lhs = t_.sides[kRow];
    const int warpgroups = t_.tile_warps / 4;
    const int fragment = lhs.in_registers ? t_.warp_tile[kRow] * s_.tile[2] / 32 * lhs.parts() : 0;
    const double own = (t_.promotes ? t_.sums * c_.promote_cycles : 0) + fragment * c_.fragment_cycles;
    const double busy = slowest({peak_cycles(), shared_bytes() / c_.shared_bytes_per_cycle});
    return slowest({busy, own > 0 ? busy / warpgroups + own : 0}) + c_.step_cycles +
           (warpgroups == 1 ? c_.lone_step_cycles : 0);
  }

  double warp_step_cycles() const {
    double loads = 0;  // Of all warps.
    for (const Axis axis : {kRow, kCol}) {
      const Side& side = t_.sides[axis];
      const int vector = side.async && side.shared.inner != side.access.inner ? 1 : side.access.vector;
      if (s_.loader != LoaderKind::kTma)
        loads += side.tiles() * s_.tile[axis] * s_.tile[2] / 32.0 / vector *
                 (side.async ? 1 : c_.narrow_copy_cycles);
      const int lanes = axis == kCol ? s_.lanes : 32 / s_.lanes;
      loads += t_.tile_warps * t_.warp_tile[axis] * s_.tile[2] / (s_.multiply == kFma ? 4.0 * lanes : 256.0);
    }
    const double issued = peak_cycles() * (s_.multiply == kFma ? c_.fma_slowdown : c_.mma_slowdown) +
                          loads / 4 * c_.load_cycles;
    const double warps = together_ * t_.tile_warps / 4;
    return slowest({issued, shared_bytes() / c_.shared_bytes_per_cycle}) *
               (1 + c_.warp_latency / (warps * warps)) +
           c_.barrier_cycles / together_;
  }

  double step_cycles() const {
    int boxes = 0;
    for (const Side& side : t_.sides)
      boxes += s_.loader == LoaderKind::kTma ? side.tiles() * side.shared.panels() : 0;
    return slowest(
        {(s_.multiply == kWgmma ? warpgroup_step_cycles() : warp_step_cycles()) *
             (1 + (roomy_ ? c_.roomy_slowdown * std::min(blocks_ / sms_, 1.0) : 0)),
         loaded_bytes_ / c_.sm_bytes_per_cycle, boxes * c_.box_cycles,
         c_.load_latency * c_.cycles_per_us / std::max(s_.stages - c_.idle_stages, 0.5) / together_});
  }

  double l2_step_bytes() const {
    double bytes = 0;
    for (const Axis axis : {kRow, kCol}) {
      const bool neighbours = axis == kCol && t_.tiles[kRow] > 1;
      const double share = t_.sides[axis].multicast > 1
                               ? (neighbours ? c_.neighbour_multicast_share : c_.multicast_share)
                               : (neighbours ? c_.neighbour_share : 1);
      const double zeros = s_.loader == LoaderKind::kTma ? s_.tile[axis] / rows_[axis] - 1 : 0;
      bytes += step_bytes_[axis] * (share + zeros * c_.zero_fill_share);
    }
    return bytes;
  }

  // Of one tile's epilogue and store.
  double store_cycles() const {
    const double results = 1.0 * s_.tile[kRow] * s_.tile[kCol];
    double cycles =
        c_.store_cycles + rows_[kRow] * rows_[kCol] * size_of(t_.out_type) / c_.store_bytes_per_cycle;
    if (t_.store != StoreKind::kTma) cycles += results / 32 / t_.out.vector * c_.staged_access_cycles;
    if (t_.sums_in_workspace) return cycles;
    double input_registers = 0;
    for (const Input& input : p_.inputs) {
      const bool full = !input.is_scalar && input.view.row_stride != 0 && input.view.col_stride != 0;
      input_registers +=
          input.is_scalar ? 0 : (full ? t_.sums : t_.warp_tile[kCol] / 4) * size_of(input.view.type) / 4.0;
    }
    return cycles + results / 128 * operations_in(p_.epilogue) * c_.epilogue_cycles +
           input_registers *
               (input_registers > t_.spare_registers ? c_.streamed_input_cycles : c_.early_input_cycles);
  }

  double result_bytes() const { return 1.0 * p_.m * p_.n * p_.batch * size_of(t_.out_type); }

  double operand_bytes(Axis axis) const {
    const Side& side = t_.sides[axis];
    const double matrices = axis == kCol && p_.groups > 0 ? std::min(p_.groups, p_.m) : p_.batch;
    return matrices * t_.extents[axis] * p_.k * size_of(side.type) * side.matrices;
  }

  // A wave reads its rows and columns once. The next reads them again, unless L2 has kept them.
  double dram_bytes() const {
    const double band = std::min<double>(s_.band, t_.tiles[kRow]);
    const double across = std::clamp<double>(sms_ * together_ / t_.cluster_blocks / band, 1, t_.tiles[kCol]);
    const auto rereads = [&](double times, double bytes_between) {
      return 1 + (times - 1) / (1 + square(square(c_.l2_bytes / bytes_between)));
    };
    const double rows = band * s_.cluster[kRow] * step_bytes_[kRow] * t_.steps;
    const double col = s_.cluster[kCol] * step_bytes_[kCol] * t_.steps;
    const double col_times = p_.groups > 0 ? 1 : t_.tiles[kRow] / band;
    const auto read = [&](Axis axis) {
      const Side& side = t_.sides[axis];
      const int run = (side.access.inner == kCol ? s_.tile[2] : s_.tile[axis]) * size_of(side.type);
      return operand_bytes(axis) * (1 + c_.burst_bytes / run);
    };
    return read(kRow) * rereads(t_.tiles[kCol] / across, rows + across * col) +
           read(kCol) * rereads(col_times, rows + t_.tiles[kCol] * col) + result_bytes();
  }

  double reduction() const {
    if (t_.sums_in_cluster) {
      const double sent =
          128.0 * t_.tile_warps * t_.sums * (t_.splits - 1) / std::min(t_.splits, t_.tile_warps);
      return waves_ * (c_.cluster_sum + sent / c_.cluster_bytes_per_cycle / c_.cycles_per_us);
    }
    if (!t_.sums_in_workspace) return 0;
    return c_.side_launch +
           t_.splits * (c_.reduce_latency + result_bytes() / c_.side_bytes_per_us / rates_.memory);
  }

  double repacks() const {
    double us = 0;
    for (const Axis axis : {kRow, kCol}) {
      const Side& side = t_.sides[axis];
      const double moved = operand_bytes(axis) * (side.presplit ? 3 : 2);
      if (side.repacked) us += c_.side_launch * side.matrices + moved / c_.side_bytes_per_us / rates_.memory;
    }
    return us;
  }

  const Problem& p_;
  const Schedule& s_;
  const Tiling& t_;
  const CostConstants& c_;
  Rates rates_;
  double blocks_;
  double sms_;
  double card_share_;  // Of one SM.
  double waves_;       // Tiles that the busiest SM computes.
  bool roomy_;
  double together_;                   // Blocks that share it.
  std::array<double, 2> rows_;        // Of an average tile, within the matrix.
  std::array<double, 2> step_bytes_;  // That a step reads of them.
  double loaded_bytes_ = 0;           // In a step, with the zeros past the edges.
};

}  // namespace

double predict_us(const Problem& problem, const Schedule& schedule, const Target& target,
                  const Tiling& tiling, const CostConstants& constants) {
  return Model(problem, schedule, target, tiling, constants).total();
}

}  // namespace tw
