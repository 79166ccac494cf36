#pragma once

#include "sim/machine.h"

namespace tw::sim {

// Completes those of the block's and the cluster's barriers that wait for no more warps.
void complete_barriers(Cluster& cluster, Block& block);

}  // namespace tw::sim
