#pragma once

#include "plan/draft.h"

namespace tw {

// What the cost model cannot derive. `make fit` writes these values, from the timings in
// benchmarks/cost_model. Times are in microseconds, cycles are the SM's, and DRAM is an H100's.
struct CostConstants {
  double launch = 0.362;
  double cluster_launch = 0.156;   // For each further block of a cluster.
  double stage_launch = 0.0727;    // For each stage.
  double idle_sm_launch = 5.77;    // For the share of SMs left idle, where a product waits for DRAM.
  double idle_sm_end = 3.03;       // The same in the last of several waves.
  double roomy_launch = 1.2;       // Where a block takes at most half of an SM, so that two may land on one.
  double crowded_launch = 5.89;    // In its place where the grid takes most SMs. It fades with each lap.
  double prefetch_saving = 0.364;  // Of the time that the lookahead takes.

  double fill_bytes_per_cycle = 76.7;  // Of the first stage.
  double cycles_per_us = 1.67e+03;

  double step_cycles = 196;  // The least that a step of wgmma takes.
  double shared_bytes_per_cycle = 141;
  double promote_cycles = 4.3;          // For each sum of a warp.
  double scaled_step_cycles = 282;      // And for a step, where they have scales.
  double fragment_cycles = 25.3;        // For each register of a warp's wgmma operand.
  double fragment_issue_cycles = 22.9;  // And of its scheduler, which the warpgroups share.

  // Of a scheduler, for each register of weights that a warp makes from codes.
  double int4_cycles = 3.4;
  double int8_cycles = 4.05;
  double e2m1_cycles = 5.78;
  double e4m3_cycles = 4.92;
  double weight_scale_cycles = 0.763;     // What scaling it adds,
  double sum_scale_cycles = 0.103;        // or scaling a sum in its place.
  double warpgroup_widen_cycles = 0.487;  // What wgmma adds to that.
  double scale_cycles = 0.865;            // For each scale or zero that a warp loads.
  double widen_step_cycles = 94.1;
  double widen_latency = 0.483;  // The warps on a scheduler that cover half of their latencies.
  double widen_share = 0.517;    // Of all that, how much holds up the multiply.

  double widen_early_start = 1.66;  // Where an SM has room for the next kernel's block,
  double widen_pile_share = 0.555;  // which may then land beside one of its own.
  double widen_load_latency = 0.975;
  double widen_hold_share = 0.6;  // Of a step's widening, that its stage is not being filled.

  double fma_slowdown = 0.911;
  double f64_slowdown = 1.17;
  double k_inner_slowdown = 0.0881;  // For each operand that FMA reads along k.
  double load_port_cycles = 0.877;   // That a warp's shared load takes of shared memory.
  double double_load_cycles = 9.48;  // And of its scheduler, for 512 bytes of f64.
  double async_copy_cycles = 7.65;
  double copy_cycles = 27.6;         // Through registers.
  double warp_latency = 0.383;       // The warps on a scheduler that cover half of their latencies.
  double sharing_slowdown = 0.0842;  // For each further block on an SM.
  double pile_share = 0.77;          // Where an SM has room for more blocks than its share.
  double barrier_cycles = 108;       // Of a step of a block pipeline,
  double ring_cycles = 10.8;         // and of one behind TMA.

  double load_latency = 0.851;
  double idle_stages = 0.424;  // That no load is filling,
  double held_stages = 1.68;   // and more where a step of wgmma stays in flight.
  double box_cycles = 48.3;
  double sm_bytes_per_cycle = 159;
  double zero_bytes_per_us = 4.57e+06;  // Of whole lines that TMA writes past an edge, in all SMs together.
  double short_line_cycles = 3.26;      // For each line that it ends with zeros,
  double short_line_stall = 176;        // and the bytes that memory could have brought meanwhile.
  double cut_line_cycles = 3.72;        // For each line that k ends within.
  double straddle_share = 0.836;        // What a load costs more where tiles do not start on 128 bytes,
  double pitch_share = 0.167;           // and where lines do not.

  double l2_bytes_per_us = 1.21e+07;
  double near_blocks = 8.78;          // Successive ones, whose reads may merge,
  double near_cluster_blocks = 3.01;  // and the same in clusters.
  double neighbour_share = 0.0565;    // What each further reader among them adds to a read,
  double drift_share = 0.453;         // and more once many waves have let them drift apart.
  double multicast_share = 0.0936;    // What it adds to a read that it has several receivers.

  double far_share = 1.98;          // What it adds that both halves of L2 fetch what several clusters read.
  double idle_sm_slowdown = 1.57;   // Memory is slower when few SMs ask of it.
  double reread_share = 0.114;      // Of what several clusters read at once, how much DRAM serves again.
  double short_input_share = 3.61;  // What an input costs more in lines of only 16 elements.
  double miss_share = 0.165;        // Of DRAM's time, that L2 is busy too.
  double dram_bytes_per_us = 3.2e+06;

  // The card holds its power, not its clock. These are in microseconds of the whole card's budget.
  double multiply_energy = 0.494;  // For each microsecond that all SMs multiply.
  double dram_energy = 2.87e-08;

  double store_cycles = 29.8;
  double store_bytes_per_cycle = 31.8;
  double staged_access_cycles = 2.39;  // For each of a warp's stores that is not by TMA.
  double short_run_slowdown = 0.654;   // Where a chunk's lines are only 16 elements.
  double epilogue_cycles = 1.67;       // For each operation of a warp.
  double cramped_registers = 0.94;
  double fold_cycles = 4.38;  // For each register of a fold.
  double buffer_lap_cycles = 454;
  double streamed_input_cycles = 83.8;  // For each register of inputs that cannot be loaded early.
  double early_input_cycles = 101;
  double vector_input_cycles = 0.894;  // Where no input is a whole matrix.
  double pingpong_share = 0.219;       // What a store costs the next tile's multiply: under ping-pong;
  double deferred_share = 1.61;        // when it is deferred;
  double buffered_share = 1.89;        // and otherwise.

  double cluster_sum = 0.848;
  double cluster_bytes_per_cycle = 13.1;
  double side_launch = 2.39;
  double side_bytes_per_us = 1.64e+06;
  double reduce_launch = 2.1;
  double reduce_bytes_per_us = 2.55e+06;
  double reduce_latency = 0.0864;  // For each split,
  double team_splits = 6.35;       // and what adding across a team counts as.

  double team_launch = 0.32;
  double team_block_cycles = 220;
  double team_dram_bytes_per_us = 3.52e+06;
  double team_issue_cycles = 0.846;  // That an instruction takes of its scheduler,
  double team_serial_cycles = 2.79;  // and of its warp's time.
  double team_tile_instructions = 141;
  double team_access_instructions = 9.32;
  double team_shuffle_instructions = 5.33;
  double team_line_cycles = 1;
  double team_sector_cycles = 0.908;
  double team_registers = 20.4;  // Beside the sums and the operands.
  double team_idle_blocks = 1.63;
  double team_step_latency = 0.249;
  double team_tail_share = 0.916;  // Of the time that one block takes.
};

// Whether the workspace is within twice the operands' bytes, plus 64 MiB.
bool is_frugal(const Problem& problem, const Schedule& schedule, const Draft& draft);

// The time of all of a schedule's launches, when calls run back to back on operands that L2 does not hold.
double predict_us(const Problem& problem, const Schedule& schedule, const Target& target, const Draft& draft,
                  const CostConstants& constants = {});

}  // namespace tw
