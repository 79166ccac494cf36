#include <algorithm>
#include <cmath>

#include "search/cost_parts.h"
#include "support/math.h"

namespace tw {
namespace {

using enum MultiplyKind;

constexpr double kMmaSlowdown = 1.35;  // mma.sync reaches three quarters of the tensor cores' peak.

// The busiest SM computes its tiles in waves. A wave goes at the pace of the SM, or of what all SMs share.
class Model {
 public:
  Model(const Problem& problem, const Schedule& schedule, const Target& target, const Draft& draft,
        const CostConstants& constants)
      : p_(problem),
        s_(schedule),
        d_(draft),
        loop_(draft.loop),
        grid_(draft.grid),
        c_(constants),
        rates_(rates_of(target)),
        card_sms_(target.sm_count) {
    // Half of the groups are expected to add a ragged row of tiles, but each that has a row takes one.
    const double groups = p_.groups, filled = groups * -std::expm1(-p_.m / std::max(groups, 1.0));
    const double down = std::clamp<double>(grid_.tiles[m_axis()] + groups / 2, filled, p_.m);
    blocks_ = down * grid_.tiles[ir::other(m_axis())] * p_.batch * grid_.splits * s_.cluster[kRow] *
              s_.cluster[kCol];
    sms_ = std::max(resident_blocks(target, 1, grid_.cluster_blocks), 1);
    waves_ = std::ceil(blocks_ / sms_);
    together_ = std::min<double>(waves_, s_.blocks);
    roomy_ = 2 * d_.resources.shared_bytes < target.shared_bytes && s_.blocks == 1 && s_.multiply == kWgmma;
    for (const Axis axis : {kRow, kCol}) {
      const Feed& feed = loop_.feeds[axis];
      const double line_bytes = 1.0 * feed.tiles() * s_.tile[2] * size_of(feed.type) / feed.packing();
      const bool straddles = feed.access.inner == kRow && s_.tile[axis] * size_of(feed.type) % 128 != 0;
      const double lines = is_tma() ? feed.tiles() * feed.shared.bytes() / line_bytes : s_.tile[axis];
      const double bytes =
          lines * line_bytes *
          (1 + (straddles ? c_.straddle_share : 0) + (has_odd_pitch(axis) ? c_.pitch_share : 0));
      const double zeros = lines_past_edge(axis, lines) * line_bytes;
      step_bytes_[axis] = bytes - zeros / grid_.tiles[axis];
      loaded_bytes_ += bytes;
      if (is_tma() && feed.access.inner == kCol && p_.k % s_.tile[2] != 0)
        cut_lines_ += lines * feed.tiles() / feed.multicast / grid_.steps;
      if (!is_tma() || zeros == 0) continue;
      if (feed.access.inner == kCol) {
        zero_bytes_ += zeros / feed.multicast / (grid_.tiles[axis] * s_.cluster[axis]);
      } else {
        short_lines_ +=
            1.0 * feed.tiles() * s_.tile[2] / feed.multicast / std::min<double>(grid_.tiles[axis], waves_);
      }
    }
    dram_bytes_ = dram_bytes() / blocks_;
  }

  double total() const {
    const double main = grid_.steps * step_cycles() * (1 + piling());
    const double store = store_cycles(), epilogue = epilogue_cycles();
    const double exposed = exposed_cycles(main, store, epilogue);
    const double stalls = 1 + c_.short_line_stall * short_lines_ / loaded_bytes_;
    const auto wave = [&](double cycles, double blocks) {
      return slowest({cycles / c_.cycles_per_us, blocks * shared_us(blocks) * stalls});
    };
    const double flow = (waves_ - 1) * wave(main + exposed, sms_) + wave(main, blocks_ - (waves_ - 1) * sms_);
    const int storers = loop_.sums_in_cluster ? grid_.splits : 1;  // They share out the tile's rows.
    const double ends =
        (store * c_.last_store_share + epilogue) / storers + loaded_bytes_ / c_.fill_bytes_per_cycle;
    const double dram_share = std::min(dram_us() / flow, 1.0);
    return start(dram_share) + flow * (1 + (loop_.widens ? 0 : c_.sharing_slowdown * (together_ - 1))) +
           ends / c_.cycles_per_us + cluster_sum() + narrow_tile_us();
  }

