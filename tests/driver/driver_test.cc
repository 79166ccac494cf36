// What only the stand-in driver can show: several GPUs, old drivers, and what was compiled and launched.

#include <gmock/gmock.h>
#include <unistd.h>

#include <thread>

#include "cases/array.h"
#include "cases/case.h"
#include "cases/temporary_folder.h"
#include "refusal.h"
#include "runtime/compile.h"
#include "runtime/driver.h"
#include "runtime/gpu.h"
#include "runtime/tuner.h"
#include "runtime/tuning_file.h"
#include "stand_in/stand_in.h"

namespace tw::test {
namespace {

using enum tilewright::Type;
using testing::Each;
using tilewright::Error;
using tilewright::matmul;

class StandIn : public testing::Test {
 protected:
  StandIn() {
    setenv("STAND_IN_GPUS", "90,80,70,120", 1);
    setenv("TILEWRIGHT_CACHE_DIR", (folder / "cache").c_str(), 1);
    unsetenv("TILEWRIGHT_DEVICE");
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }

  // Multiplies in a new process, which has opened no driver, and expects these words of the outcome.
  void expect_with(const char* variable, const char* value, const std::string& device,
                   const std::string& words) {
    const auto multiply = [&] {
      setenv(variable, value, 1);
      setenv("TILEWRIGHT_DEVICE", device.c_str(), 1);
      try {
        const Array a(kF16, 16, 16, all(1)), out(kF16, 16, 16);
        matmul({a, a, out});
        fmt::print(stderr, "result {} on GPU {}", out.read()[0], stand_in_counts().last_launch_gpu);
      } catch (const Error& error) {
        fmt::print(stderr, "{} error: {}", error.kind() == Error::Kind::kDevice ? "device" : "other",
                   error.what());
      }
      std::filesystem::remove_all(folder / "");
      _exit(0);
    };
    EXPECT_EXIT(multiply(), testing::ExitedWithCode(0), words);
  }

