#pragma once

#include "plan/tiling.h"

namespace tw {

// What the cost model cannot derive, fitted to timings on an H100 by benchmarks/fit_cost_model.cc. Times are
// in microseconds, and cycles are the SM's.
struct CostConstants {
  double launch = 0.741;
  double cluster_launch = 0.0289;  // For each further block of a cluster.
  double stage_launch = 0.0349;    // For each stage.
  double late_launch = 0.247;      // Where the next kernel finds no room to start beside this one.
  double roomy_launch = 0.662;     // Where a block takes at most half of an SM, so that two may land on one,
  double roomy_slowdown = 0.114;   // and each step is then slower by this much.
  double roomy_saving = 0.201;     // But it keeps DRAM busy between long kernels.
  double prefetch_saving = 0.184;  // Of the time that the lookahead takes.
  double fill_steps = 1.44;
  double cycles_per_us = 1560;

  double step_cycles = 2.36;

  double shared_bytes_per_cycle = 216;
  double promote_cycles = 2.8;    // For each sum of a warp.
  double fragment_cycles = 13.8;  // For each register of a warp's wgmma operand.
  double gather_reads = 3.45;     // What its load counts as where k is not its inner axis.

  double mma_slowdown = 2.24;
  double fma_slowdown = 0.754;
  double k_inner_slowdown = 0.0605;  // For each operand that FMA reads along k.
  double load_cycles = 1.05;         // That a warp's shared load takes from its multiplies,
  double load_port_cycles = 2.8;     // and from shared memory.
  double async_copy_cycles = 6.31;
  double copy_cycles = 16.7;     // Through registers.
  double warp_latency = 0.27;    // The warps on a scheduler that cover half of their latencies.
  double barrier_cycles = 60.7;  // Of a step of a block pipeline.

  double load_latency = 0.796;
  double idle_stages = 1.78;
  double box_cycles = 12.1;
  double sm_bytes_per_cycle = 134;

  double sm_dram_bytes_per_cycle = 80.7;
  double zero_bytes_per_cycle = 44.2;  // That TMA writes past an edge.
  double straddle_share = 0.251;       // What a load costs more where its lines do not start on 128 bytes.
  double l2_bytes_per_us = 1.03e7;
  double near_blocks = 10.1;               // Successive ones, whose reads may merge.
  double neighbour_share = 0.504;          // What each further reader among them adds to a read,
  double cluster_neighbour_share = 0.806;  // each further cluster,
  double multicast_share = 0.463;          // and each further receiver of a multicast.
  double idle_sm_slowdown = 0.065;         // Memory is slower when few SMs ask of it.
  double burst_bytes = 4.13;               // That DRAM loses on each run of neighbouring bytes.
  double reread_share = 0.247;  // Of what several clusters read at once, how much DRAM serves again.
  double l2_bytes = 1.02e8;
  double dram_bytes_per_us = 3.27e6;

  // The card holds its power, not its clock. These are in microseconds of the whole card's budget.
  double multiply_energy = 0.995;  // For each microsecond that all SMs multiply.
  double shared_energy = 8.44e-10;
  double l2_energy = 1.92e-9;
  double dram_energy = 1.71e-8;

  double store_cycles = 366;
  double store_bytes_per_cycle = 34.1;
  double staged_access_cycles = 4.51;   // For each of a warp's stores that is not by TMA.
  double short_run_slowdown = 0.447;    // Where a chunk's lines are only 16 elements.
  double epilogue_cycles = 1.18;        // For each operation of a warp.
  double streamed_input_cycles = 12.7;  // For each register of inputs that cannot be loaded early.
  double early_input_cycles = 5.97;
  double pingpong_share = 0.319;  // Of a store, that the other team does not hide.
  double deferred_share = 0.895;  // Of a store, that the multiply still waits for: when it is deferred,
  double buffered_share = 1.35;   // and when it is not.

  double cluster_sum = 0.811;
  double cluster_bytes_per_cycle = 66.8;
  double side_launch = 2.1;
  double side_bytes_per_us = 3.92e6;
  double reduce_launch = 0.794;
  double reduce_bytes_per_us = 3.96e6;
  double reduce_latency = 0.0382;  // For each split.
};

// The time of all of a schedule's launches, when calls run back to back on operands that L2 does not hold.
double predict_us(const Problem& problem, const Schedule& schedule, const Target& target,
                  const Tiling& tiling, const CostConstants& constants = {});

}  // namespace tw
