#pragma once

#include "plan/draft.h"

namespace tw {

// What the cost model cannot derive. `make fit` writes these values, from the timings in
// benchmarks/cost_model. Times are in microseconds, cycles are the SM's, and DRAM is an H100's.
struct CostConstants {
  double launch = 0.623;
  double cluster_launch = 0.12;           // For each further block of a cluster.
  double cluster_split_launch = 0.00743;  // Where clusters follow a reduction's kernel, and wait for its SMs.
  double stage_launch = 0.0549;           // For each stage.
  double idle_sm_launch = 3.7;            // For the share of SMs left idle, where a product waits for DRAM.
  double roomy_launch = 0.989;     // Where a block takes at most half of an SM, so that two may land on one.
  double crowded_launch = 4.08;    // In its place where the grid takes most SMs. It fades with each lap.
  double prefetch_saving = 0.239;  // Of the time that the lookahead takes.

  double fill_bytes_per_cycle = 131;  // Of the first stage.
  double cycles_per_us = 1.51e+03;

  double idle_sm_speedup = 0.103;  // Of the clock, for the share of SMs that are idle.

  double step_cycles = 181;  // The least that a step of wgmma takes.
  double shared_bytes_per_cycle = 162;
  double promote_cycles = 1.33;         // For each sum of a warp.
  double fragment_cycles = 22.5;        // For each register of a warp's wgmma operand.
  double fragment_issue_cycles = 17.6;  // And of its scheduler, which the warpgroups share.

  // Of a scheduler, for each register of weights that a warp makes from codes.
  double int4_cycles = 3.34;
  double int8_cycles = 4.78;
  double e2m1_cycles = 5.16;
  double e4m3_cycles = 5.24;
  double weight_scale_cycles = 1.01;      // What scaling it adds,
  double sum_scale_cycles = 0.39;         // or scaling a sum in its place.
  double warpgroup_widen_cycles = 0.726;  // What wgmma adds to that.
  double scale_cycles = 2.76;             // For each scale or zero that a warp loads.
  double widen_step_cycles = 49.1;
  double widen_latency = 0.46;  // The warps on a scheduler that cover half of their latencies.
  double widen_share = 0.417;   // Of all that, how much holds up the multiply.

  double widen_early_start = 0.506;     // Where an SM has room for the next kernel's block,
  double widen_pile_share = 0.113;      // which may then land beside one of its own.
  double widen_lone_slowdown = 0.0388;  // Over the blocks on an SM.
  double widen_load_latency = 1.24;
  double widen_hold_share = 0.488;  // Of a step's widening, that its stage is not being filled.
  double short_read_bytes = 18.5;   // What each line of codes in a step costs DRAM more.

  double fma_slowdown = 0.861;
  double f64_slowdown = 0.739;
  double k_inner_slowdown = 0.0764;  // For each operand that FMA reads along k.
  double load_port_cycles = 0.947;   // That a warp's shared load takes of shared memory.
  double async_copy_cycles = 9.52;
  double copy_cycles = 21.3;         // Through registers.
  double warp_latency = 0.298;       // The warps on a scheduler that cover half of their latencies.
  double sharing_slowdown = 0.0526;  // For each further block on an SM.
  double pile_share = 0.545;         // Where an SM has room for more blocks than its share.
  double unhidden_share = 0.0161;    // Of the lesser of the SM's time and the memory's, without TMA.
  double barrier_cycles = 39.9;      // Of a step of a block pipeline,
  double ring_cycles = 119;          // and of one behind TMA.

  double load_latency = 0.852;
  double idle_stages = 0.353;  // That no load is filling,
  double held_stages = 1.68;   // and more where a step of wgmma stays in flight.
  double refill = 0.0219;      // Where a product waits for DRAM, and its ring does not hold all of k.
  double box_cycles = 14.4;
  double sm_bytes_per_cycle = 180;
  double zero_bytes_per_us = 5.7e+06;  // Of whole lines that TMA writes past an edge, in all SMs together.
  double short_line_cycles = 2.76;     // For each line that it ends with zeros,
  double short_line_stall = 121;       // and the bytes that memory could have brought meanwhile.
  double straddle_share = 0.714;       // What a load costs more where tiles do not start on 128 bytes,
  double pitch_share = 0.925;          // and where lines do not.

