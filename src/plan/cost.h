#pragma once

#include "plan/tiling.h"

namespace tw {

// What the cost model cannot derive, fitted to timings on an H100 by benchmarks/fit_cost_model.cc. Times are
// in microseconds, and cycles are the SM's.
struct CostConstants {
  double launch = 1.5;
  double cluster_launch = 0.3;
  double roomy_saving = 0.3;    // Where the next kernel can start beside this one,
  double roomy_slowdown = 0.2;  // but two of its blocks may then share an SM.
  double fill_steps = 1;
  double cycles_per_us = 1850;

  double step_cycles = 30;
  double lone_step_cycles = 40;  // More, where no other warpgroup fills the gaps.
  double shared_bytes_per_cycle = 128;
  double promote_cycles = 1;    // For each sum of a warp.
  double fragment_cycles = 10;  // For each register of a warp's wgmma operand.
  double mma_slowdown = 1.6;
  double fma_slowdown = 1.15;
  double load_cycles = 2;      // That a warp's load or copy takes from its multiplies.
  double warp_latency = 0.5;   // The warps on a scheduler that cover half of their latencies.
  double barrier_cycles = 60;  // Of a step of a block pipeline.

  double load_latency = 0.8;
  double box_cycles = 60;
  double sm_bytes_per_cycle = 50;
  double l2_bytes_per_us = 7e6;
  double neighbour_share = 0.6;  // Of the reads that successive blocks have in common, what reaches L2.
  double multicast_share = 0.5;  // The same, of the first side and the second, under multicast.
  double neighbour_multicast_share = 0.45;
  double zero_fill_share = 1.5;  // What TMA's zeros past an edge cost, beside real bytes.
  double burst_bytes = 8;        // That DRAM loses on each run of neighbouring bytes.
  double idle_stages = 1;
  double l2_bytes = 25e6;
  double dram_bytes_per_us = 3e6;

  // The card holds its power, not its clock. These are in microseconds of the whole card's budget.
  double multiply_energy = 1;  // For each microsecond that all SMs multiply.
  double shared_energy = 4e-9;
  double l2_energy = 1e-8;
  double dram_energy = 4e-8;

  double store_cycles = 300;
  double store_bytes_per_cycle = 50;
  double staged_access_cycles = 4;    // For each of a warp's stores that is not by TMA.
  double epilogue_cycles = 1;         // For each operation of a warp.
  double streamed_input_cycles = 40;  // For each register of inputs that cannot be loaded early.
  double early_input_cycles = 5;
  double pingpong_share = 0.1;  // Of a store, that the other team does not hide.
  double narrow_copy_cycles = 10;
  double deferred_share = 0.4;  // Of a deferred store, that the multiply still waits for.

  double cluster_sum = 0.7;
  double cluster_bytes_per_cycle = 20;
  double side_launch = 1.8;
  double side_bytes_per_us = 2.6e6;
  double reduce_latency = 0.03;  // For each split.
};

// The time of all of a schedule's launches, when calls run back to back on operands that L2 does not hold.
double predict_us(const Problem& problem, const Schedule& schedule, const Target& target,
                  const Tiling& tiling, const CostConstants& constants = {});

}  // namespace tw
