#pragma once

#include "plan/draft.h"

namespace tw {

// What the cost model cannot derive. `make fit` writes these values, from the timings in
// benchmarks/cost_model. Times are in microseconds, cycles are the SM's, and DRAM is an H100's.
struct CostConstants {
  double launch = 0.882;
  double cluster_launch = 0.0964;  // For each further block of a cluster.
  double stage_launch = 0.0496;    // For each stage.
  double idle_sm_launch = 3.85;    // For the share of SMs left idle, where a product waits for DRAM.
  double roomy_launch = 0.799;     // Where a block takes at most half of an SM, so that two may land on one.
  double crowded_launch = 4.23;    // In its place where the grid takes most SMs. It fades with each lap.
  double prefetch_saving = 0.141;  // Of the time that the lookahead takes.

  double fill_bytes_per_cycle = 70.2;  // Of the first stage.
  double cycles_per_us = 2.38e+03;

  double step_cycles = 238;  // The least that a step of wgmma takes.
  double shared_bytes_per_cycle = 179;
  double shared_byte_cycles = 0.00323;  // What each byte adds, even where that rate is not reached.
  double lockstep_share = 0.0994;       // Of the multiply, that is lost without ping-pong.
  double promote_cycles = 5.62;         // For each sum of a warp.
  double scaled_step_cycles = 284;      // And for a step, where they have scales.
  double fragment_cycles = 31;          // For each register of a warp's wgmma operand.
  double fragment_issue_cycles = 24.7;  // And of its scheduler, which the warpgroups share.

  // Of a scheduler, for each register of weights that a warp makes from codes.
  double int4_cycles = 5.39;
  double int8_cycles = 7.44;
  double e2m1_cycles = 8.6;
  double e4m3_cycles = 9.42;
  double weight_scale_cycles = 2.52;  // What scaling it adds.
  double scale_cycles = 0.43;         // For each scale or zero that a warp loads.
  double widen_step_cycles = 84.3;
  double widen_latency = 0.474;  // The warps on a scheduler that cover half of their latencies.
  double widen_share = 0.364;    // Of all that, how much holds up the multiply.

  double widen_late_start = 0.518;  // Where an SM has no room for the next kernel's block.
  double widen_pile_share = 0.24;   // Where it has, two of this one's may land on it.
  double widen_load_latency = 0.935;
  double widen_hold_share = 0.448;  // Of a step's widening, that its stage is not being filled.

  double fma_slowdown = 1.39;
  double f64_slowdown = 1.69;
  double k_inner_slowdown = 0.0854;  // For each operand that FMA reads along k.
  double double_load_cycles = 8.15;  // Of a scheduler, for a shared load of 512 bytes of f64.
  double async_copy_cycles = 7.78;
  double copy_cycles = 21.7;         // Through registers.
  double warp_latency = 0.258;       // The warps on a scheduler that cover half of their latencies.
  double sharing_slowdown = 0.0711;  // For each further block on an SM.
  double pile_share = 0.302;         // Where an SM has room for more blocks than its share.
  double barrier_cycles = 172;       // Of a step of a block pipeline.

  double load_latency = 0.841;
  double idle_stages = 0.563;  // That no load is filling,
  double held_stages = 1.51;   // and more where a step of wgmma stays in flight.
  double box_cycles = 57.8;
  double sm_bytes_per_cycle = 134;
  double zero_bytes_per_us = 4.45e+06;  // Of whole lines that TMA writes past an edge, in all SMs together.
  double short_line_cycles = 2.77;      // For each line that it ends with zeros,
  double short_line_stall = 86.7;       // and the bytes that memory could have brought meanwhile.
  double cut_line_cycles = 3.45;        // For each line that k ends within.
  double straddle_share = 0.488;        // What a load costs more where tiles do not start on 128 bytes,
  double pitch_share = 0.122;           // and where lines do not.

  double l2_bytes_per_us = 1.26e+07;
  double near_blocks = 10.2;          // Successive ones, whose reads may merge,
  double near_cluster_blocks = 2.68;  // and the same in clusters.
  double neighbour_share = 0.324;     // What each further reader among them adds to a read,
  double drift_share = 0.273;         // and more once many waves have let them drift apart.
  double multicast_share = 0.0173;    // What it adds to a read that it has several receivers.

  double far_share = 0.801;         // What it adds that both halves of L2 fetch what several clusters read.
  double idle_sm_slowdown = 1.12;   // Memory is slower when few SMs ask of it.
  double reread_share = 0.143;      // Of what several clusters read at once, how much DRAM serves again.
  double short_input_share = 1.83;  // What an input costs more in lines of only 16 elements.
  double miss_share = 0.316;        // Of DRAM's time, that L2 is busy too.
  double dram_bytes_per_us = 3.23e+06;

  // The card holds its power, not its clock. These are in microseconds of the whole card's budget.
  double multiply_energy = 1.48;  // For each microsecond that all SMs multiply.
  double dram_energy = 3.77e-08;

  double store_cycles = 177;
  double store_bytes_per_cycle = 13.5;
  double staged_access_cycles = 4.25;  // For each of a warp's stores that is not by TMA.
  double short_run_slowdown = 0.342;   // Where a chunk's lines are only 16 elements.
  double epilogue_cycles = 1.12;       // For each operation of a warp.
  double buffer_lap_cycles = 196;
  double streamed_input_cycles = 100;  // For each register of whole matrices that cannot be loaded early,
  double early_input_cycles = 41.3;    // and of those that can.
  double pingpong_share = 0.419;       // What a store costs the next tile's multiply: under ping-pong;
  double deferred_share = 0.745;       // when it is deferred;
  double buffered_share = 0.983;       // and otherwise.
  double last_store_share = 0.242;     // What it costs where no tile follows.

  double cluster_sum = 0.619;
  double cluster_bytes_per_cycle = 11;
  double side_launch = 1.57;
  double side_bytes_per_us = 2.56e+06;
  double reduce_launch = 1.39;
  double reduce_bytes_per_us = 2.99e+06;
  double reduce_latency = 0.0546;  // For each split,
  double team_splits = 9.59;       // and what adding across a team counts as.

  double team_launch = 0.744;
  double team_block_cycles = 343;
  double team_dram_bytes_per_us = 3.42e+06;
  double team_issue_cycles = 1.45;   // That an instruction takes of its scheduler,
  double team_serial_cycles = 4.65;  // and of its warp's time.
  double team_tile_instructions = 103;
  double team_access_instructions = 2.33;
  double team_shuffle_instructions = 2.67;
  double team_line_cycles = 1.28;
  double team_sector_cycles = 1.05;
  double team_registers = 91.8;  // Beside the sums and the operands.
  double team_idle_blocks = 0.717;
  double team_step_latency = 0.138;
  double team_tail_share = 0.598;  // Of the time that one block takes.
};

// Whether the workspace is within twice the operands' bytes, plus 64 MiB.
bool is_frugal(const Problem& problem, const Schedule& schedule, const Draft& draft);

// The time of all of a schedule's launches, when calls run back to back on operands that L2 does not hold.
double predict_us(const Problem& problem, const Schedule& schedule, const Target& target, const Draft& draft,
                  const CostConstants& constants = {});

}  // namespace tw