 private:
  // A kernel that finds free SMs starts, and prefetches, while the one before it ends.
  double start(double dram_share) const {
    double us = c_.launch + (grid_.cluster_blocks - 1) * c_.cluster_launch + s_.stages * c_.stage_launch;
    const double first_lap_bytes =
        std::min<double>(s_.stages, grid_.steps) * l2_step_bytes() * std::min(blocks_, sms_);
    us += c_.busy_sm_launch * square(1 - idle_sms(blocks_)) +
          c_.first_lap_share * first_lap_bytes / c_.l2_bytes_per_us;
    if (loop_.widens && together_ < s_.blocks) return us;
    if (loop_.widens) us += c_.widen_late_start;
    const bool crowded = 2 * blocks_ > sms_;
    if (roomy_ && grid_.steps > s_.stages)
      return us + (crowded ? c_.crowded_launch * s_.stages / (waves_ * grid_.steps) : c_.roomy_launch);
    if (crowded && !roomy_) return us + c_.idle_sm_launch * idle_sms(blocks_) * dram_share;
    if (!crowded && grid_.cluster_blocks == 1) us += c_.uneven_share * dram_us() * blocks_ / sms_;
    return us - dram_us() * std::min<double>(s_.lookahead, grid_.steps) / grid_.steps * c_.prefetch_saving;
  }

  // Their deep steps stream better, but the last one is multiplied only once memory has fallen idle.
  double narrow_tile_us() const {
    if (!loop_.is_plain_mma_behind_tma()) return 0;
    return (grid_.steps > s_.stages ? c_.narrow_refill : 0) +
           c_.narrow_last_share * narrow_step_cycles() / c_.cycles_per_us -
           c_.narrow_dram_saving * dram_us() * blocks_ / (waves_ * sms_);
  }

  // That a tile's store and epilogue hold up the next tile's multiply.
  double exposed_cycles(double main, double store, double epilogue) const {
    if (!s_.pingpong)
      return (epilogue + store * (s_.defer ? c_.deferred_share : c_.buffered_share)) / together_;
    return std::max(store + epilogue - main, 0.0) / 2 + (store + epilogue) * c_.pingpong_share;
  }

  // Blocks that follow a small kernel fill the first SMs that it leaves. This is the share of needless room.
  double piling() const {
    const bool has_side = grid_.sums_in_workspace || grid_.repacked[kRow] || grid_.repacked[kCol];
    return (1 - together_ / s_.blocks) * (loop_.widens ? c_.widen_pile_share : has_side ? c_.pile_share : 0);
  }

  bool stores_short_runs() const { return d_.outflow.inner == kRow && s_.multiply != kFma; }
  double dram_rate() const { return c_.dram_bytes_per_us * rates_.dram / rates_.memory; }
  double dram_us() const { return dram_bytes_ * blocks_ / dram_rate(); }
  Axis m_axis() const { return axis_in_kernel(0, s_); }
  bool is_tma() const { return s_.loader == LoaderKind::kTma; }

  bool has_odd_pitch(Axis axis) const {
    const View& view = axis == axis_in_kernel(0, s_) ? p_.a() : p_.b();
    return !grid_.repacked[axis] &&
           std::max(view.row_stride, view.col_stride) * size_of(view.type) % 128 != 0;
  }

  // As a share of all.
  double idle_sms(double blocks) const { return std::max(1 - blocks / card_sms_, 0.0); }

  // Of the `lines` from the origin of the last tile along an axis. A box may be wider than its tile.
  double lines_past_edge(Axis axis, double lines) const {
    const int64_t extent = grid_.extents[axis], tile = s_.tile[axis];
    if (axis == m_axis() && p_.groups > 0) return 0;
    if (grid_.edge_alignment[axis] == 0)
      return std::min(round_up(extent, tile * s_.cluster[axis]) - tile + lines - extent, lines);
    return round_up(std::max<int64_t>(extent - tile, 0), grid_.edge_alignment[axis]) + lines - extent;
  }

  // For one tile in a wave of so many, of L2, DRAM or the card's power.
  double shared_us(double blocks) const {
    const double l2 = grid_.steps * l2_step_bytes() + result_bytes() * grid_.splits / blocks_;
    const double multiply = peak_cycles() / card_sms_ / c_.cycles_per_us * c_.multiply_energy;
    const double energy = (s_.multiply == kWgmma ? grid_.steps * multiply : 0) + dram_bytes_ * c_.dram_energy;
    const double dram =
        dram_bytes_ / dram_rate() * (1 + c_.idle_sm_slowdown * square(square(idle_sms(blocks))));
    return slowest({l2 / c_.l2_bytes_per_us + c_.miss_share * dram, dram, energy,
                    grid_.steps * zero_bytes_ / c_.zero_bytes_per_us}) /
           rates_.memory;
  }

