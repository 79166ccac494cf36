#pragma once

#include "plan/tiling.h"

namespace tw {

// What the cost model cannot derive, fitted to timings on an H100 by benchmarks/fit_cost_model.cc. Times are
// in microseconds, and cycles are the SM's.
struct CostConstants {
  double launch = 0.492;
  double cluster_launch = 0.0263;  // For each further block of a cluster.
  double stage_launch = 0.0411;    // For each stage.
  double late_launch = 0.22;       // Where the next kernel finds no room to start beside this one.
  double roomy_launch = 0.449;     // Where a block takes at most half of an SM, so that two may land on one,
  double roomy_slowdown = 0.13;    // and each step is then slower by this much.
  // In place of roomy_launch where the grid takes most SMs; it fades with each lap of the ring. Set by hand:
  // a fit gives about 0.9, and the same picks.
  double crowded_launch = 1.6;
  double prefetch_saving = 0.225;  // Of the time that the lookahead takes.
  double fill_steps = 1.42;
  double cycles_per_us = 1530;

  double step_cycles = 3.04;
  double shared_bytes_per_cycle = 208;
  double promote_cycles = 3.17;   // For each sum of a warp.
  double fragment_cycles = 13.3;  // For each register of a warp's wgmma operand.
  double gather_reads = 2.7;      // What its load counts as where k is not its inner axis.

  double fma_slowdown = 0.705;
  double k_inner_slowdown = 0.0583;  // For each operand that FMA reads along k.
  double load_cycles = 1.14;         // That a warp's shared load takes from its multiplies,
  double load_port_cycles = 2.73;    // and from shared memory.
  double async_copy_cycles = 5.11;
  double copy_cycles = 16.2;     // Through registers.
  double warp_latency = 0.394;   // The warps on a scheduler that cover half of their latencies.
  double barrier_cycles = 80.5;  // Of a step of a block pipeline.

  double load_latency = 0.872;
  double idle_stages = 1.74;
  double box_cycles = 9.73;
  double sm_bytes_per_cycle = 102;
  double sm_dram_bytes_per_cycle = 91.6;
  double zero_bytes_per_cycle = 9.54;  // That TMA writes past an edge.
  double straddle_share = 0.347;       // What a load costs more where its lines do not start on 128 bytes.
  double l2_bytes_per_us = 8.88e6;
  double near_blocks = 9.94;               // Successive ones, whose reads may merge.
  double neighbour_share = 0.322;          // What each further reader among them adds to a read,
  double cluster_neighbour_share = 0.499;  // each further cluster,
  double multicast_share = 0.271;          // and each further receiver of a multicast.
  double idle_sm_slowdown = 0.0697;        // Memory is slower when few SMs ask of it.
  double burst_bytes = 4.53;               // That DRAM loses on each run of neighbouring bytes.
  double reread_share = 0.298;  // Of what several clusters read at once, how much DRAM serves again.
  double dram_bytes_per_us = 3.29e6;

  // The card holds its power, not its clock. These are in microseconds of the whole card's budget.
  double multiply_energy = 0.983;  // For each microsecond that all SMs multiply.
  double shared_energy = 8.02e-10;
  double l2_energy = 2.4e-9;
  double dram_energy = 1.41e-8;

  double store_cycles = 454;
  double store_bytes_per_cycle = 43.3;
  double staged_access_cycles = 4.7;    // For each of a warp's stores that is not by TMA.
  double short_run_slowdown = 0.586;    // Where a chunk's lines are only 16 elements.
  double epilogue_cycles = 1.22;        // For each operation of a warp.
  double streamed_input_cycles = 8.27;  // For each register of inputs that cannot be loaded early.
  double early_input_cycles = 7.85;
  double pingpong_share = 0.186;  // Of a store, that the other team does not hide.
  double deferred_share = 0.68;   // Of a store, that the multiply still waits for: when it is deferred,
  double buffered_share = 1.09;   // and when it is not.

  double cluster_sum = 0.694;
  double cluster_bytes_per_cycle = 16.7;
  double side_launch = 1.86;
  double side_bytes_per_us = 3.89e6;
  double reduce_launch = 0.728;
  double reduce_bytes_per_us = 2.73e6;
  double reduce_latency = 0.00883;  // For each split.
};

// The time of all of a schedule's launches, when calls run back to back on operands that L2 does not hold.
double predict_us(const Problem& problem, const Schedule& schedule, const Target& target,
                  const Tiling& tiling, const CostConstants& constants = {});

}  // namespace tw
