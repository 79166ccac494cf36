#pragma once

#include <string>

#include "sim/memory.h"

namespace tw::sim {

// The mbarrier at `pointer`, for a bulk copy to complete on. Null, with a hazard reported, if there is none.
Mbarrier* mbarrier_for_copy(Warp& warp, int lane, Pointer pointer);

// When a copy that completes on `barrier` now is known to be done.
inline Epoch end_of_phase(const Mbarrier& barrier) { return {barrier.agent, barrier.phases + 1}; }

void complete_bytes(Warp& warp, int lane, Mbarrier& barrier, int64_t bytes);

// What the mbarrier at `offset` still waits for.
std::string describe_mbarrier(const Block& block, uint32_t offset);

}  // namespace tw::sim
