#pragma once

#include "plan/draft.h"

namespace tw {

// What the cost model cannot derive. `make fit` writes these values, from the timings in
// benchmarks/cost_model. Times are in microseconds, cycles are the SM's, and DRAM is an H100's.
struct CostConstants {
  double launch = 0.456;
  double cluster_launch = 0.124;   // For each further block of a cluster.
  double stage_launch = 0.0614;    // For each stage.
  double busy_sm_launch = 0.235;   // Where it takes every SM, and so cannot start early.
  double idle_sm_launch = 4;       // For the share of SMs left idle, where a product waits for DRAM.
  double roomy_launch = 0.92;      // Where a block takes at most half of an SM, so that two may land on one.
  double crowded_launch = 3.69;    // In its place where the grid takes most SMs. It fades with each lap.
  double prefetch_saving = 0.126;  // Of the time that the lookahead takes.
  double uneven_share = 0.0906;    // Of DRAM's time, where few unclustered blocks may land close together.

  double fill_bytes_per_cycle = 69.8;  // Of the first stage.
  double first_lap_share = 0.0815;     // Of the time that L2 takes to fill all rings.
  double cycles_per_us = 2.03e+03;

  double shared_bytes_per_cycle = 247;
  double shared_byte_cycles = 0.00258;  // What each byte adds, even where that rate is not reached.
  double lockstep_share = 0.0678;       // Of the multiply, that is lost where warpgroups step together.
  double promote_cycles = 4.34;         // For each sum of a warp.
  double scaled_step_cycles = 359;      // And for a step, where they have scales.
  double fragment_cycles = 27.2;        // For each register of a warp's wgmma operand.
  double fragment_issue_cycles = 22;    // And of its scheduler, which the warpgroups share.

  // Of a scheduler, for each register of weights that a warp makes from codes.
  double int4_cycles = 4.67;
  double int8_cycles = 5.91;
  double e2m1_cycles = 3.42;
  double e4m3_cycles = 8.01;
  double weight_scale_cycles = 2.53;  // What scaling it adds.
  double scale_cycles = 1.29;         // For each scale or zero that a warp loads.
  double widen_step_cycles = 73.7;
  double widen_latency = 0.552;  // The warps on a scheduler that cover half of their latencies.
  double widen_share = 0.4;      // Of all that, how much holds up the multiply.

  double widen_late_start = 0.384;  // Where an SM has no room for the next kernel's block.
  double widen_pile_share = 0.158;  // Where it has, two of this one's may land on it.
  double widen_load_latency = 1.12;
  double widen_hold_share = 0.377;  // Of a step's widening, that its stage is not being filled.

  // Of narrow tiles, which are 16-bit mma.sync behind TMA.
  double narrow_row_cycles = 25.5;   // Of a warp, for each slice of a weight.
  double narrow_atom_cycles = 11.1;  // Of a scheduler.
  double narrow_load_cycles = 6.52;  // Of shared memory, for 512 bytes.
  double narrow_refill = 0.463;      // Where the ring cannot hold all the steps.
  double narrow_last_share = 0.632;
  double narrow_dram_saving = 0.0928;

  double fma_slowdown = 0.763;
  double f64_slowdown = 1.93;
  double k_inner_slowdown = 0.0937;  // For each operand that FMA reads along k.
  double double_load_cycles = 8.11;  // Of a scheduler, for a shared load of 512 bytes of f64.
  double fma_load_cycles = 2.35;     // And for one that feeds FMA.
  double async_copy_cycles = 9.65;
  double copy_cycles = 19.6;         // Through registers.
  double warp_latency = 0.268;       // The warps on a scheduler that cover half of their latencies.
  double sharing_slowdown = 0.0525;  // For each further block on an SM.
  double pile_share = 0.388;         // Where an SM has room for more blocks than its share.
  double barrier_cycles = 106;       // Of a step of a block pipeline.

