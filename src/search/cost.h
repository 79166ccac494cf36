#pragma once

#include "plan/draft.h"

namespace tw {

// What the cost model cannot derive. `make fit` writes these values, from the timings in
// benchmarks/cost_model. Times are in microseconds, cycles are the SM's, and DRAM is an H100's.
struct CostConstants {
  double launch = 0.667;
  double cluster_launch = 0.139;   // For each further block of a cluster.
  double stage_launch = 0.0552;    // For each stage.
  double idle_sm_launch = 4;       // For the share of SMs left idle, where a product waits for DRAM.
  double roomy_launch = 0.991;     // Where a block takes at most half of an SM, so that two may land on one.
  double crowded_launch = 4.31;    // In its place where the grid takes most SMs. It fades with each lap.
  double prefetch_saving = 0.289;  // Of the time that the lookahead takes.

  double fill_bytes_per_cycle = 140;  // Of the first stage.
  double cycles_per_us = 1.57e+03;

  double step_cycles = 180;  // The least that a step of wgmma takes.
  double shared_bytes_per_cycle = 157;
  double promote_cycles = 3.74;         // For each sum of a warp.
  double fragment_cycles = 21.5;        // For each register of a warp's wgmma operand.
  double fragment_issue_cycles = 19.2;  // And of its scheduler, which the warpgroups share.

  // Of a scheduler, for each register of weights that a warp makes from codes.
  double int4_cycles = 3.53;
  double int8_cycles = 4.59;
  double e2m1_cycles = 5.7;
  double e4m3_cycles = 5.39;
  double weight_scale_cycles = 0.874;     // What scaling it adds,
  double sum_scale_cycles = 0.164;        // or scaling a sum in its place.
  double warpgroup_widen_cycles = 0.448;  // What wgmma adds to that.
  double scale_cycles = 1.6;              // For each scale or zero that a warp loads.
  double widen_step_cycles = 84.8;
  double widen_latency = 0.426;  // The warps on a scheduler that cover half of their latencies.
  double widen_share = 0.47;     // Of all that, how much holds up the multiply.

  double widen_early_start = 0.964;  // Where an SM has room for the next kernel's block,
  double widen_pile_share = 0.256;   // which may then land beside one of its own.
  double widen_load_latency = 1.21;
  double widen_hold_share = 0.328;  // Of a step's widening, that its stage is not being filled.

  double fma_slowdown = 0.91;
  double f64_slowdown = 0.986;
  double k_inner_slowdown = 0.0757;  // For each operand that FMA reads along k.
  double load_port_cycles = 0.866;   // That a warp's shared load takes of shared memory.
  double double_load_cycles = 8.26;  // And of its scheduler, for 512 bytes of f64.
  double async_copy_cycles = 7.89;
  double copy_cycles = 23.8;         // Through registers.
  double warp_latency = 0.309;       // The warps on a scheduler that cover half of their latencies.
  double sharing_slowdown = 0.0593;  // For each further block on an SM.
  double pile_share = 0.6;           // Where an SM has room for more blocks than its share.
  double barrier_cycles = 48.9;      // Of a step of a block pipeline,
  double ring_cycles = 41.7;         // and of one behind TMA.

  double load_latency = 0.838;
  double idle_stages = 0.438;  // That no load is filling,
  double held_stages = 1.61;   // and more where a step of wgmma stays in flight.
  double box_cycles = 46.6;
  double sm_bytes_per_cycle = 303;
  double zero_bytes_per_us = 5.01e+06;  // Of whole lines that TMA writes past an edge, in all SMs together.
  double short_line_cycles = 3.25;      // For each line that it ends with zeros,
  double short_line_stall = 144;        // and the bytes that memory could have brought meanwhile.
  double straddle_share = 0.709;        // What a load costs more where tiles do not start on 128 bytes,
  double pitch_share = 0.796;           // and where lines do not.

  double l2_bytes_per_us = 1.28e+07;
  double near_blocks = 9.64;         // Successive ones, whose reads may merge,
  double near_cluster_blocks = 2.7;  // and the same in clusters.
  double neighbour_share = 0.231;    // What each further reader among them adds to a read,
  double drift_share = 0.432;        // and more once many waves have let them drift apart.
  double multicast_share = 0.152;    // What it adds to a read that it has several receivers.

  double far_share = 1.45;          // What it adds that both halves of L2 fetch what several clusters read.
  double idle_sm_slowdown = 1.25;   // Memory is slower when few SMs ask of it.
  double reread_share = 0.201;      // Of what several clusters read at once, how much DRAM serves again.
  double short_input_share = 3.15;  // What an input costs more in lines of only 16 elements.
  double miss_share = 0.133;        // Of DRAM's time, that L2 is busy too.
  double dram_bytes_per_us = 3.15e+06;

  // The card holds its power, not its clock. These are in microseconds of the whole card's budget.
  double multiply_energy = 0.583;  // For each microsecond that all SMs multiply.
  double dram_energy = 1.84e-08;

  double store_cycles = 57.8;
  double store_bytes_per_cycle = 35.6;
  double staged_access_cycles = 1.1;  // For each of a warp's stores that is not by TMA.
  double short_run_slowdown = 0.406;  // Where a chunk's lines are only 16 elements.
  double epilogue_cycles = 0.866;     // For each operation of a warp.
  double cramped_registers = 1.7;
  double fold_cycles = 5.78;  // For each register of a fold.
  double buffer_lap_cycles = 96.3;
  double streamed_input_cycles = 64.4;  // For each register of inputs that cannot be loaded early.
  double early_input_cycles = 57.7;
  double vector_input_cycles = 1.74;  // Where no input is a whole matrix.
  double pingpong_share = 0.363;      // What a store costs the next tile's multiply: under ping-pong;
  double deferred_share = 1.58;       // when it is deferred;
  double buffered_share = 1.91;       // and otherwise.

  double cluster_sum = 0.645;
  double cluster_bytes_per_cycle = 12.6;
  double side_launch = 1.84;
  double side_bytes_per_us = 2.04e+06;
  double reduce_launch = 1.57;
  double reduce_bytes_per_us = 3.15e+06;
  double reduce_latency = 0.078;  // For each split,
  double team_splits = 6.07;      // and what adding across a team counts as.

  double team_launch = 0.538;
  double team_block_cycles = 210;
  double team_dram_bytes_per_us = 3.39e+06;
  double team_issue_cycles = 0.512;  // That an instruction takes of its scheduler,
  double team_serial_cycles = 1.29;  // and of its warp's time.
  double team_tile_instructions = 226;
  double team_access_instructions = 16.2;
  double team_shuffle_instructions = 8.9;
  double team_line_cycles = 0.951;
  double team_sector_cycles = 0.817;
  double team_registers = 20.8;  // Beside the sums and the operands.
  double team_idle_blocks = 1.72;
  double team_step_latency = 0.313;
  double team_tail_share = 0.709;  // Of the time that one block takes.
};

// Whether the workspace is within twice the operands' bytes, plus 64 MiB.
bool is_frugal(const Problem& problem, const Schedule& schedule, const Draft& draft);

// The time of all of a schedule's launches, when calls run back to back on operands that L2 does not hold.
double predict_us(const Problem& problem, const Schedule& schedule, const Target& target, const Draft& draft,
                  const CostConstants& constants = {});

}  // namespace tw
