#include "plan/choose.h"

#include <algorithm>

#include "plan/cost.h"
#include "plan/presets.h"
#include "plan/space.h"
#include "support/error.h"

namespace tw {
namespace {

std::vector<Candidate> candidates(Problem problem, const Target& target, Breadth breadth) {
  for (int64_t* extent : {&problem.m, &problem.n, &problem.k, &problem.batch}) *extent = std::max<int64_t>(*extent, 1);
  std::vector<Candidate> found;
  for_each_schedule(problem, target, breadth, [&](const Schedule& schedule, const Tiling& tiling) {
    found.push_back({schedule, predict_us(problem, schedule, target, tiling)});
  });
  return found;
}

}  // namespace

std::vector<Candidate> rank_schedules(const Problem& problem, const Target& target) {
  std::vector<Candidate> ranked = candidates(problem, target, Breadth::kWide);
  std::ranges::stable_sort(ranked, {}, &Candidate::predicted_us);
  return ranked;
}

Schedule choose_schedule(const Problem& problem, const Target& target) {
  const std::vector<Candidate> found = candidates(problem, target, Breadth::kMenu);
  if (found.empty()) return parse_schedule("fma", problem, target);  // Planning it will say what is wrong.
  return std::ranges::min(found, {}, &Candidate::predicted_us).schedule;
}

}  // namespace tw