  int terms() const { return loop_.products() * (is_split(p_.precision) && s_.multiply != kFma ? 3 : 1); }

  // Of a step, at the units' peak rate.
  double peak_cycles() const {
    const DType type = loop_.feeds[kCol].type, real = real_of(type);
    const double multiplies = 1.0 * s_.tile[0] * s_.tile[1] * s_.tile[2] * terms() * square(reals_in(type));
    if (s_.multiply == kFma) return multiplies * registers_for(real) / 128 / rates_.fma;
    return multiplies * (real == DType::kF64 ? 32 : size_of(real)) / 4096 / rates_.mma;
  }

  // That a step of wgmma writes to shared memory and reads from it.
  double shared_bytes() const {
    const double line_bytes = s_.tile[2] * size_of(loop_.feeds[kCol].type);
    const Feed& lhs = loop_.feeds[kRow];
    const double row_reads = !lhs.in_registers ? terms() : loop_.widens ? lhs.matrices / 2.0 : lhs.matrices;
    return loaded_bytes_ + s_.tile[kRow] / (4.0 * loop_.atom_rows()) * line_bytes *
                               (64 * row_reads * s_.warps[kCol] + s_.tile[kCol] * terms());
  }

  // A warpgroup that waits for each wgmma leaves the tensor cores to the others while it does its own work.
  double warpgroup_step_cycles() const {
    const Feed& lhs = loop_.feeds[kRow];
    const int warpgroups = loop_.tile_warps() / 4;
    const double words =
        lhs.in_registers && !loop_.widens ? loop_.atoms_down() * s_.tile[2] * reals_in(lhs.type) / 2.0 : 0;
    // A sum whose row and column both have scales of their own takes a multiplication more.
    const int runs = std::max(lhs.scale_runs, loop_.feeds[kCol].scale_runs) *
                     (lhs.scale_lines > 1 && loop_.feeds[kCol].scale_lines > 1 ? 2 : 1);
    const double own = (loop_.promotes ? loop_.sum_registers() * c_.promote_cycles * runs : 0) +
                       words * lhs.parts() * c_.fragment_cycles +
                       (loop_.promotes && loop_.is_quantized() ? c_.scaled_step_cycles : 0);
    const double peak = peak_cycles(), bytes = shared_bytes();
    const double busy = std::max(peak, bytes / c_.shared_bytes_per_cycle) + bytes * c_.shared_byte_cycles +
                        (s_.pingpong || warpgroups == 1 ? 0 : peak * c_.lockstep_share);
    return slowest({busy, own > 0 ? busy / warpgroups + own : 0,
                    words * lhs.parts() * warpgroups * c_.fragment_issue_cycles});
  }

  // No other block fills its pauses, and each warp loads all of the columns' operand.
  double narrow_step_cycles() const {
    const auto [rows, cols] = loop_.warp_tile;
    const double loads = (rows * loop_.products() + cols) / 16.0, atoms = loop_.sums() / 4.0;
    const double issue = loop_.products() * c_.narrow_row_cycles +
                         atoms * c_.narrow_atom_cycles * ceil_div(loop_.tile_warps(), 4);
    return loop_.slices() * slowest({issue, loop_.tile_warps() * loads * c_.narrow_load_cycles});
  }

