// What only the stand-in driver can show: several GPUs, old drivers, and what was compiled and launched.

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "cases/array.h"
#include "cases/case.h"
#include "cases/temporary_folder.h"
#include "gpu/other_calls.h"
#include "measure/tuner.h"
#include "plan/draft.h"
#include "refusal.h"
#include "runtime/background.h"
#include "runtime/compile.h"
#include "runtime/dispatch.h"
#include "runtime/driver.h"
#include "runtime/gpu.h"
#include "runtime/graph.h"
#include "search/choose.h"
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
    setenv("STAND_IN_GPUS", "90,80,70,120,89", 1);
    setenv("TILEWRIGHT_CACHE_DIR", (folder / "cache").c_str(), 1);
    setenv("TILEWRIGHT_BACKGROUND_THREADS", "0", 1);
    unsetenv("TILEWRIGHT_DEVICE");
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }

  // Expects these words of what `work` prints in a new process, which has opened no driver.
  void expect_with(const char* variable, const std::string& value, const std::function<void()>& work,
                   const std::string& words) {
    const auto report = [&] {
      setenv(variable, value.c_str(), 1);
      try {
        work();
      } catch (const Error& error) {
        fmt::print(stderr, "{} error: {}", error.kind() == Error::Kind::kDevice ? "device" : "other",
                   error.what());
      }
      std::filesystem::remove_all(folder / "");
      _exit(0);
    };
    EXPECT_EXIT(report(), testing::ExitedWithCode(0), words);
  }

  void expect_with(const char* variable, const std::string& value, const char* device,
                   const std::string& words, tilewright::Type type = kF16) {
    const auto multiply = [&] {
      setenv("TILEWRIGHT_DEVICE", device, 1);
      const Array a(type, 64, 64, all(0.5)), out(kF16, 64, 64);
      matmul({a, a, out});
      fmt::print(stderr, "result {} on GPU {}", out.read()[0], stand_in_counts().last_launch_gpu);
    };
    expect_with(variable, value, multiply, words);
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

TEST_F(StandIn, Fp8OnAdaNeedsCuda124) {
  expect_with("STAND_IN_VERSION", "12000", "gpu:4", "is for CUDA 12.0; install one for CUDA 12.4", kE4M3);
  expect_with("STAND_IN_VERSION", "12040", "gpu:4", "result 16 on GPU 4", kE4M3);
}

TEST_F(StandIn, AGraphHasDependentLaunchesOnlyFromCuda123) {
  const auto capture_and_launch = [] {
    const ContextScope scope(gpu(0));
    const OwnedHandle stream = make_stream();
    const Array a(kF16, 16, 16, all(1)), out(kF16, 16, 16);
    Graph(stream.get(), [&] { matmul({a, a, out}, {}, stream.get()); }).launch(stream.get());
    fmt::print(stderr, "result {}, {} captured, ", out.read()[0], stand_in_counts().dependent_launches);
    matmul({a, a, out}, {}, stream.get());
    fmt::print(stderr, "{} in all", stand_in_counts().dependent_launches);
  };
  expect_with("STAND_IN_VERSION", "12020", capture_and_launch, "result 16, 0 captured, 1 in all");
  expect_with("STAND_IN_VERSION", "12030", capture_and_launch, "result 16, 1 captured, 2 in all");
}

TEST_F(StandIn, TheDriverSaysHowManyClustersFit) {
  const auto count = [] {
    for (const int cluster : {1, 2, 3, 4})
      fmt::print(stderr, "{} ", resident_blocks(gpu(0).target(), 1, cluster));
  };
  expect_with("STAND_IN_GPCS", "7,7,7", count, "^21 18 18 12 $");
}

TEST_F(StandIn, AGreenContextKeepsItsWork) {
  const Array a(kF16, 16, 16, all(1)), out(kF16, 16, 16);
  const GreenContext green;
  matmul({a, a, out});
  EXPECT_EQ(stand_in_counts().last_launch_context, green.handle());
  const OwnedHandle stream = make_stream();
  std::jthread([&] { matmul({a, a, out}, {}, stream.get()); }).join();
  EXPECT_EQ(stand_in_counts().last_launch_context, green.handle());
}

TEST_F(StandIn, AGraphsCallsShareWorkspaceWhichGoesWithTheGraph) {
  const ContextScope scope(gpu(0));
  const OwnedHandle stream = make_stream();
  const Array a(kF16, 16, 256, all(1)), out(kF16, 16, 16);
  const tilewright::Operands operands{a, a.transposed(), out};
  const tilewright::Matmul split(operands, {.schedule = "wgmma,tile=64x32,split=2"});
  const auto four_calls = [&] {
    for (int i = 0; i < 4; ++i) split.launch(operands, stream.get());
  };
  ASSERT_GT(split.workspace_bytes(), 0);
  {
    const Graph one(stream.get(), four_calls), other(stream.get(), four_calls);
    EXPECT_EQ(stand_in_counts().pooled_bytes, 2 * split.workspace_bytes());
  }
  split.launch(operands);
  EXPECT_EQ(stand_in_counts().pooled_bytes, 0);
}

TEST_F(StandIn, ATuningFileThatServesNothingGetsANote) {
  const char* variable = "TILEWRIGHT_TUNING_FILE";
  const std::string path = folder / "t.json";
  expect_with(variable, path, "gpu", "t.json, which is missing or empty\nresult 16");
  save_tuning(path, {"NVIDIA T4", "problem", "fma"});
  expect_with(variable, path, "gpu", "such as 'NVIDIA T4', and none is for 'Stand-in sm_90'.*\nresult 16");
  save_tuning(path, {"Stand-in sm_90", "problem", "fma"});
  expect_with(variable, path, "gpu", "^result 16");
}

TEST_F(StandIn, WithNoGpuTheSimulatorIsChosenUnlessAGpuWasNamed) {
  expect_with("STAND_IN_GPUS", "", "auto", "result 16 on GPU -1");
  expect_with("STAND_IN_GPUS", "", "gpu", "device error: the NVIDIA driver offers no GPU");
}

TEST_F(StandIn, AGpuThatIsMissingOrTooOldIsNamed) {
  EXPECT_REFUSED(open_device("gpu:5"), "there is no GPU 5");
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
    const int64_t failed_before = stand_in_counts().failed_calls;
    matmul({a, a, out});
    EXPECT_EQ(stand_in_counts().failed_calls, failed_before);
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
  const Problem problem = with_epilogue(product_of(16, 16, 16, {DType::kF32}), "acc + 41");
  plan_for(gpu(0), problem);  // The first plan has the driver compile a kernel, to ask it about clusters.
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
    Problem problem = with_epilogue(product_of(m, 256, 256, {DType::kBF16}, layout), "acc + bias + residual");
    problem.views[problem.slots(Role::kInput)[0]] = {DType::kBF16, 0, 1};
    if (m == 1) problem.views[problem.slots(Role::kInput)[1]].row_stride = 0;  // As every interface has it.
    return problem;
  };
  EXPECT_GT(warm_up(gpu(0), layer(64, "nt"), 1, 200), 0);
  const int64_t before = stand_in_counts().compiles;
  for (int64_t m = 1; m <= 200; ++m) {
    const Schedule schedule = prepare(gpu(0), layer(m, "nt"))->schedule();
    ASSERT_EQ(stand_in_counts().compiles, before) << m << ": " << to_string(schedule);
  }
}