  const TemporaryFolder folder;
};

TEST_F(StandIn, TheOldestDriverRunsHopperKernels) {
  expect_with("STAND_IN_VERSION", "12000", "gpu:0", "result 16 on GPU 0");
}

TEST_F(StandIn, ADriverTooOldForTheGpuIsNamed) {
  expect_with("STAND_IN_VERSION", "12060", "gpu:3",
              "device error: .* is for CUDA 12.6; install one for CUDA 12.8");
}

TEST_F(StandIn, ADriverTooOldForAnyKernelIsNamed) {
  expect_with("STAND_IN_VERSION", "11080", "gpu",
              "device error: .* is for CUDA 11.8; install one for CUDA 12.0");
}

TEST_F(StandIn, WithNoGpuTheSimulatorIsChosenUnlessAGpuWasNamed) {
  expect_with("STAND_IN_GPUS", "", "auto", "result 16 on GPU -1");
  expect_with("STAND_IN_GPUS", "", "gpu", "device error: the NVIDIA driver offers no GPU");
}

TEST_F(StandIn, AGpuThatIsMissingOrTooOldIsNamed) {
  EXPECT_REFUSED(open_device("gpu:4"), "there is no GPU 4");
  EXPECT_REFUSED(prepare(gpu(2), product_of(8, 8, 8, {DType::kF32})), "is sm_70, and kernels need sm_75");
}

TEST_F(StandIn, RunsWhereTheOperandsAreAndKeepsTheCurrentGpu) {
  const auto on_gpu_1 = [](double value) { return ContextScope(gpu(1)), Array(kF16, 16, 16, all(value)); };
  const Array a = on_gpu_1(1), out = on_gpu_1(0);
  const ContextScope scope(gpu(0));
  matmul({a, a, out});
  EXPECT_EQ(stand_in_counts().last_launch_gpu, 1);
  EXPECT_EQ(current_gpu(), 0);
  EXPECT_THAT(out.read(), Each(16));
}

TEST_F(StandIn, AThreadWithNoContextIsLeftWithNone) {
  const Array a(kF16, 16, 16, all(1)), out(kF16, 16, 16);
  std::jthread([&] {
    matmul({a, a, out});
    cu::Handle current = nullptr;
    TW_CU(cuCtxGetCurrent, &current);
    EXPECT_EQ(current, nullptr);
  }).join();
  EXPECT_THAT(out.read(), Each(16));
}

TEST_F(StandIn, RefusesMemoryThatTheGpuCannotReach) {
  const Array a(kF32, 2, 2), out(kF32, 2, 2), elsewhere = (ContextScope(gpu(1)), Array(kF32, 2, 2));
  const float host[4] = {};
  EXPECT_THAT([&] { matmul({a, {host, kF32, 2, 2}, out}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("is not in a GPU's memory")));
  EXPECT_THAT([&] { matmul({a, elsewhere, out}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("on GPU 1")));
}

TEST_F(StandIn, ThreadsThatNeedOneKernelCompileItOnce) {
  Problem problem = product_of(16, 16, 16, {DType::kF32});
  problem.epilogue = parse_epilogue("acc + 41");
  const int64_t before = stand_in_counts().compiles;
  std::vector<std::jthread> threads(8);
  for (std::jthread& thread : threads) thread = std::jthread([&] { prepare(gpu(0), problem, {"naive"}); });
  threads.clear();
  EXPECT_EQ(stand_in_counts().compiles, before + 1);
}

TEST_F(StandIn, AKernelComesFromTheDiskUnlessItReassignsRegisters) {
  const auto compiles_of_two_loads = [](const char* schedule) {
    const std::string ptx =
        compile_to_text(plan_for(gpu(0), product_of(64, 64, 64, {DType::kF16}), {schedule}), Emit::kPtx);
    const int64_t before = stand_in_counts().compiles;
    for (int i = 0; i < 2; ++i) gpu(0).load(ptx, "matmul");
    return stand_in_counts().compiles - before;
  };
  EXPECT_EQ(compiles_of_two_loads("naive"), 1);
  EXPECT_EQ(compiles_of_two_loads("naive"), 0);
  std::filesystem::remove_all(folder / "cache");
  EXPECT_EQ(compiles_of_two_loads("naive"), 1);
  EXPECT_EQ(compiles_of_two_loads("wgmma,tile=128x256,defer=1"), 2);
}

TEST_F(StandIn, NoMCompilesAfterAWarmUp) {
  const auto layer = [](int64_t m, std::string_view layout) {
    Problem problem = product_of(m, 256, 256, {DType::kBF16}, layout);
    problem.epilogue = parse_epilogue("acc + bias + residual");
    problem.inputs = {{.view = {DType::kBF16, 0, 1}}, {.view = problem.out}};
    return problem;
  };
  EXPECT_GT(warm_up(gpu(0), layer(64, "nt"), 1, 200), 0);
  const int64_t before = stand_in_counts().compiles;
  for (int64_t m = 1; m <= 200; ++m) prepare(gpu(0), layer(m, "nt"));
  EXPECT_EQ(stand_in_counts().compiles, before);
}

TEST_F(StandIn, AnSmLimitBoundsTheGrid) {
  const Array a(kF16, 520, 16, all(1)), out(kF16, 520, 520);
  matmul({a, a.transposed(), out}, {.sm_limit = 2});
  EXPECT_LE(stand_in_counts().last_launch_blocks, 2);
  EXPECT_THAT(out.read(), Each(16));
}

TEST_F(StandIn, TheTunerKeepsAndSavesTheFastest) {
  const Problem problem = product_of(24, 16, 16, {DType::kF16});
  const Tuned tuned = tune(gpu(0), problem, {.candidates = 6, .file = folder / "tuned.json"});
  ASSERT_GT(tuned.trials.size(), 1);
  for (const Trial& trial : tuned.trials) {
    EXPECT_EQ(trial.failure, "") << trial.schedule;
    EXPECT_LE(tuned.best.us, trial.us * 1.006) << trial.schedule;
  }
  EXPECT_EQ(to_string(prepare(gpu(0), problem)->schedule()), tuned.best.schedule);
  EXPECT_EQ(load_tuning_file(folder / "tuned.json"), 1);
}

TEST_F(StandIn, ACompilerErrorShowsItsLog) {
  EXPECT_REFUSED(gpu(0).load(".version 7.0\n.target sm_80\nnonsense", "k"), "k:3");
}

}  // namespace
}  // namespace tw::test