  double l2_bytes_per_us = 1.37e+07;
  double near_blocks = 9.91;          // Successive ones, whose reads may merge,
  double near_cluster_blocks = 2.25;  // and the same in clusters.
  double neighbour_share = 0.354;     // What each further reader among them adds to a read,
  double drift_share = 0.44;          // and more once many waves have let them drift apart.
  double multicast_share = 0.256;     // What it adds to a read that it has several receivers.

  double far_share = 1.37;          // What it adds that both halves of L2 fetch what several clusters read.
  double idle_sm_slowdown = 1.21;   // Memory is slower when few SMs ask of it.
  double reread_share = 0.102;      // Of what several clusters read at once, how much DRAM serves again.
  double short_run_share = 0.0512;  // What a result costs more in lines of only 16 elements,
  double short_input_share = 3.28;  // and an input.
  double miss_share = 0.104;        // Of DRAM's time, that L2 is busy too,
  double hit_share = 0.00826;       // and the other way round.
  double dram_bytes_per_us = 3.16e+06;

  // The card holds its power, not its clock. These are in microseconds of the whole card's budget.
  double multiply_energy = 0.422;  // For each microsecond that all SMs multiply.
  double dram_energy = 1.72e-08;

  double store_cycles = 49.8;
  double store_bytes_per_cycle = 35.9;
  double staged_access_cycles = 0.551;  // For each of a warp's stores that is not by TMA.
  double short_run_slowdown = 0.287;    // Where a chunk's lines are only 16 elements.
  double epilogue_cycles = 0.919;       // For each operation of a warp.
  double cramped_registers = 2.63;
  double fold_cycles = 7.44;  // For each register of a fold.
  double buffer_lap_cycles = 143;
  double streamed_input_cycles = 51.4;  // For each register of inputs that cannot be loaded early.
  double early_input_cycles = 55.4;
  double vector_input_cycles = 3.68;  // Where no input is a whole matrix.
  double deferred_saving = 0.00101;   // Of the whole, where a store is deferred.
  double pingpong_share = 0.145;      // What a store costs the next tile's multiply: under ping-pong;
  double deferred_share = 1.28;       // when it is deferred;
  double buffered_share = 1.66;       // and otherwise.

  double cluster_sum = 0.511;
  double cluster_bytes_per_cycle = 12.4;
  double side_launch = 1.95;
  double side_bytes_per_us = 2.24e+06;
  double reduce_launch = 1.31;
  double reduce_bytes_per_us = 3.2e+06;
  double reduce_latency = 0.068;  // For each split,
  double team_splits = 6.26;      // and what adding across a team counts as.

  double team_launch = 0.379;
  double team_block_cycles = 213;
  double team_dram_bytes_per_us = 3.2e+06;
  double team_issue_cycles = 0.57;   // That an instruction takes of its scheduler,
  double team_serial_cycles = 1.74;  // and of its warp's time.
  double team_tile_instructions = 238;
  double team_access_instructions = 12.7;
  double team_shuffle_instructions = 4;
  double team_line_cycles = 0.856;
  double team_sector_cycles = 0.833;
  double team_registers = 26.2;  // Beside the sums and the operands.
  double team_idle_blocks = 1.41;
  double team_overlap = 31.9;  // The limits add as this power of each.
  double team_step_latency = 0.231;
  double team_tile_latency = 0.0246;
  double team_tail_share = 0.716;  // Of the time that one block takes.
};

// Whether the workspace is within twice the operands' bytes, plus 64 MiB.
bool is_frugal(const Problem& problem, const Schedule& schedule, const Draft& draft);

// The time of all of a schedule's launches, when calls run back to back on operands that L2 does not hold.
double predict_us(const Problem& problem, const Schedule& schedule, const Target& target, const Draft& draft,
                  const CostConstants& constants = {});

}  // namespace tw
