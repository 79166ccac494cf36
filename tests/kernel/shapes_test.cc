// Thin and tiny products, batches with several axes, and groups, on the simulator.

#include <gtest/gtest.h>

#include "cases/case.h"
#include "runtime/simulated_device.h"

namespace tw::test {
namespace {

TEST(Teams, AreExactAtEverySize) {
  std::vector<Case> cases;
  for (const char* layout : {"nn", "nt", "tn"}) {
    for (const DType type : {DType::kF32, DType::kBF16, DType::kI8}) {
      cases.push_back({product_of(3, 3, 3, {type}, layout, 300), "thin,team=1,tile=1x3x3"});
      cases.push_back({product_of(5, 9, 200, {type}, layout), "thin,team=8,tile=2x4x64,split=3"});
      cases.push_back({product_of(3, 2, 2100, {type}, layout), "thin,team=128,tile=1x2x1024"});
    }
  }
  cases.push_back({product_of(32, 32, 1, {DType::kE5M2}, "nn", 2), "thin,team=2,tile=3x3x16"});
  cases.push_back({product_of(1, 5, 6400, {DType::kF32}), "thin,team=32,tile=1x1x32,split=200"});
  cases.push_back({product_of(40, 3, 300, {DType::kF32}), "thin,team=64,tile=1x1x128", /*sm_limit=*/2});
  expect_exact(simulated_device({}), cases);
}

TEST(FewRows, AreExactOnNarrowTilesAndInClusters) {
  const std::string narrow = "mma-pipelined,loader=tma,swap=1,store=direct,blocks=1,persistent=1,stages=3,";
  std::vector<Case> cases;
  for (const char* layout : {"nt", "nn"}) {
    for (const char* epilogue : {"acc", "silu(acc) * acc2 + residual"}) {
      const Problem problem = with_epilogue(product_of(7, 200, 584, {DType::kBF16}, layout), epilogue);
      for (const char* tile :
           {"tile=48x8x128,warps=3x1", "tile=32x16x128,warps=2x1", "tile=80x24x64,warps=5x1"})
        cases.push_back({problem, narrow + tile, /*sm_limit=*/2});
      cases.push_back({problem, "wgmma,swap=1,tile=64x8,stages=3,cluster=2x1", /*sm_limit=*/2});
    }
  }
  expect_exact(simulated_device({}), cases);
}

TEST(PaddedResults, LeaveByTmaButForTheirRaggedEnds) {
  std::vector<Case> cases;
  for (const char* schedule :
       {"wgmma,tile=64x128", "wgmma,tile=128x80,swap=1", "wgmma,tile=64x64,pingpong=1"}) {
    for (const char* epilogue : {"acc", "acc + residual"}) {
      for (const DType type : {DType::kBF16, DType::kF32, DType::kE4M3}) {
        Problem problem = with_epilogue(product_of(150, 203, 64, {DType::kBF16}, "nt"), epilogue);
        for (int slot = problem.out_slot(); slot < std::ssize(problem.views); ++slot)
          problem.views[slot] = View::compact(type, 150, 208);
        cases.push_back({problem, schedule, /*sm_limit=*/2});
        const Plan plan = plan_for(Target(), problem, {schedule});
        EXPECT_EQ(std::get<ProductKernel>(plan.launches[0].kernel.work).finish.store, StoreKind::kTma);
      }
    }
  }
  cases.push_back({cases[0].problem, "wgmma,tile=64x128,defer=1", /*sm_limit=*/2});
  expect_exact(simulated_device({}), cases);
}

TEST(Workspace, IsWithinTwiceTheOperandsAnd64MiB) {
  for (const auto [m, n, k] : {std::array<int64_t, 3>{1 << 24, 64, 3},
                               {1 << 20, 3, 1},
                               {3, 3, 1 << 24},
                               {8192, 8192, 5},
                               {64, 27, 802816}}) {
    for (const Arithmetic& arithmetic : kArithmetics) {
      for (const char* layout : {"nn", "nt", "tn"}) {
        const Problem problem = product_of(m, n, k, arithmetic, layout);
        const Plan plan = plan_for(Target(), problem);
        EXPECT_LE(evaluate(plan.workspace_bytes, plan.bindings()),
                  2 * (problem.bytes(0) + problem.bytes(1)) + (64 << 20))
            << to_string(problem);
      }
    }
  }
}

TEST(Batches, MayHaveThreeAxesThatDoNotMerge) {
  std::vector<Case> cases;
  for (const char* schedule : {"wgmma", "wgmma,split=2", "mma-pipelined", "fma", "thin"}) {
    Problem problem = product_of(24, 16, 72, {DType::kF16}, "nt", 12);
    problem.outer = {3, 2};
    problem.a() = {DType::kF16, 72, 1, 0, 16, false, {24 * 72, 0}};
    problem.b() = {DType::kF16, 1, 144, 72, 16, false, {0, 16 * 144}};
    problem.out().outer_strides = {4 * 24 * 16, 2 * 24 * 16};
    cases.push_back({problem, schedule});
  }
  EXPECT_EQ(plan_for(Target(), cases[0].problem, {"wgmma"}).launches.size(), 1U);
  expect_exact(simulated_device({}), cases);
}

TEST(Batches, ThatShareAnOperandBecomeRowsOrColumns) {
  Problem vectors = product_of(40, 1, 32, {DType::kF32}, "nn", 7),
          rows = product_of(5, 8, 32, {DType::kF32}, "nn", 7);
  vectors.a().batch_stride = rows.b().batch_stride = 0;
  Problem matrices = product_of(40, 2, 32, {DType::kF32}, "nn", 7);
  matrices.a().batch_stride = 0;
  Device& device = simulated_device({});
  for (const auto& [problem, sizes] :
       {std::pair(vectors, "40x7x32"), {rows, "35x8x32"}, {matrices, "40x2x32"}}) {
    const auto executable = prepare(device, problem);
    EXPECT_EQ(sizes_of(executable->problem()), sizes);
    EXPECT_EQ(Scratch(device, problem).check(*executable).failure, "");
  }
}

TEST(Groups, MayDivideK) {
  std::vector<Case> cases;
  for (const char* schedule : {"", "wgmma,tile=64x64,pingpong=1", "wgmma,tile=64x64,cluster=2x1,defer=1",
                               "mma-pipelined", "fma", "thin"}) {
    for (const char* layout : {"tn", "nt"}) {
      Problem problem = product_of(72, 40, 208, {DType::kBF16}, layout, 5);
      problem.groups_along_k = true;
      problem.a().batch_stride = problem.b().batch_stride = 0;
      cases.push_back({problem, schedule, 2, {0, 3, 3, 131, 195}});
    }
  }
  expect_exact(simulated_device({}), cases);
}

TEST(Groups, MayBeManyAndMostlyEmpty) {
  Problem problem = product_of(150, 24, 16, {DType::kF16});
  problem.groups = 100;
  std::vector<int32_t> ends(100);
  for (int group = 0; group < 100; ++group) ends[group] = group / 31 * 47 + (group > 95);
  const Case cases[] = {{problem, "wgmma,tile=64x16,cluster=1x2", 4, ends},
                        {problem, "mma-pipelined", 3, ends}};
  expect_exact(simulated_device({}), cases);
}

}  // namespace
}  // namespace tw::test