  double warp_step_cycles() const {
    if (loop_.is_plain_mma_behind_tma()) return narrow_step_cycles();
    double loads = 0, copy_cycles = 0;  // Of all warps.
    double slowdown = s_.multiply == kFma             ? c_.fma_slowdown
                      : loop_.uses_f64_tensor_cores() ? c_.f64_slowdown
                                                      : kMmaSlowdown;
    for (const Axis axis : {kRow, kCol}) {
      const Feed& feed = loop_.feeds[axis];
      const int vector = feed.async && feed.shared.inner != feed.access.inner ? 1 : feed.access.vector;
      const double copies =
          is_tma() ? 0 : feed.tiles() * s_.tile[axis] * s_.tile[2] / 32.0 / vector / feed.packing();
      copy_cycles += copies * (feed.async ? c_.async_copy_cycles : c_.copy_cycles);
      const int lanes = axis == kCol ? s_.lanes : 32 / s_.lanes;
      const double per_load =
          s_.multiply == kFma ? 4.0 * lanes / registers_for(feed.type) : 512.0 / size_of(feed.type);
      loads +=
          feed.tiles() * loop_.tile_warps() * loop_.warp_tile[axis] * s_.tile[2] / per_load / feed.packing();
      if (s_.multiply == kFma && feed.shared.inner == kCol && !is_wide(feed.type))
        slowdown += c_.k_inner_slowdown;
    }
    const double load_cycles = loads * (loop_.uses_f64_tensor_cores() ? c_.double_load_cycles
                                        : s_.multiply == kFma         ? c_.fma_load_cycles
                                                                      : 0);
    const double issued = peak_cycles() * slowdown + (copy_cycles + load_cycles) / 4;
    const double warps = together_ * loop_.tile_warps() / 4;
    return slowest({issued, loads}) * (1 + c_.warp_latency / square(warps)) +
           (is_tma() ? 0 : c_.barrier_cycles / together_);
  }

  // That the busiest scheduler spends on codes and scales in a step.
  double dequantize_cycles() const {
    if (!loop_.is_quantized()) return 0;
    double cycles = 0;
    if (loop_.widens) {
      const Feed& codes = loop_.feeds[kRow];
      const double by_format[] = {c_.int4_cycles, c_.int8_cycles, c_.e2m1_cycles, c_.e4m3_cycles};
      const double each = by_format[static_cast<int>(codes.scheme->format)] +
                          (loop_.scales_sums ? 0 : c_.weight_scale_cycles);
      cycles = c_.widen_step_cycles + loop_.products() * loop_.atoms_down() * s_.tile[2] / 4.0 * each;
    }
    for (const Feed& feed : loop_.feeds) {
      if (!feed.scheme || feed.scheme->depth == 0) continue;
      cycles +=
          feed.matrices * (1 + feed.scheme->has_zeros) * feed.scale_lines * feed.scale_runs * c_.scale_cycles;
    }
    const double warps = together_ * loop_.tile_warps() / 4;
    return cycles * std::ceil(warps) / together_ * (1 + c_.widen_latency / warps);
  }

  double step_cycles() const {
    int boxes = 0;
    for (const Feed& feed : loop_.feeds) boxes += is_tma() ? feed.tiles() * feed.shared.panels() : 0;
    const double multiply = s_.multiply == kWgmma ? warpgroup_step_cycles() : warp_step_cycles();
    const double load = loaded_bytes_ / c_.sm_bytes_per_cycle + short_lines_ * c_.short_line_cycles +
                        cut_lines_ * c_.cut_line_cycles + boxes * c_.box_cycles +
                        zero_bytes_ * c_.zero_byte_cycles;
    const double dequantize = dequantize_cycles();
    return slowest({multiply + c_.widen_share * std::min(dequantize, multiply), dequantize, load,
                    latency_cycles(dequantize)});
  }

  // The least that a step takes, given how many loads the ring keeps in flight. The first lap waits for
  // nothing.
  double latency_cycles(double held_cycles) const {
    // A copy through registers is in flight for one step only.
    const bool is_async = is_tma() || (loop_.feeds[kRow].async && loop_.feeds[kCol].async);
    const double filling =
        is_async ? s_.stages - c_.idle_stages - (loop_.leaves_step_in_flight ? c_.held_stages : 0) : 1;
    const double refilled = std::max(1 - s_.stages / (waves_ * grid_.steps), 0.0);
    const double lap = loop_.widens ? c_.widen_load_latency * c_.cycles_per_us +
                                          c_.widen_hold_share * held_cycles * together_
                                    : c_.load_latency * c_.cycles_per_us;
    return refilled * lap / std::max(filling, 0.5) * std::ceil(waves_ / together_) / waves_;
  }

