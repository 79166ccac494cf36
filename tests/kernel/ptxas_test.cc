// What the assembler makes of our PTX. A spill, or a C75xx note that wgmma was serialised, costs speed
// silently.

#include <gmock/gmock.h>

#include "cases/ptxas.h"
#include "runtime/parallel.h"

namespace tw::test {
namespace {

class Ptxas : public testing::Test {
 protected:
  void SetUp() override {
    if (!has_ptxas()) GTEST_SKIP() << "ptxas is not installed";
  }
};

std::string complaints_about(const Case& c, const Target& target) {
  return assemble(c, target, "--warn-on-spills");
}

void expect_no_complaints(const std::vector<Case>& cases, const Target& target = {}) {
  parallel_for(std::ssize(cases), [&](int64_t i) {
    EXPECT_EQ(complaints_about(cases[i], target), "") << to_string(cases[i], target);
  });
}

TEST_F(Ptxas, ReportsASpill) {
  const Problem problem = product_of(4096, 4096, 4096, {DType::kF32}, "nn");
  EXPECT_THAT(complaints_about({problem, "fma,tile=128x64x16,warps=2x2,blocks=5"}, {}),
              testing::HasSubstr("spill"));
}

TEST_F(Ptxas, PresetsAreClean) {
  std::vector<Case> cases;
  for (const PresetInfo& preset : presets()) {
    const DType type = preset.name.find("mma") == std::string::npos ? DType::kF32 : DType::kF16;
    cases.push_back({product_of(4096, 4096, 4096, {type}, "nn"), std::string(preset.name)});
  }
  expect_no_complaints(cases);
}

TEST_F(Ptxas, DefaultsAreClean) {
  for (const char* arch : {"sm_75", "sm_80", "sm_86", "sm_89", "sm_100", "sm_120"})
    expect_no_complaints(
        {{product_of(4096, 4096, 4096, {DType::kF16})}, {product_of(4096, 4096, 4096, {DType::kF32})}},
        parse_target(arch));
  std::vector<Case> cases;
  for (const Arithmetic& arithmetic : kArithmetics) {
    for (const int m : {16, 320, 4096}) cases.push_back({product_of(m, 6144, 4096, arithmetic)});
  }
  expect_no_complaints(cases);
}

TEST_F(Ptxas, FusedDefaultsAreClean) {
  std::vector<Case> cases;
  for (const char* epilogue : {"gelu_tanh(acc + bias)", "acc + bias + residual", "silu(acc) * acc2"}) {
    for (const int k : {768, 4096}) {
      Problem problem = product_of(8192, 3072, k, {DType::kBF16});
      problem.epilogue = parse_epilogue(epilogue);
      for (const std::string& name : problem.epilogue.inputs)
        problem.inputs.push_back({.view = name == "bias" ? View{DType::kBF16, 0, 1} : problem.out});
      if (problem.inputs.empty()) problem.b.push_back(problem.b[0]);
      cases.push_back({problem});
    }
  }
  expect_no_complaints(cases);
}

}  // namespace
}  // namespace tw::test
