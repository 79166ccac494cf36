#pragma once

#include "sim/machine.h"

namespace tw::sim {

// Checks the running instruction's registers against the wgmma operations in flight, and notes their use.
void check_use_of_wgmma_registers(Warp& warp, Mask lanes);

}  // namespace tw::sim