TEST_F(StandIn, AKernelStartedEarlyIsNotCompiledAgain) {
  setenv("TILEWRIGHT_BACKGROUND_THREADS", "2", 1);
  const Problem problem = product_of(88, 104, 120, {DType::kBF16}, "nt");
  const int64_t before = stand_in_counts().compiles;
  start_compiling(gpu(0), problem, {});
  wait_for_background();
  const int64_t started = stand_in_counts().compiles;
  EXPECT_GT(started, before);
  prepare(gpu(0), problem);
  EXPECT_EQ(stand_in_counts().compiles, started);
}

TEST_F(StandIn, ASecondMBringsTheKernelsForEveryOther) {
  setenv("TILEWRIGHT_BACKGROUND_THREADS", "2", 1);
  const auto compiles_after = [](int64_t m) {
    prepare(gpu(0), product_of(m, 136, 192, {DType::kF16}, "nt"));
    wait_for_background();
    return stand_in_counts().compiles;
  };
  const int64_t first = compiles_after(300), second = compiles_after(301);
  EXPECT_GT(second, first + 1);
  for (const int64_t m : {1, 7, 33, 100, 700, 5000}) EXPECT_EQ(compiles_after(m), second) << m;
}

TEST_F(StandIn, OnlyAWeightsFirstTwoValuesOfMMayHaveKernelsOfTheirOwn) {
  const Target& target = gpu(0).target();
  int seen = 0;
  for (int64_t m = 300; m < 8000 && seen < 4; m += 10) {
    const Problem problem = product_of(m, 1208, 2048, {DType::kF16}, "nt");
    const Schedule own = choose_schedule(problem, target), shared = choose_shared_schedule(problem, target);
    if (own != shared) EXPECT_EQ(prepare(gpu(0), problem)->schedule(), ++seen <= 2 ? own : shared) << m;
  }
  EXPECT_EQ(seen, 4);
}

TEST_F(StandIn, AProcessMayForkAndExitWhileItCompilesAhead) {
  const auto fork_and_exit = [&] {
    for (const int64_t m : {300, 301}) prepare(gpu(0), product_of(m, 144, 192, {DType::kF16}, "nt"));
    const pid_t child = fork();
    if (child == 0) std::exit(7);
    int status = 0;
    waitpid(child, &status, 0);
    fmt::print(stderr, "the child gave {}", WEXITSTATUS(status));
    std::filesystem::remove_all(folder / "");
    setenv("TILEWRIGHT_CACHE_DIR", "/dev/null", 1);
    for (const int64_t m : {300, 301}) prepare(gpu(0), product_of(m, 152, 192, {DType::kF16}, "nt"));
    std::exit(0);
  };
  expect_with("TILEWRIGHT_BACKGROUND_THREADS", "2", fork_and_exit, "the child gave 7");
}

TEST_F(StandIn, ABadCountOfBackgroundThreadsIsNamed) {
  setenv("TILEWRIGHT_BACKGROUND_THREADS", "many", 1);
  EXPECT_REFUSED(run_in_background([] {}), "TILEWRIGHT_BACKGROUND_THREADS is 'many'");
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
