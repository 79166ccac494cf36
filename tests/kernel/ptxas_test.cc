// What the assembler makes of our PTX. A spill, or a C75xx note that wgmma was serialised, costs speed
// silently.

#include <gmock/gmock.h>

#include "cases/ptxas.h"
#include "runtime/parallel.h"

namespace tw::test {
namespace {

// A user's driver assembles our PTX as the ptxas of its day does.
class Ptxas : public testing::TestWithParam<const char*> {
 protected:
  static bool is_oldest() { return GetParam() == kAssemblers[0]; }

  static void expect_no_complaints(const std::vector<Case>& cases, const Target& target = {}) {
    parallel_for(std::ssize(cases), [&, assembler = GetParam()](int64_t i) {
      EXPECT_EQ(assemble(cases[i], target, "--warn-on-spills", assembler), "") << to_string(cases[i], target);
    });
  }
};

INSTANTIATE_TEST_SUITE_P(Release, Ptxas, testing::ValuesIn(kAssemblers));

TEST_P(Ptxas, ReportsASpill) {
  const Problem problem = product_of(4096, 4096, 4096, {DType::kF32}, "nn");
  EXPECT_THAT(
      assemble({problem, "fma,tile=128x64x16,warps=2x2,blocks=5"}, {}, "--warn-on-spills", GetParam()),
      testing::HasSubstr("spill"));
}

TEST_P(Ptxas, PresetsAreClean) {
  std::vector<Case> cases;
  for (const PresetInfo& preset : presets()) {
    const DType type = preset.name.find("mma") == std::string::npos ? DType::kF32 : DType::kF16;
    cases.push_back({product_of(4096, 4096, 4096, {type}, "nn"), std::string(preset.name)});
  }
  expect_no_complaints(cases);
}

TEST_P(Ptxas, DefaultsAreClean) {
  for (const char* arch : {"sm_75", "sm_80", "sm_86", "sm_89", "sm_100", "sm_120"}) {
    if (is_oldest() && parse_target(arch).sm >= 100) continue;  // It is older than those cards.
    expect_no_complaints(
        {{product_of(4096, 4096, 4096, {DType::kF16})}, {product_of(4096, 4096, 4096, {DType::kF32})}},
        parse_target(arch));
  }
  std::vector<Case> cases;
  for (const Arithmetic& arithmetic : kArithmetics) {
    for (const int m : {16, 320, 4096}) cases.push_back({product_of(m, 6144, 4096, arithmetic)});
  }
  for (const int m : {512, 16384}) {
    cases.push_back({product_of(m, 768, 2048, {DType::kBF16})});
    cases.back().problem.groups = 128;
  }
  for (const auto [m, n, k] : {std::array{4096, 4095, 4096}, {8192, 50257, 768}, {2048, 2047, 2048}}) {
    cases.push_back({product_of(m, n, k, {DType::kBF16}, "nt")});
    cases.back().problem.out().row_stride = (n + 63) / 64 * 64;
  }
  expect_no_complaints(cases);
}

TEST_P(Ptxas, QuantizedDefaultsAreClean) {
  std::vector<Case> cases;
  for (const char* formula : {"y = x @ int4(w, s, z, 128, 1)", "y = x @ e2m1(w, s, 16, 1)",
                              "y = e4m3(x, 1, 128) @ e4m3(w, s, 128, 128)"}) {
    for (const int m : {16, 4096}) cases.push_back({quantized_product(m, 6144, 4096, DType::kBF16, formula)});
  }
  expect_no_complaints({cases[0], cases[1]}, parse_target("sm_80"));
  // As the manual says, 12.0 cannot overlap the widening of codes with wgmma.
  if (is_oldest()) std::erase_if(cases, [](const Case& c) { return c.problem.widens(); });
  expect_no_complaints(cases);
}

TEST_P(Ptxas, FusedDefaultsAreClean) {
  std::vector<Case> cases;
  const std::vector<std::string> siblings = {"q", "k", "v"};
  for (const int k : {1024, 4096}) {
    cases.push_back({with_formula(product_of(1, 2048, k, {DType::kBF16}, "nt"),
                                  parse_formula("q = x @ a; k = x @ b; v = gelu(x @ c + bias)", siblings))});
  }
  for (const DType type : {DType::kF64, DType::kC64, DType::kC128})
    cases.push_back({with_epilogue(product_of(4096, 4096, 4096, {type}), "2 * acc + c")});
  for (const char* epilogue : {"gelu_tanh(acc + bias)", "acc + bias + residual", "silu(acc) * acc2"}) {
    for (const int k : {768, 4096}) {
      Problem problem = with_epilogue(product_of(8192, 3072, k, {DType::kBF16}), epilogue);
      for (const int slot : problem.slots(Role::kInput))
        if (problem.tensor(slot).name == "bias") problem.views[slot] = {DType::kBF16, 0, 1};
      cases.push_back({problem});
    }
  }
  expect_no_complaints(cases);
}

}  // namespace
}  // namespace tw::test
