#include "search/choose.h"

#include <gtest/gtest.h>

#include <unordered_set>

#include "plan/draft.h"
#include "plan/plan.h"
#include "support/math.h"

namespace tw {
namespace {

using enum DType;

Problem linear(int64_t m, int64_t n, int64_t k, DType type = kBF16) {
  return compact_problem(m, n, k, type, default_out_type(type), "nt");
}

Plan chosen_plan(const Problem& problem, const Target& target = {}) {
  return make_plan(problem, choose_schedule(problem, target), target);
}

TEST(Choose, SweepingMOnOneWeightNeedsAtMost32Kernels) {
  const std::tuple<int, int, DType> weights[] = {
      {6144, 4096, kBF16}, {768, 3072, kF16}, {1001, 5003, kBF16}, {4096, 14336, kE4M3}, {1024, 1024, kF32}};
  for (const auto& [n, k, type] : weights) {
    std::unordered_set<KernelSpec> kernels;
    for (int m = 1; m <= 8192; m += 1 + m / 64) {
      const Problem problem = linear(m, n, k, type);
      for (const Launch& launch : make_plan(problem, choose_shared_schedule(problem, {}), {}).launches)
        kernels.insert(launch.kernel);
    }
    constexpr int kForTheFirstValuesOfM = 2;
    EXPECT_LE(kernels.size() + kForTheFirstValuesOfM, 32) << n << "x" << k;
    EXPECT_GE(kernels.size(), 4) << n << "x" << k;
  }
}

TEST(Choose, FitsTheTileToAnMJustPastARoundNumber) {
  for (const int64_t m : {257, 520, 900, 1100}) {
    const Schedule s = choose_schedule(linear(m, 28672, 8192), {});
    EXPECT_LT(round_up(m, s.tile[axis_in_kernel(0, s)]), 1.06 * m) << m << ": " << to_string(s);
  }
}

TEST(Choose, FitsNoKernelToMWhereAFoldWouldThenAddInAnotherOrder) {
  int fitted = 0;
  for (int m = 300; m < 3000; m += 170) {
    const Problem plain = linear(m, 6144, 4096);
    fitted += choose_schedule(plain, {}) != choose_shared_schedule(plain, {});
    const Problem folded =
        with_formula(plain, parse_formula("y = x @ w; s = col_sum(y)", std::vector<std::string>{"y", "s"}));
    EXPECT_EQ(choose_schedule(folded, {}), choose_shared_schedule(folded, {})) << m;
  }
  EXPECT_GT(fitted, 0);
}

TEST(Choose, KeepsTheDepthOfAStepWhereItDecidesTheRounding) {
  Problem experts = compact_problem(1, 128, 4096, kBF16, kBF16, "nn", 8);
  experts.groups_along_k = true;
  for (const int slot : {0, 1}) experts.views[slot].batch_stride = 0;
  for (Problem problem : {experts, linear(1, 1024, 8192, kE4M3)}) {
    for (problem.m = 136; problem.m < 1200; problem.m += 24) {
      problem.views.back().batch_stride = problem.m * problem.n;
      EXPECT_EQ(choose_schedule(problem, {}).tile[2], choose_shared_schedule(problem, {}).tile[2])
          << problem.m;
    }
  }
}

TEST(Choose, PutsFewRowsOnTheNarrowSideAndTheirWeightOnNearlyEverySm) {
  for (const auto& [m, n] : {std::pair(8, 14336), {12, 6144}, {12, 8192}, {12, 18944}}) {
    const Plan plan = chosen_plan(linear(m, n, 4096), {});
    EXPECT_TRUE(plan.schedule.swap) << n;
    EXPECT_GE(evaluate(plan.launches[0].blocks, plan.bindings()), 128) << n;
  }
}

TEST(Choose, SplitsADeepProductUnlessRowsMustNotDependOnM) {
  Problem problem = linear(128, 128, 1 << 17);
  EXPECT_GT(choose_schedule(problem, {}).split, 1);
  problem.batch_invariant = true;
  EXPECT_EQ(choose_schedule(problem, {}).split, 1);
}

TEST(Choose, SplitsFurtherWhereASmallerMLeavesSmsIdle) {
  const auto split_at = [](int64_t m) { return choose_schedule(linear(m, 256, 1 << 16), {}).split; };
  EXPECT_GT(split_at(513), split_at(768));  // They share a search.
}

TEST(Choose, KeepsEveryLaunchWithinTheLimitOnSms) {
  for (const int limit : {1, 7, 100}) {
    for (const Problem& problem :
         {linear(4096, 4096, 4096), linear(5, 1001, 30001), linear(999, 999, 999, kF32)}) {
      const Plan plan = chosen_plan(problem, {.sm_limit = limit});
      for (const Launch& launch : plan.launches)
        EXPECT_LE(evaluate(launch.blocks, plan.bindings()), limit)
            << to_string(problem) << " " << launch.kernel.name;
    }
  }
}

TEST(Shortlist, StartsWithTheBestAndReachesFurtherDown) {
  std::vector<Candidate> ranked(100);
  for (int i = 0; i < 100; ++i) ranked[i].predicted_us = i;
  std::vector<double> places;
  for (const Candidate& candidate : shortlist(ranked, 6)) places.push_back(candidate.predicted_us);
  EXPECT_EQ(places, (std::vector<double>{0, 1, 2, 7, 22, 47}));
  EXPECT_EQ(shortlist(ranked, 99).back().predicted_us, 99);
  EXPECT_EQ(shortlist(ranked, 200).size(), 100);
  EXPECT_TRUE(shortlist(ranked, 0).empty());
}

}  // namespace
}  // namespace tw
