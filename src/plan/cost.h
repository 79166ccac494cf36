#pragma once

#include "plan/tiling.h"

namespace tw {

// What the cost model cannot derive, fitted to timings on an H100 by benchmarks/fit_cost_model.cc. Times are
// in microseconds, and cycles are the SM's.
struct CostConstants {
  double launch = 0.616;
  double cluster_launch = 0.0303;   // For each further block of a cluster.
  double stage_launch = 0.0398;     // For each stage.
  double late_launch = 0.267;       // Where the next kernel finds no room to start beside this one.
  double roomy_launch = 0.67;       // Where a block takes at most half of an SM, so that two may land on one,
  double roomy_slowdown = 0.161;    // and each step is then slower by this much.
  double prefetch_saving = 0.0867;  // Of the time that the lookahead takes.
  double fill_steps = 1.36;
  double cycles_per_us = 1560;

  double step_cycles = 2.25;

  double shared_bytes_per_cycle = 246;
  double promote_cycles = 0.924;  // For each sum of a warp.
  double fragment_cycles = 17.2;  // For each register of a warp's wgmma operand,
  double gather_cycles = 2.09;    // and more where k is not its inner axis.

  double mma_slowdown = 2.22;
  double fma_slowdown = 0.756;
  double k_inner_slowdown = 0.0603;  // For each operand that FMA reads along k.
  double load_cycles = 1.02;         // That a warp's shared load takes from its multiplies,
  double load_port_cycles = 2.8;     // and from shared memory.
  double async_copy_cycles = 6.34;
  double copy_cycles = 16.7;     // Through registers.
  double warp_latency = 0.264;   // The warps on a scheduler that cover half of their latencies.
  double barrier_cycles = 61.1;  // Of a step of a block pipeline.

  double load_latency = 0.797;
  double idle_stages = 1.78;
  double box_cycles = 12.2;
  double sm_bytes_per_cycle = 104;

  double sm_dram_bytes_per_cycle = 75;
  double zero_bytes_per_cycle = 43.2;  // That TMA writes past an edge.
  double l2_bytes_per_us = 9.81e6;
  double near_blocks = 10;                 // Successive ones, whose reads may merge.
  double neighbour_share = 0.411;          // What each further reader among them adds to a read,
  double cluster_neighbour_share = 0.712;  // each further cluster,
  double multicast_share = 0.452;          // and each further receiver of a multicast.
  double burst_bytes = 3.96;               // That DRAM loses on each run of neighbouring bytes.
  double reread_share = 0.236;  // Of what several clusters read at once, how much DRAM serves again.
  double l2_bytes = 9.32e7;
  double dram_bytes_per_us = 3.22e6;

  // The card holds its power, not its clock. These are in microseconds of the whole card's budget.
  double multiply_energy = 0.985;  // For each microsecond that all SMs multiply.
  double shared_energy = 1.13e-9;
  double l2_energy = 2.23e-9;
  double dram_energy = 1.7e-8;

  double store_cycles = 359;
  double store_bytes_per_cycle = 32.9;
  double staged_access_cycles = 4.62;   // For each of a warp's stores that is not by TMA.
  double short_run_slowdown = 0.398;    // Where a chunk's lines are only 16 elements.
  double epilogue_cycles = 1.21;        // For each operation of a warp.
  double streamed_input_cycles = 13.6;  // For each register of inputs that cannot be loaded early.
  double early_input_cycles = 6.68;
  double pingpong_share = 0.319;  // Of a store, that the other team does not hide.
  double deferred_share = 0.89;   // Of a store, that the multiply still waits for: when it is deferred,
  double buffered_share = 1.35;   // and when it is not.

  double cluster_sum = 0.832;
  double cluster_bytes_per_cycle = 74.9;
  double side_launch = 2.07;
  double side_bytes_per_us = 3.93e6;
  double reduce_launch = 0.813;
  double reduce_bytes_per_us = 4.34e6;
  double reduce_latency = 0.0383;  // For each split.
};

// The time of all of a schedule's launches, when calls run back to back on operands that L2 does not hold.
double predict_us(const Problem& problem, const Schedule& schedule, const Target& target,
                  const Tiling& tiling, const CostConstants& constants = {});

}  // namespace tw
