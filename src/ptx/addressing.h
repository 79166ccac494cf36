#pragma once

#include <vector>

#include "ptx/analysis.h"
#include "ptx/flow.h"

namespace tw::ptx {

// Fills in each region's `addressing`. `region_of` gives the index of each instruction's region.
void analyze_addressing(const Flow& flow, const std::vector<int>& region_of, std::vector<Region>& regions);

}  // namespace tw::ptx
