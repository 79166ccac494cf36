// Quantized operands, on the simulator.

#include <gmock/gmock.h>

#include "cases/case.h"
#include "refusal.h"
#include "runtime/compile.h"
#include "runtime/simulated_device.h"

namespace tw::test {
namespace {

using enum DType;

constexpr const char* kWeights[] = {"int4(w, s, 128, 1)", "int4(w, s, z, 32, 1)", "int4(w, s, z, 192, 3)",
                                    "e2m1(w, s, 16, 1)",  "int8(w, s, 0, 1)",     "e4m3(w, s, 128, 128)",
                                    "e4m3(w, s, 0, 0)"};

TEST(Weights, AreWidenedExactlyByEveryPipeline) {
  std::vector<Case> cases;
  for (const char* weight : kWeights) {
    for (const DType type : {kF16, kBF16}) {
      for (const char* schedule :
           {"", "wgmma,tile=128x16x64", "mma-pipelined,tile=64x8x64,warps=2x1,blocks=1",
            "mma-pipelined,tile=64x16x64,warps=2x1"})
        cases.push_back({quantized_product(11, 140, 392, type, fmt::format("y = x @ {}", weight)), schedule});
    }
  }
  expect_exact(simulated_device({}), cases);
}

TEST(Weights, RunWithoutHopper) {
  for (const char* arch : {"sm_75", "sm_80"}) {
    std::vector<Case> cases;
    for (const char* weight : kWeights)
      cases.push_back(
          {quantized_product(5, 70, 401, arch[4] == '5' ? kF16 : kBF16, fmt::format("y = x @ {}", weight))});
    expect_exact(simulated_device(parse_target(arch)), cases);
  }
}

// Under some assemblers, a cp.async with one is an illegal instruction on an H100.
TEST(Weights, AreCopiedByThreadsWithNoCachePolicy) {
  const Problem problem = quantized_product(1, 4096, 4096, kBF16, "y = x @ int4(w, s, 128, 1)");
  const std::string ptx = compile_to_text(
      plan_for(parse_target("sm_90"), problem, {"mma-pipelined,tile=64x8x128,warps=4x1"}), Emit::kPtx);
  EXPECT_THAT(ptx, testing::HasSubstr("cp.async.cg"));
  EXPECT_THAT(ptx, testing::Not(testing::HasSubstr("cache_hint")));
}

TEST(Scales, MayHaveAnyOfTheirTypesAndStrides) {
  for (const DType type : {kF16, kBF16}) {
    for (const DType scale : {kF32, kF16, kBF16, kE4M3, kE8M0}) {
      Problem problem = quantized_product(3, 64, 256, type, "y = x @ e2m1(w, s, 32, 1)");
      View& scales = problem.views[problem.tensor(1).scales];
      scales = View::compact(scale, 8, 64, type == kF16);
      for (const char* schedule : {"wgmma,tile=64x8x128", "mma-pipelined,tile=64x8x128,warps=4x1"}) {
        for (const Data data : {Data::kExact, Data::kNormal})
          EXPECT_EQ(check(simulated_device({}), {problem, schedule}, data).failure, "")
              << name_of(type) << " " << name_of(scale) << " " << schedule;
      }
    }
  }
}

TEST(BlockFp8, ScalesBothSidesOrEither) {
  std::vector<Case> cases;
  for (const char* formula : {"y = e4m3(x, t, 1, 128) @ e4m3(w, s, 128, 128)", "y = e4m3(x, t, 4, 32) @ w",
                              "y = x @ e4m3(w, s, 64, 1)"}) {
    for (const char* schedule : {"", "wgmma,tile=64x64", "wgmma,tile=64x16x256,swap=1",
                                 "wgmma,tile=256x32x128", "mma-pipelined,tile=64x64"})
      cases.push_back({quantized_product(20, 200, 400, kE4M3, formula), schedule});
  }
  for (const char* schedule : {"", "mma-pipelined,tile=64x64"})
    cases.push_back(
        {quantized_product(21, 72, 300, kBF16, "y = e4m3(x, 1, 128) @ e4m3(w, s, 128, 128)"), schedule});
  expect_exact(simulated_device({}), cases);
}

TEST(Quantized, GoesWithSplitsGroupsAndSiblings) {
  std::vector<Case> cases;
  for (const char* schedule :
       {"wgmma,tile=64x16,split=3", "wgmma,tile=64x16,split=4,reduce=cluster",
        "wgmma,tile=64x8,cluster=1x2,pingpong=1", "mma-pipelined,tile=64x16,warps=2x1,split=2"}) {
    for (const char* formula : {"y = relu(x @ int4(w, s, z, 64, 1)) * (x @ int4(v, t, u, 64, 1))",
                                "y = x @ int8(w, s, 64, 1); k = x @ int8(v, t, 64, 1) + bias"})
      cases.push_back({quantized_product(12, 72, 320, kBF16, formula), schedule});
  }
  for (const char* schedule : {"", "wgmma,tile=64x16", "mma-pipelined,tile=64x16,warps=2x1"}) {
    for (const auto& [type, formula] : {std::pair(kBF16, "y = x @ e2m1(w, s, 32, 1)"),
                                        {kE4M3, "y = e4m3(x, t, 1, 128) @ e4m3(w, s, 128, 128)"}}) {
      Problem problem = quantized_product(45, 136, 160, type, formula);
      problem.groups = 4;
      cases.push_back({problem, schedule, 3, {7, 7, 30, 44}});
    }
  }
  expect_exact(simulated_device({}), cases);
}

TEST(Quantized, ASplitPastTheEndOfKAddsNothing) {
  Case c = {quantized_product(8, 64, 24, kBF16, "y = x @ e2m1(w, s, 16, 1)"),
            "wgmma,tile=64x8,split=2,reduce=cluster"};
  c.problem.is_static = true;
  expect_exact(simulated_device({}), {&c, 1});
}

TEST(Quantized, RefusesWhatItCannotRead) {
  const auto refused = [](DType type, const char* formula, const char* words) {
    EXPECT_REFUSED(validate(quantized_product(8, 64, 128, type, formula)), words);
  };
  refused(kF16, "y = x @ int4(w, s, 48, 1)", "a block takes 48 of K");
  refused(kF16, "y = x @ int4(w, s, 32)", "expected int4(codes, scales, ROWS, COLUMNS)");
  refused(kF16, "y = x @ int4(w, 32, 1)", "the scales are missing");
  refused(kF16, "y = x @ e2m1(w, s, z, 32, 1)", "only int4 has zeros");
  refused(kF16, "y = int4(x, s, 1, 32) @ w", "put the weight on the right");
  refused(kF16, "y = x @ w + int4(v, s, 32, 1)", "can only be a side of @");
  refused(kF32, "y = x @ int4(w, s, 32, 1)", "go with f16 or bf16");
  refused(kE4M3, "y = x @ int8(w, s, 32, 1)", "x is FP8, so w must be too");
  refused(kF16, "y = x @ int4(w, s, 32, 1) + x @ v", "differ in their format");
}

}  // namespace
}  // namespace tw::test
