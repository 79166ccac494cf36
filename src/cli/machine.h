#pragma once

// From --device, --arch, --sm-limit and --tuning to a device or a plan.

#include <string_view>

#include "cli/options.h"
#include "plan/plan.h"
#include "runtime/device.h"

namespace tw::cli {

// Where to run a product. Says so if `auto` falls to the simulator.
Device& device_to_run_on(const MachineOptions& options);

// Throws unless there is a GPU, which `command` needs to time anything.
Device& gpu_to_time_on(const MachineOptions& options, std::string_view command);

// The GPU that --arch names, else the one that is here, else an H100. It has the SM limit.
Target target_of(const MachineOptions& options);

// What would run, on a GPU that need not be here.
Plan plan_offline(const Problem& problem, const MachineOptions& options, std::string_view schedule);

}  // namespace tw::cli
