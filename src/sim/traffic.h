#pragma once

#include "sim/memory.h"

namespace tw::sim {

// One warp's request to memory, for the counters.
class Traffic {
 public:
  void add(int lane, Pointer pointer) {
    if (is_shared(pointer.space)) {
      shared_lanes_ |= bit(lane);
      shared_[lane] = static_cast<uint32_t>(pointer.address);
    } else if (pointer.space == Space::kGlobal) {
      sectors_[global_lanes_++] = pointer.address / 32;
    }
  }

  // Adds it to the running instruction's counters. Each lane moved `bytes`, at most 16.
  void count(Warp& warp, uint32_t bytes);

 private:
  int bank_conflicts(uint32_t bytes) const;

  Mask shared_lanes_ = 0;
  int global_lanes_ = 0;
  PerLane<uint32_t> shared_;
  PerLane<uint64_t> sectors_;
};

}  // namespace tw::sim