  double load_latency = 0.836;
  double idle_stages = 0.671;  // That no load is filling,
  double held_stages = 1.45;   // and more where a step of wgmma stays in flight.
  double box_cycles = 25.7;
  double sm_bytes_per_cycle = 71.7;
  double zero_bytes_per_us = 4.28e+06;  // Of whole lines that TMA writes past an edge, in all SMs together.
  double zero_byte_cycles = 0.0168;     // And what each costs its own SM.
  double short_line_cycles = 1.21;      // For each line that it ends with zeros,
  double short_line_stall = 77.7;       // and the bytes that memory could have brought meanwhile.
  double cut_line_cycles = 2.25;        // For each line that k ends within.
  double straddle_share = 0.554;        // What a load costs more where tiles do not start on 128 bytes,
  double pitch_share = 0.0995;          // and where lines do not.

  double l2_bytes_per_us = 1.17e+07;
  double near_blocks = 9.67;          // Successive ones, whose reads may merge,
  double near_cluster_blocks = 3.56;  // and the same in clusters.
  double neighbour_share = 0.198;     // What each further reader among them adds to a read,
  double drift_share = 0.251;         // and more once many waves have let them drift apart.

  double far_share = 0.829;         // What it adds that both halves of L2 fetch what several clusters read.
  double idle_sm_slowdown = 0.921;  // Memory is slower when few SMs ask of it.
  double short_input_share = 1.6;   // What an input costs more in lines of only 16 elements.
  double miss_share = 0.364;        // Of DRAM's time, that L2 is busy too.
  double dram_bytes_per_us = 3.21e+06;

  // The card holds its power, not its clock. These are in microseconds of the whole card's budget.
  double multiply_energy = 1.36;  // For each microsecond that all SMs multiply.
  double dram_energy = 2.25e-08;

  double store_cycles = 388;
  double store_bytes_per_cycle = 14.9;
  double staged_access_cycles = 3.34;  // For each of a warp's stores that is not by TMA.
  double short_run_slowdown = 0.327;   // Where a chunk's lines are only 16 elements.
  double epilogue_cycles = 0.501;      // For each operation of a warp.
  double buffer_lap_cycles = 231;
  double streamed_input_cycles = 77.4;  // For each register of whole matrices that cannot be loaded early,
  double early_input_cycles = 23.5;     // and of those that can.
  double pingpong_share = 0.121;        // What a store costs the next tile's multiply: under ping-pong;
  double deferred_share = 0.415;        // when it is deferred;
  double buffered_share = 0.662;        // and otherwise.
  double last_store_share = 0.394;      // What it costs where no tile follows.

  double cluster_sum = 0.713;
  double cluster_bytes_per_cycle = 11.2;
  double side_launch = 1.9;
  double side_bytes_per_us = 2.53e+06;
  double reduce_launch = 1.4;
  double reduce_bytes_per_us = 3.11e+06;
  double reduce_latency = 0.073;  // For each split,
  double team_splits = 25.7;      // and what adding across a team counts as.

  double team_launch = 0.755;
  double team_block_cycles = 301;
  double team_dram_bytes_per_us = 3.44e+06;
  double team_issue_cycles = 1.26;   // That an instruction takes of its scheduler,
  double team_serial_cycles = 3.64;  // and of its warp's time.
  double team_tile_instructions = 111;
  double team_access_instructions = 2.58;
  double team_shuffle_instructions = 3.13;
  double team_line_cycles = 1.07;
  double team_sector_cycles = 0.931;
  double team_registers = 89.5;  // Beside the sums and the operands.
  double team_idle_blocks = 0.713;
  double team_step_latency = 0.142;
  double team_tail_share = 0.661;  // Of the time that one block takes.
};

// Whether the workspace is within twice the operands' bytes, plus 64 MiB.
bool is_frugal(const Problem& problem, const Schedule& schedule, const Draft& draft);

// The time of all of a schedule's launches, when calls run back to back on operands that L2 does not hold.
double predict_us(const Problem& problem, const Schedule& schedule, const Target& target, const Draft& draft,
                  const CostConstants& constants = {});

}  // namespace tw
