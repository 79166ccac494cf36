#pragma once

#include <vector>

#include "plan/schedule.h"

namespace tw {

struct Candidate {
  Schedule schedule;
  double predicted_us = 0;
};

// Every schedule worth trying, all legal, the fastest by the cost model first.
std::vector<Candidate> rank_schedules(const Problem& problem, const Target& target);

// The schedule to run when the caller names none.
Schedule choose_schedule(const Problem& problem, const Target& target);

}  // namespace tw
