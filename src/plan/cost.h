#pragma once

#include "plan/tiling.h"

namespace tw {

// What the cost model cannot derive, fitted to timings on an H100 by benchmarks/fit_cost_model.cc. Times are
// in microseconds, and cycles are the SM's.
struct CostConstants {
  double launch = 0.647;
  double cluster_launch = 0.023;    // For each further block of a cluster.
  double stage_launch = 0.0409;     // For each stage.
  double late_launch = 0.28;        // Where the next kernel finds no room to start beside this one.
  double roomy_launch = 0.684;      // Where a block takes at most half of an SM, so that two may land on one,
  double roomy_slowdown = 0.16;     // and each step is then slower by this much.
  double prefetch_saving = 0.0951;  // Of the time that the lookahead takes.
  double fill_steps = 1.38;
  double cycles_per_us = 1560;

  double step_cycles = 2.02;

  double shared_bytes_per_cycle = 251;
  double promote_cycles = 0.927;  // For each sum of a warp.
  double fragment_cycles = 17.2;  // For each register of a warp's wgmma operand,
  double gather_cycles = 2.18;    // and more where k is not its inner axis.

  double mma_slowdown = 2.21;
  double fma_slowdown = 0.752;
  double k_inner_slowdown = 0.0601;  // For each operand that FMA reads along k.
  double load_cycles = 1.04;         // That a warp's shared load takes from its multiplies,
  double load_port_cycles = 2.79;    // and from shared memory.
  double async_copy_cycles = 6.29;
  double copy_cycles = 16.6;     // Through registers.
  double warp_latency = 0.269;   // The warps on a scheduler that cover half of their latencies.
  double barrier_cycles = 60.6;  // Of a step of a block pipeline.

  double load_latency = 0.794;
  double idle_stages = 1.78;
  double box_cycles = 12.1;
  double sm_bytes_per_cycle = 103;

  double sm_dram_bytes_per_cycle = 78.7;
  double zero_bytes_per_cycle = 44.4;  // That TMA writes past an edge.
  double l2_bytes_per_us = 9.59e6;
  double near_blocks = 10;               // Successive ones, whose reads may merge.
  double neighbour_share = 0.417;        // What each further reader among them adds to a read,
  double cluster_neighbour_share = 0.7;  // each further cluster,
  double multicast_share = 0.428;        // and each further receiver of a multicast.
  double burst_bytes = 4.3;              // That DRAM loses on each run of neighbouring bytes.
  double l2_bytes = 7.96e7;
  double dram_bytes_per_us = 3.24e6;

  // The card holds its power, not its clock. These are in microseconds of the whole card's budget.
  double multiply_energy = 0.979;  // For each microsecond that all SMs multiply.
  double shared_energy = 1.09e-9;
  double l2_energy = 2.27e-9;
  double dram_energy = 2.2e-8;

  double store_cycles = 344;
  double store_bytes_per_cycle = 34.4;
  double staged_access_cycles = 4.49;   // For each of a warp's stores that is not by TMA.
  double short_run_slowdown = 0.409;    // Where a chunk's lines are only 16 elements.
  double epilogue_cycles = 1.22;        // For each operation of a warp.
  double streamed_input_cycles = 13.7;  // For each register of inputs that cannot be loaded early.
  double early_input_cycles = 6.39;
  double pingpong_share = 0.32;   // Of a store, that the other team does not hide.
  double deferred_share = 0.909;  // Of a store, that the multiply still waits for: when it is deferred,
  double buffered_share = 1.38;   // and when it is not.

  double cluster_sum = 0.834;
  double cluster_bytes_per_cycle = 69.8;
  double side_launch = 2.07;
  double side_bytes_per_us = 3.93e6;
  double reduce_launch = 0.805;
  double reduce_bytes_per_us = 4.04e6;
  double reduce_latency = 0.0372;  // For each split.
};

// The time of all of a schedule's launches, when calls run back to back on operands that L2 does not hold.
double predict_us(const Problem& problem, const Schedule& schedule, const Target& target,
                  const Tiling& tiling, const CostConstants& constants = {});

}  // namespace tw
