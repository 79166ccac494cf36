#include <gtest/gtest.h>

#include "cases/random_cases.h"
#include "runtime/simulated_device.h"

namespace tw::test {
namespace {

class RandomProblems : public testing::TestWithParam<std::string> {};

TEST_P(RandomProblems, AreExactAndFreeOfHazards) {
  Target target = parse_target(GetParam());
  target.sm_count = 4;  // So that a persistent block has several tiles.
  const int families = target.sm == 90 ? 90 : 10;
  expect_exact(simulated_device(target),
               random_cases(target, {.families = families, .members = 2, .largest = 200}));
}

INSTANTIATE_TEST_SUITE_P(On, RandomProblems,
                         testing::Values("sm_75", "sm_80", "sm_86", "sm_89", "sm_90", "sm_100", "sm_120"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace tw::test
