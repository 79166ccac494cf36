#pragma once

#include "plan/tiling.h"

namespace tw {

// What the cost model cannot derive, fitted to timings on an H100 by benchmarks/fit_cost_model.cc. Times are
// in microseconds, and cycles are the SM's.
struct CostConstants {
  double launch = 1.47;
  double cluster_launch = 0.00833;  // For each further block of a cluster.
  double overlap_saving = 0.141;  // Where the next kernel finds room to start beside this one.
  double roomy_slowdown = 0.0607;  // Where two of its blocks may then land on one SM.
  double fill_steps = 0.316;
  double cycles_per_us = 1540;

  double step_cycles = 2.9;
  double lone_step_cycles = 7.8;  // More, where no other warpgroup fills the gaps.
  double shared_bytes_per_cycle = 221;
  double promote_cycles = 0.31;  // For each sum of a warp.
  double fragment_cycles = 19.5;  // For each register of a warp's wgmma operand,
  double gather_cycles = 1.78;     // and more where k is not its inner axis.

  double mma_slowdown = 0.886;
  double fma_slowdown = 0.757;
  double k_inner_slowdown = 0.0628;  // For each operand that FMA reads along k.
  double load_cycles = 0.904;         // That a warp's shared load takes from its multiplies,
  double load_port_cycles = 2.78;  // and from shared memory.
  double async_copy_cycles = 6.3;
  double copy_cycles = 17.1;      // Through registers.
  double warp_latency = 0.25;    // The warps on a scheduler that cover half of their latencies.
  double barrier_cycles = 63.3;   // Of a step of a block pipeline.

  double load_latency = 0.318;
  double idle_stages = 0.878;
  double box_cycles = 27.1;
  double sm_bytes_per_cycle = 459;
  double zero_bytes_per_cycle = 22.1;  // That TMA writes past an edge.
  double l2_bytes_per_us = 8.16e6;
  double neighbour_share = 1.12;  // Of the reads that successive blocks have in common, what reaches L2.
  double multicast_share = 0.103;  // What each further receiver adds to a read.
  double burst_bytes = 5.38;        // That DRAM loses on each run of neighbouring bytes.
  double l2_bytes = 4.41e7;
  double dram_bytes_per_us = 3.4e6;

  // The card holds its power, not its clock. These are in microseconds of the whole card's budget.
  double multiply_energy = 0.965;  // For each microsecond that all SMs multiply.
  double shared_energy = 1.27e-9;
  double l2_energy = 1.81e-9;
  double dram_energy = 1.03e-8;

  double store_cycles = 217;
  double store_bytes_per_cycle = 33.7;
  double staged_access_cycles = 1.57;    // For each of a warp's stores that is not by TMA.
  double short_run_cycles = 10;  // More, where m is the inner axis of a chunk.
  double epilogue_cycles = 1.16;       // For each operation of a warp.
  double streamed_input_cycles = 12.9;  // For each register of inputs that cannot be loaded early.
  double early_input_cycles = 2.51;
  double pingpong_share = 0.0954;   // Of a store, that the other team does not hide.
  double deferred_share = 0.887;   // Of a store, that the multiply still waits for: when it is deferred,
  double buffered_share = 1.81;   // and when it is not.

  double cluster_sum = 0.667;
  double cluster_bytes_per_cycle = 12.4;
  double side_launch = 1.12;
  double side_bytes_per_us = 3.54e6;
  double reduce_launch = 0.847;
  double reduce_bytes_per_us = 4.58e6;
  double reduce_latency = 0.018;  // For each split.
};

// The time of all of a schedule's launches, when calls run back to back on operands that L2 does not hold.
double predict_us(const Problem& problem, const Schedule& schedule, const Target& target, const Tiling& tiling,
                  const CostConstants& constants = {});

}  // namespace tw
