// Takes each barrier, wait and fence out of each pipeline in turn. The simulator must notice, or the test
// must say why there is nothing to notice.

#include <gtest/gtest.h>

#include <map>

#include "cases/case.h"
#include "mutation/mutants.h"

namespace tw {
namespace {

using enum DType;
using Shapes = std::vector<std::array<int, 3>>;
using Reasons = std::map<std::string, const char*>;  // Why the mutant of each name is harmless.

constexpr int kTwoSms = 2;  // So that each block takes several tiles.

void expect_flagged(const Choices& choices, const std::vector<Problem>& problems, Reasons harmless) {
  const std::vector<Mutant> mutants = simulate_mutants(problems, choices);
  EXPECT_FALSE(mutants.empty());
  testing::Test::RecordProperty("mutants", static_cast<int>(mutants.size()));
  testing::Test::RecordProperty("harmless", static_cast<int>(harmless.size()));
  for (const Mutant& mutant : mutants) {
    if (mutant.flagged) continue;
    EXPECT_EQ(harmless.erase(mutant.name), 1)
        << "no hazard without '" << mutant.name
        << "': remove it, add a shape that needs it, or say why it is harmless";
  }
  for (const auto& [name, reason] : harmless)
    ADD_FAILURE() << "'" << name << "' is flagged or gone, so this no longer holds: " << reason;
}

void expect_flagged(const Choices& choices, DType type, const Shapes& shapes, Reasons harmless = {},
                    Precision precision = Precision::kFma, std::string_view epilogue = "acc",
                    const std::vector<std::string>& outputs = {}) {
  std::vector<Problem> problems;
  for (const auto& [m, n, k] : shapes) {
    const Problem bare = test::product_of(m, n, k, {type, precision}, "nn");
    problems.push_back(outputs.empty() ? test::with_epilogue(bare, epilogue)
                                       : with_formula(bare, parse_formula(epilogue, outputs)));
  }
  expect_flagged(choices, problems, std::move(harmless));
}

constexpr const char* kLastChunk =
    "it frees a warp's buffer for another chunk, but this is the last, and a block's barrier or its end "
    "follows";

const Reasons::value_type kConsumersWait = {
    "matmul: griddepcontrol.wait #2",
    "with no input loaded early, the consumers' first access follows a "
    "full stage, and the producer has waited before filling it"};

TEST(BarrierRing, OneStage) { expect_flagged({"shared-tile"}, kF32, {{32, 32, 96}}); }

TEST(BarrierRing, DoubleBuffered) { expect_flagged({"double-buffered", 1}, kF32, {{128, 384, 32}}); }

TEST(BarrierRing, AsyncCopiesAndDirectStore) {
  expect_flagged({"fma,tile=64x64x8,stages=3,blocks=1", kTwoSms}, kF32, {{64, 256, 48}});
}

TEST(BarrierRing, AsyncCopiesAndStagedStore) {
  expect_flagged({"mma-pipelined,tile=64x64x32,stages=3"}, kF16, {{64, 64, 160}, {64, 64, 192}},
                 {{"matmul: bar.warp.sync #4", kLastChunk}});
}

TEST(BarrierRing, Persistent) {
  expect_flagged({"mma-pipelined,tile=64x64x32,stages=3,blocks=1", kTwoSms}, kF16,
                 {{64, 256, 160}, {64, 256, 192}}, {{"matmul: bar.warp.sync #4", kLastChunk}});
}

TEST(Teams, OfSeveralWarps) {
  expect_flagged({"thin,team=64,tile=1x1x64,warps=4x1", kTwoSms}, kF32, {{5, 3, 200}});
}

TEST(MbarrierRing, Mma) {
  expect_flagged({"mma-pipelined,tile=64x64x32,stages=3,loader=tma,blocks=1", kTwoSms}, kF16,
                 {{64, 256, 160}},
                 {kConsumersWait,
                  {"matmul: bar.warp.sync #5",
                   "the next tile's steps synchronise the warp before it reuses its buffer"}});
}

TEST(MbarrierRing, Wgmma) {
  expect_flagged({"wgmma,tile=64x192,stages=2", kTwoSms}, kBF16, {{128, 384, 256}}, {kConsumersWait});
}

TEST(MbarrierRing, Multicast) {
  expect_flagged({"wgmma,tile=64x128,stages=3,cluster=2x1", kTwoSms}, kBF16, {{128, 256, 256}},
                 {kConsumersWait});
}

TEST(MbarrierRing, MulticastOfBothOperands) {
  expect_flagged({"wgmma,tile=64x64,stages=2,cluster=2x2", 4}, kBF16, {{256, 128, 256}}, {kConsumersWait});
}

TEST(MbarrierRing, ClusterThatSharesNothing) {
  expect_flagged({"wgmma,tile=64x8,swap=1,cluster=2x1,stages=2", kTwoSms}, kBF16, {{8, 384, 256}},
                 {kConsumersWait});
}

TEST(MbarrierRing, NarrowTile) {
  expect_flagged(
      {"mma-pipelined,tile=48x8x64,warps=3x1,swap=1,loader=tma,stages=2,store=direct,persistent=1", kTwoSms},
      kBF16, {{8, 288, 256}}, {kConsumersWait});
}

TEST(MbarrierRing, PingPong) {
  expect_flagged({"wgmma,tile=64x128,stages=2,pingpong=1", kTwoSms}, kBF16, {{256, 256, 256}},
                 {kConsumersWait});
}

TEST(MbarrierRing, DeferredStore) {
  expect_flagged({"wgmma,tile=64x128,stages=2,defer=1", kTwoSms}, kBF16, {{384, 128, 256}, {384, 128, 64}},
                 {kConsumersWait});
}

TEST(MbarrierRing, RaggedEnds) {
  std::vector<Problem> problems;
  for (const auto& [m, n] : {std::pair(64, 99), {384, 163}}) {
    problems.push_back(test::product_of(m, n, 256, {kBF16}, "nt"));
    problems.back().out().row_stride = 168;
  }
  expect_flagged({"wgmma,tile=64x64,stages=2", kTwoSms}, problems, {kConsumersWait});
}

TEST(MbarrierRing, StagedInput) {
  expect_flagged(
      {"wgmma,tile=64x128,stages=2", kTwoSms}, kBF16, {{384, 128, 256}, {384, 128, 64}},
      {kConsumersWait,
       {"matmul: cp.async.bulk.commit_group #1", "the next chunk's commit covers it before any wait"}},
      Precision::kFma, "acc + residual");
}

TEST(MbarrierRing, TwoOutputs) {
  expect_flagged({"wgmma,tile=64x128,stages=2", kTwoSms}, kBF16, {{384, 128, 256}, {384, 128, 64}},
                 {kConsumersWait}, Precision::kFma, "pre = x @ w; y = relu(pre)", {"pre", "y"});
}

TEST(MbarrierRing, Folds) {
  expect_flagged({"wgmma,tile=64x128,stages=2", kTwoSms}, kBF16, {{384, 256, 256}, {384, 256, 64}},
                 {kConsumersWait}, Precision::kFma, "y = x @ w; r = row_sum(y); c = col_max(y)",
                 {"y", "r", "c"});
}

TEST(MbarrierRing, OperandInRegisters) {
  expect_flagged({"wgmma,tile=64x64,stages=2", kTwoSms}, kF32, {{128, 128, 128}}, {kConsumersWait},
                 Precision::kSplit);
}

TEST(MbarrierRing, ComplexOnF64TensorCores) {
  expect_flagged({"mma-pipelined,tile=16x16x8,warps=2x2,stages=2,loader=tma,blocks=1", kTwoSms}, kC128,
                 {{32, 32, 32}}, {kConsumersWait});
}

TEST(MbarrierRing, ScaledHalves) {
  expect_flagged({"wgmma,tile=64x64,stages=2", kTwoSms}, kF32, {{128, 128, 192}}, {kConsumersWait},
                 Precision::kSplit16);
}

TEST(MbarrierRing, WidenedCodes) {
  expect_flagged({"wgmma,tile=64x16,stages=2", kTwoSms}, kBF16, {{16, 384, 256}}, {}, Precision::kFma,
                 "y = x @ int4(w, s, 128, 1)", {"y"});
}

TEST(MbarrierRing, PromotedSums) {
  expect_flagged({"wgmma,tile=64x64,stages=2", kTwoSms}, kE4M3, {{128, 128, 512}}, {kConsumersWait});
}

TEST(MbarrierRing, RepacksAndStagedStore) {
  expect_flagged({"wgmma,tile=64x64,stages=2", kTwoSms}, kBF16, {{127, 131, 199}}, {kConsumersWait});
}

TEST(SplitK, ThroughWorkspace) {
  expect_flagged({"wgmma,tile=64x64,stages=2,split=2", kTwoSms}, kBF16, {{128, 128, 512}}, {kConsumersWait});
}

TEST(SplitK, InACluster) {
  const char* one_tile =
      "it frees a stage or a buffer for the next tile, and a block in such a cluster has only one";
  expect_flagged({"wgmma,tile=64x64,stages=2,split=2,reduce=cluster"}, kBF16, {{64, 64, 512}},
                 {kConsumersWait,
                  {"matmul: mbarrier.arrive #3", one_tile},
                  {"matmul: cp.async.bulk.wait_group #1", one_tile},
                  {"matmul: bar.warp.sync #1", one_tile}});
}

}  // namespace
}  // namespace tw
