#pragma once

#include "plan/tiling.h"

namespace tw {

// What the cost model cannot derive, fitted to timings on an H100 by benchmarks/fit_cost_model.cc. Times are
// in microseconds, and cycles are the SM's.
struct CostConstants {
  double launch = 1.37;
  double cluster_launch = 0.097;  // For each further block of a cluster.
  double overlap_saving = 0.293;  // Where the next kernel finds room to start beside this one.
  double roomy_slowdown = 0.117;  // Where two of its blocks may then land on one SM.
  double fill_steps = 0.32;
  double cycles_per_us = 1430;

  double step_cycles = 8.47;
  double lone_step_cycles = 26.5;  // More, where no other warpgroup fills the gaps.
  double shared_bytes_per_cycle = 187;
  double promote_cycles = 0.595;  // For each sum of a warp.
  double fragment_cycles = 14.4;  // For each register of a warp's wgmma operand,
  double gather_cycles = 1.75;     // and more where k is not its inner axis.

  double mma_slowdown = 1.8;
  double fma_slowdown = 0.6;
  double k_inner_slowdown = 0.0606;  // For each operand that FMA reads along k.
  double load_cycles = 3.07;         // That a warp's shared load takes from its multiplies,
  double load_port_cycles = 1.39;  // and from shared memory.
  double async_copy_cycles = 5.76;
  double copy_cycles = 14.3;      // Through registers.
  double warp_latency = 0.349;    // The warps on a scheduler that cover half of their latencies.
  double barrier_cycles = 68.1;   // Of a step of a block pipeline.

  double load_latency = 0.617;
  double idle_stages = 2.08;
  double box_cycles = 49.2;
  double sm_bytes_per_cycle = 480;
  double zero_bytes_per_cycle = 22.6;  // That TMA writes past an edge.
  double l2_bytes_per_us = 8.21e6;
  double neighbour_share = 1.12;  // Of the reads that successive blocks have in common, what reaches L2.
  double multicast_share = 0.0188;  // What each further receiver adds to a read.
  double burst_bytes = 8.24;        // That DRAM loses on each run of neighbouring bytes.
  double l2_bytes = 5.63e7;
  double dram_bytes_per_us = 5.27e6;

  // The card holds its power, not its clock. These are in microseconds of the whole card's budget.
  double multiply_energy = 0.182;  // For each microsecond that all SMs multiply.
  double shared_energy = 7.01e-10;
  double l2_energy = 2.93e-8;
  double dram_energy = 2.53e-7;

  double store_cycles = 49.5;
  double store_bytes_per_cycle = 44.8;
  double staged_access_cycles = 4.03;    // For each of a warp's stores that is not by TMA.
  double epilogue_cycles = 1.02;       // For each operation of a warp.
  double streamed_input_cycles = 10.2;  // For each register of inputs that cannot be loaded early.
  double early_input_cycles = 5.4;
  double pingpong_share = 0.068;   // Of a store, that the other team does not hide.
  double deferred_share = 0.927;   // Of a store, that the multiply still waits for: when it is deferred,
  double buffered_share = 2.04;   // and when it is not.

  double cluster_sum = 0.749;
  double cluster_bytes_per_cycle = 27.6;
  double side_launch = 0.685;
  double side_bytes_per_us = 3.3e6;
  double reduce_launch = 0.798;
  double reduce_bytes_per_us = 4.59e6;
  double reduce_latency = 0.045;  // For each split.
};

// The time of all of a schedule's launches, when calls run back to back on operands that L2 does not hold.
double predict_us(const Problem& problem, const Schedule& schedule, const Target& target, const Tiling& tiling,
                  const CostConstants& constants = {});

}  // namespace tw
