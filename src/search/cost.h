#pragma once

#include "plan/draft.h"

namespace tw {

// What the cost model cannot derive. `make fit` writes these values, from the timings in
// benchmarks/cost_model. Times are in microseconds, cycles are the SM's, and DRAM is an H100's.
struct CostConstants {
  double launch = 0.756;
  double cluster_launch = 0.113;   // For each further block of a cluster.
  double stage_launch = 0.0642;    // For each stage.
  double idle_sm_launch = 3.29;    // For the share of SMs left idle, where a product waits for DRAM.
  double roomy_launch = 0.882;     // Where a block takes at most half of an SM, so that two may land on one.
  double crowded_launch = 3.76;    // In its place where the grid takes most SMs. It fades with each lap.
  double prefetch_saving = 0.164;  // Of the time that the lookahead takes.
  double uneven_share = 0.111;     // Of DRAM's time, where few unclustered blocks may land close together.

  double fill_bytes_per_cycle = 59.2;  // Of the first stage.
  double cycles_per_us = 2.26e+03;

  double step_cycles = 215;  // The least that a step of wgmma takes.
  double shared_bytes_per_cycle = 180;
  double shared_byte_cycles = 0.00314;  // What each byte adds, even where that rate is not reached.
  double lockstep_share = 0.0656;       // Of the multiply, that is lost without ping-pong.
  double promote_cycles = 5.46;         // For each sum of a warp.
  double scaled_step_cycles = 244;      // And for a step, where they have scales.
  double fragment_cycles = 29;          // For each register of a warp's wgmma operand.
  double fragment_issue_cycles = 23.2;  // And of its scheduler, which the warpgroups share.

  // Of a scheduler, for each register of weights that a warp makes from codes.
  double int4_cycles = 5.4;
  double int8_cycles = 7.38;
  double e2m1_cycles = 7.18;
  double e4m3_cycles = 9.65;
  double weight_scale_cycles = 2.29;  // What scaling it adds.
  double scale_cycles = 0.287;        // For each scale or zero that a warp loads.
  double widen_step_cycles = 81.5;
  double widen_latency = 0.41;  // The warps on a scheduler that cover half of their latencies.
  double widen_share = 0.346;   // Of all that, how much holds up the multiply.

  double widen_late_start = 0.538;  // Where an SM has no room for the next kernel's block.
  double widen_pile_share = 0.227;  // Where it has, two of this one's may land on it.
  double widen_load_latency = 0.876;
  double widen_hold_share = 0.451;  // Of a step's widening, that its stage is not being filled.

  double fma_slowdown = 1.34;
  double f64_slowdown = 1.69;
  double k_inner_slowdown = 0.0782;  // For each operand that FMA reads along k.
  double double_load_cycles = 5.67;  // Of a scheduler, for a shared load of 512 bytes of f64.
  double async_copy_cycles = 6.11;
  double copy_cycles = 20.2;         // Through registers.
  double warp_latency = 0.301;       // The warps on a scheduler that cover half of their latencies.
  double sharing_slowdown = 0.0739;  // For each further block on an SM.
  double pile_share = 0.325;         // Where an SM has room for more blocks than its share.
  double barrier_cycles = 178;       // Of a step of a block pipeline.

  double load_latency = 0.834;
  double idle_stages = 0.754;  // That no load is filling,
  double held_stages = 1.36;   // and more where a step of wgmma stays in flight.
  double box_cycles = 58.7;
  double sm_bytes_per_cycle = 161;
  double zero_bytes_per_us = 4.51e+06;  // Of whole lines that TMA writes past an edge, in all SMs together.
  double short_line_cycles = 2.67;      // For each line that it ends with zeros,
  double short_line_stall = 88.7;       // and the bytes that memory could have brought meanwhile.
  double cut_line_cycles = 3.81;        // For each line that k ends within.
  double straddle_share = 0.641;        // What a load costs more where tiles do not start on 128 bytes,
  double pitch_share = 0.0801;          // and where lines do not.

  double l2_bytes_per_us = 1.3e+07;
  double near_blocks = 9.99;          // Successive ones, whose reads may merge,
  double near_cluster_blocks = 2.95;  // and the same in clusters.
  double neighbour_share = 0.276;     // What each further reader among them adds to a read,
  double drift_share = 0.347;         // and more once many waves have let them drift apart.
  double multicast_share = 0.00504;   // What it adds to a read that it has several receivers.

  double far_share = 0.876;         // What it adds that both halves of L2 fetch what several clusters read.
  double idle_sm_slowdown = 0.63;   // Memory is slower when few SMs ask of it.
  double reread_share = 0.161;      // Of what several clusters read at once, how much DRAM serves again.
  double short_input_share = 1.77;  // What an input costs more in lines of only 16 elements.
  double miss_share = 0.357;        // Of DRAM's time, that L2 is busy too.
  double dram_bytes_per_us = 3.27e+06;

  // The card holds its power, not its clock. These are in microseconds of the whole card's budget.
  double multiply_energy = 1.39;  // For each microsecond that all SMs multiply.
  double dram_energy = 4.55e-08;

  double store_cycles = 404;
  double store_bytes_per_cycle = 10.1;
  double staged_access_cycles = 4.36;  // For each of a warp's stores that is not by TMA.
  double short_run_slowdown = 0.415;   // Where a chunk's lines are only 16 elements.
  double epilogue_cycles = 0.979;      // For each operation of a warp.
  double buffer_lap_cycles = 161;
  double streamed_input_cycles = 95.9;  // For each register of whole matrices that cannot be loaded early,
  double early_input_cycles = 42.3;     // and of those that can.
  double pingpong_share = 0.248;        // What a store costs the next tile's multiply: under ping-pong;
  double deferred_share = 0.533;        // when it is deferred;
  double buffered_share = 0.656;        // and otherwise.
  double last_store_share = 0.161;      // What it costs where no tile follows.

  double cluster_sum = 0.604;
  double cluster_bytes_per_cycle = 11.8;
  double side_launch = 1.56;
  double side_bytes_per_us = 2.64e+06;
  double reduce_launch = 1.38;
  double reduce_bytes_per_us = 2.96e+06;
  double reduce_latency = 0.0605;  // For each split,
  double team_splits = 14.1;       // and what adding across a team counts as.

  double team_launch = 0.769;
  double team_block_cycles = 328;
  double team_dram_bytes_per_us = 3.45e+06;
  double team_issue_cycles = 1.32;   // That an instruction takes of its scheduler,
  double team_serial_cycles = 4.76;  // and of its warp's time.
  double team_tile_instructions = 85.9;
  double team_access_instructions = 1.98;
  double team_shuffle_instructions = 2.43;
  double team_line_cycles = 1.23;
  double team_sector_cycles = 1.01;
  double team_registers = 95.5;  // Beside the sums and the operands.
  double team_idle_blocks = 0.711;
  double team_step_latency = 0.127;
  double team_tail_share = 0.595;  // Of the time that one block takes.
};

// Whether the workspace is within twice the operands' bytes, plus 64 MiB.
bool is_frugal(const Problem& problem, const Schedule& schedule, const Draft& draft);

// The time of all of a schedule's launches, when calls run back to back on operands that L2 does not hold.
double predict_us(const Problem& problem, const Schedule& schedule, const Target& target, const Draft& draft,
                  const CostConstants& constants = {});

}  // namespace tw