  // Successive blocks run near each other, and the reads that they have in common may merge.
  double l2_step_bytes() const {
    const double near = std::max(
        (grid_.cluster_blocks > 1 ? c_.near_cluster_blocks : c_.near_blocks) / grid_.cluster_blocks, 1.0);
    const double down = std::min<double>(
        {near, 1.0 * s_.band, 1.0 * grid_.tiles[kRow] / std::max<int64_t>(s_.swap ? 1 : p_.groups, 1)});
    const double across = std::min<double>(near / down, grid_.tiles[kCol]);
    const double share = c_.neighbour_share + c_.drift_share * (waves_ - 1) / (waves_ + 2);
    double bytes = 0;
    for (const Axis axis : {kRow, kCol}) {
      const int receivers = loop_.feeds[axis].multicast;
      const double readers = std::max(axis == kRow ? across : down, 1.0);
      const double clusters = grid_.tiles[ir::other(axis)];
      bytes += step_bytes_[axis] * (1 + (readers - 1) * share) / readers / receivers *
               (1 + c_.far_share * (clusters > 1 ? 2 / clusters : 0));
    }
    return bytes;
  }

  double store_cycles() const {
    const auto inside = [&](Axis axis) {
      return s_.tile[axis] - lines_past_edge(axis, s_.tile[axis]) / grid_.tiles[axis];
    };
    const double accesses =
        d_.finish.store == StoreKind::kTma
            ? 0
            : s_.tile[kRow] * s_.tile[kCol] / 32.0 * d_.outflow.element_bytes / d_.outflow.narrowest_access;
    const double bytes = inside(kRow) * inside(kCol) * d_.outflow.element_bytes;
    const double slowdown = stores_short_runs() ? c_.short_run_slowdown : 0;
    // A chunk that finds no free buffer waits for an earlier one to leave.
    const double laps = d_.finish.store == StoreKind::kTma
                            ? 1.0 * d_.finish.chunks * d_.outflow.stores / d_.finish.buffers - 1
                            : 0;
    return c_.store_cycles + laps * c_.buffer_lap_cycles +
           (bytes / c_.store_bytes_per_cycle + accesses * c_.staged_access_cycles) * (1 + slowdown);
  }

  double epilogue_cycles() const {
    if (grid_.sums_in_workspace) return 0;
    const int inputs = d_.registers.early_inputs + d_.registers.late_inputs;
    const double input_cycles = full_input_bytes() == 0        ? 0
                                : d_.registers.late_inputs > 0 ? c_.streamed_input_cycles
                                                               : c_.early_input_cycles;
    return s_.tile[kRow] * s_.tile[kCol] / 128.0 * operations_in(*p_.formula) * c_.epilogue_cycles +
           inputs * input_cycles;
  }

  double result_bytes() const { return tw::result_bytes(p_, d_); }

  double full_input_bytes() const {
    double bytes = 0;
    for (const int slot : p_.slots(Role::kInput)) bytes += p_.views[slot].is_full() ? p_.bytes(slot) : 0;
    return bytes;
  }

  double dram_bytes() const {
    const double inputs = full_input_bytes();
    double bytes = result_bytes() + inputs;
    if (stores_short_runs()) bytes += inputs * c_.short_input_share;
    return bytes + operand_bytes(p_, s_, kRow) + operand_bytes(p_, s_, kCol);
  }

  double cluster_sum() const {
    if (!loop_.sums_in_cluster) return 0;
    const double sent = 128.0 * loop_.tile_warps() * loop_.sum_registers() * (grid_.splits - 1) /
                        std::min(grid_.splits, loop_.tile_warps());
    return waves_ * (c_.cluster_sum + sent / c_.cluster_bytes_per_cycle / c_.cycles_per_us);
  }

  const Problem& p_;
  const Schedule& s_;
  const Draft& d_;
  const Mainloop& loop_;
  const Grid& grid_;
  const CostConstants& c_;
  Rates rates_;
  double card_sms_;
  double blocks_;
  double sms_;                        // That the kernel can use.
  double waves_;                      // Tiles that the busiest SM computes.
  double together_;                   // Blocks that share it.
  bool roomy_;                        // A block takes at most half of an SM.
  std::array<double, 2> step_bytes_;  // That an average step reads of each side.
  double loaded_bytes_ = 0;           // In a step, with the zeros past the edges.
  double zero_bytes_ = 0;             // Those in whole lines, in an average step.
  double short_lines_ = 0;            // That end in zeros, in a step of the slowest SM.
  double cut_lines_ = 0;              // That k ends within, in an average step.
  double dram_bytes_;                 // For one tile.
};

}  // namespace

double tiles_us(const Problem& problem, const Schedule& schedule, const Target& target, const Draft& draft,
                const CostConstants& constants) {
  return Model(problem, schedule, target, draft, constants).total();
}

}  // namespace tw
