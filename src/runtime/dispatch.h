#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "runtime/executable.h"
#include "runtime/tuned.h"

namespace tw {

// What the caller asks for beyond the problem.
struct Choices {
  std::string_view schedule;   // "PRESET[,key=value...]". If empty, a tuned schedule, else the cost model's.
  int sm_limit = 0;            // 0 for all of them.
  bool shares_kernel = false;  // The cost model may not fit a kernel to this m.
};

// Validates the problem and plans it for `device`. Nothing is compiled.
Plan plan_for(const Device& device, const Problem& problem, const Choices& choices = {});

// The same for a GPU that need not be here, so without tuned schedules.
Plan plan_for(Target target, const Problem& problem, const Choices& choices = {});

// The problem, planned and compiled. For a problem seen lately this is a look-up that allocates nothing, so
// call it for each product: a table of your own would miss tuning files that are loaded later.
// A weight's first two values of m may have kernels of their own, and later ones share a few.
std::shared_ptr<const Executable> prepare(Device& device, const Problem& problem,
                                          const Choices& choices = {});

// The same, but null while a kernel that it needs compiles in the background, and for good if that fails.
// `choices` names no schedule.
std::shared_ptr<const Executable> prepare_without_waiting(Device& device, const Problem& problem,
                                                          const Choices& choices);

// Compiles the problem's kernels in the background, if there is a thread for that.
void start_compiling(Device& device, const Problem& problem, const Choices& choices);

// From now on this process uses the file's schedules, as it does those of TILEWRIGHT_TUNING_FILE. Later
// entries replace earlier ones. Returns how many the file has.
int load_tuning_file(const std::string& path);
void use_tuning(const TuningEntry& entry);

// Compiles, in parallel, every kernel that the problem needs with any m from `min_m` to `max_m`. Strides that
// are those of a compact operand follow m. Returns how many kernels were not compiled already.
int warm_up(Device& device, const Problem& problem, int64_t min_m, int64_t max_m,
            const Choices& choices = {});

}  // namespace tw
