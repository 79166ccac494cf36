#pragma once

#include "ptx/analysis.h"
#include "ptx/flow.h"

namespace tw::ptx {

// Fills in `pipeline` and `pipeline_depth`.
void analyze_pipeline(const Flow& flow, Analysis& analysis);

}  // namespace tw::ptx
