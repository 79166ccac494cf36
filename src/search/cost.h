#pragma once

#include "plan/draft.h"

namespace tw {

// What the cost model cannot derive. `make fit` writes these values, from the timings in
// benchmarks/cost_model. Times are in microseconds, cycles are the SM's, and DRAM is an H100's.
struct CostConstants {
  double launch = 0.375;
  double cluster_launch = 0.153;   // For each further block of a cluster.
  double stage_launch = 0.0707;    // For each stage.
  double idle_sm_launch = 5.73;    // For the share of SMs left idle, where a product waits for DRAM.
  double idle_sm_end = 3.33;       // The same in the last of several waves.
  double roomy_launch = 1.16;      // Where a block takes at most half of an SM, so that two may land on one.
  double crowded_launch = 5.83;    // In its place where the grid takes most SMs. It fades with each lap.
  double prefetch_saving = 0.323;  // Of the time that the lookahead takes.

  double fill_bytes_per_cycle = 72.7;  // Of the first stage.
  double cycles_per_us = 1.69e+03;

  double step_cycles = 202;  // The least that a step of wgmma takes.
  double shared_bytes_per_cycle = 141;
  double promote_cycles = 4.23;       // For each sum of a warp.
  double scaled_step_cycles = 297;    // And for a step, where they have scales.
  double fragment_cycles = 26;        // For each register of a warp's wgmma operand.
  double fragment_issue_cycles = 23;  // And of its scheduler, which the warpgroups share.

  // Of a scheduler, for each register of weights that a warp makes from codes.
  double int4_cycles = 3.43;
  double int8_cycles = 3.94;
  double e2m1_cycles = 2.48;
  double e4m3_cycles = 4.93;
  double weight_scale_cycles = 2.17;      // What scaling it adds,
  double sum_scale_cycles = 0.054;        // or scaling a sum in its place.
  double warpgroup_widen_cycles = 0.261;  // What wgmma adds to that.
  double scale_cycles = 1.2;              // For each scale or zero that a warp loads.
  double widen_step_cycles = 104;
  double widen_latency = 0.505;  // The warps on a scheduler that cover half of their latencies.
  double widen_share = 0.412;    // Of all that, how much holds up the multiply.

  double widen_late_start = 1.65;   // Where an SM has no room for the next kernel's block.
  double widen_pile_share = 0.501;  // Where it has, two of this one's may land on it.
  double widen_load_latency = 0.973;
  double widen_hold_share = 0.471;  // Of a step's widening, that its stage is not being filled.

  double fma_slowdown = 0.906;
  double f64_slowdown = 1.25;
  double k_inner_slowdown = 0.0898;  // For each operand that FMA reads along k.
  double load_port_cycles = 0.979;   // That a warp's shared load takes of shared memory.
  double double_load_cycles = 7.37;  // And of its scheduler, for 512 bytes of f64.
  double async_copy_cycles = 7.84;
  double copy_cycles = 27.8;       // Through registers.
  double warp_latency = 0.447;     // The warps on a scheduler that cover half of their latencies.
  double sharing_slowdown = 0.09;  // For each further block on an SM.
  double pile_share = 0.784;       // Where an SM has room for more blocks than its share.
  double barrier_cycles = 93;      // Of a step of a block pipeline,
  double ring_cycles = 6.95;       // and of one behind TMA.

  double load_latency = 0.836;
  double idle_stages = 0.595;  // That no load is filling,
  double held_stages = 1.52;   // and more where a step of wgmma stays in flight.
  double box_cycles = 55;
  double sm_bytes_per_cycle = 196;
  double zero_bytes_per_us = 4.64e+06;  // Of whole lines that TMA writes past an edge, in all SMs together.
  double short_line_cycles = 3.4;       // For each line that it ends with zeros,
  double short_line_stall = 183;        // and the bytes that memory could have brought meanwhile.
  double cut_line_cycles = 3.42;        // For each line that k ends within.
  double straddle_share = 0.896;        // What a load costs more where tiles do not start on 128 bytes,
  double pitch_share = 0.143;           // and where lines do not.

  double l2_bytes_per_us = 1.17e+07;
  double near_blocks = 8.88;          // Successive ones, whose reads may merge,
  double near_cluster_blocks = 3.14;  // and the same in clusters.
  double neighbour_share = 0.0249;    // What each further reader among them adds to a read,
  double drift_share = 0.5;           // and more once many waves have let them drift apart.
  double multicast_share = 0.0696;    // What it adds to a read that it has several receivers.

  double far_share = 1.96;          // What it adds that both halves of L2 fetch what several clusters read.
  double idle_sm_slowdown = 1.52;   // Memory is slower when few SMs ask of it.
  double reread_share = 0.1;        // Of what several clusters read at once, how much DRAM serves again.
  double short_input_share = 3.53;  // What an input costs more in lines of only 16 elements.
  double miss_share = 0.158;        // Of DRAM's time, that L2 is busy too.
  double dram_bytes_per_us = 3.2e+06;

  // The card holds its power, not its clock. These are in microseconds of the whole card's budget.
  double multiply_energy = 0.428;  // For each microsecond that all SMs multiply.
  double dram_energy = 2.46e-08;

  double store_cycles = 37.9;
  double store_bytes_per_cycle = 23.7;
  double staged_access_cycles = 0.944;  // For each of a warp's stores that is not by TMA.
  double short_run_slowdown = 0.534;    // Where a chunk's lines are only 16 elements.
  double epilogue_cycles = 1.02;        // For each operation of a warp.
  double cramped_registers = 0.577;
  double fold_cycles = 3.71;  // For each register of a fold.
  double buffer_lap_cycles = 171;
  double streamed_input_cycles = 80.4;  // For each register of inputs that cannot be loaded early.
  double early_input_cycles = 93;
  double vector_input_cycles = 0.658;  // Where no input is a whole matrix.
  double pingpong_share = 0.438;       // What a store costs the next tile's multiply: under ping-pong;
  double deferred_share = 1.91;        // when it is deferred;
  double buffered_share = 2.23;        // and otherwise.

  double cluster_sum = 0.811;
  double cluster_bytes_per_cycle = 12.5;
  double side_launch = 2.47;
  double side_bytes_per_us = 1.64e+06;
  double reduce_launch = 2;
  double reduce_bytes_per_us = 2.77e+06;
  double reduce_latency = 0.0904;  // For each split,
  double team_splits = 6.52;       // and what adding across a team counts as.

  double team_launch = 0.373;
  double team_block_cycles = 224;
  double team_dram_bytes_per_us = 3.54e+06;
  double team_issue_cycles = 0.859;  // That an instruction takes of its scheduler,
  double team_serial_cycles = 2.75;  // and of its warp's time.
  double team_tile_instructions = 139;
  double team_access_instructions = 9.38;
  double team_shuffle_instructions = 5.18;
  double team_line_cycles = 1.01;
  double team_sector_cycles = 0.927;
  double team_registers = 23.8;  // Beside the sums and the operands.
  double team_idle_blocks = 1.55;
  double team_step_latency = 0.232;
  double team_tail_share = 0.973;  // Of the time that one block takes.
};

// Whether the workspace is within twice the operands' bytes, plus 64 MiB.
bool is_frugal(const Problem& problem, const Schedule& schedule, const Draft& draft);

// The time of all of a schedule's launches, when calls run back to back on operands that L2 does not hold.
double predict_us(const Problem& problem, const Schedule& schedule, const Target& target, const Draft& draft,
                  const CostConstants& constants = {});

}  // namespace tw
