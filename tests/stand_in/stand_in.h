#pragma once

// A libcuda.so.1 whose GPUs are the simulator. It refuses what the real driver refuses, as far as we rely on
// it. Work is done at once, in host memory. A graph of many launches is taken for a benchmark's: it only
// takes time.
//
// cuInit reads STAND_IN_GPUS (by default "90"; "80,90" is two GPUs), and cuDriverGetVersion STAND_IN_VERSION
// (13000). A GPU has 4 SMs, in one GPC, unless STAND_IN_GPCS gives the SMs of each, as in "6,4".

#include <cstdint>

struct StandInCounts {
  int64_t compiles = 0;  // Of PTX.
  int64_t launches = 0;
  int64_t failed_calls = 0;  // compute-sanitizer reports each as an error.
  int last_launch_gpu = -1;
  int64_t last_launch_blocks = 0;
  const void* last_launch_context = nullptr;
  int64_t dependent_launches = 0;
  int64_t pooled_bytes = 0;  // Allocated from pools, and not freed.
};

extern "C" [[gnu::visibility("default")]] StandInCounts stand_in_counts();
