#include "plan/choose.h"

#include "plan/presets.h"
#include "plan/tiling.h"
#include "support/error.h"

namespace tw {

std::vector<Candidate> rank_schedules(const Problem& problem, const Target& target) {
  std::vector<Candidate> ranked;
  for (const char* name : {"wgmma", "mma-pipelined", "fma"}) {
    const Schedule schedule = fit(adapt(preset(name), problem, target), problem, target);
    if (make_tiling(problem, schedule, target).refusal.empty()) ranked.push_back({schedule});
  }
  return ranked;
}

Schedule choose_schedule(const Problem& problem, const Target& target) {
  const std::vector<Candidate> ranked = rank_schedules(problem, target);
  TW_CHECK(!ranked.empty());
  return ranked.front().schedule;
}

}  // namespace tw
