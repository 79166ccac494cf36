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

// Those worth timing: the first half are the best, and the rest ever further down, in case the model errs.
std::vector<Candidate> shortlist(const std::vector<Candidate>& ranked, int count);

// The best among a few kernels, which problems that differ only in m share.
Schedule choose_shared_schedule(const Problem& problem, const Target& target);

// The schedule to run when the caller names none: that one, or one that is fitted to this m and gives the
// same bits.
Schedule choose_schedule(const Problem& problem, const Target& target);

// Whether problems that differ only in m choose among the same few kernels.
bool shares_kernels_across_m(const Problem& problem);

// Values of m whose schedules, between them, have nearly all of those kernels.
std::vector<int64_t> telling_values_of_m();

}  // namespace tw
