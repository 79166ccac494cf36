#include "cases/case.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <mutex>
#include <tuple>
#include <utility>

#include "runtime/dispatch.h"
#include "runtime/parallel.h"

namespace tw::test {
namespace {

constexpr int kReportedFailures = 12;
constexpr size_t kCasesInReport = 2000;
constexpr unsigned kSecondsToHang = 20;

// Nothing ends a kernel that hangs but the end of its process.
class Watchdog {
 public:
  explicit Watchdog(const std::string& what) {
    last_words_ = "a kernel hangs:\n" + what + "\n";
    std::signal(SIGALRM, [](int) {
      std::ignore =
          write(STDERR_FILENO, last_words_.data(), last_words_.size());  // NOLINT(bugprone-signal-handler)
      _exit(1);
    });
    alarm(kSecondsToHang);
  }
  Watchdog(const Watchdog&) = delete;
  ~Watchdog() { alarm(0); }

 private:
  static inline std::string last_words_;
};

// A fault ruins the context, and every later call fails in the same way.
std::atomic<bool> faulted = false;

void launch_alone(Device& gpu, const Contender& launch, const std::string& what) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  const Watchdog watchdog(what);
  gpu.synchronize();
  launch(0, nullptr);
  try {
    gpu.synchronize();
  } catch (const DeviceError& error) {
    if (!faulted.exchange(true)) ADD_FAILURE() << "a kernel faults: " << error.what() << "\n" << what;
    throw;
  }
}

Plan plan_of(const Case& c, const Target& target) {
  return plan_for(target, c.problem, {c.schedule, c.sm_limit});
}

}  // namespace

std::string to_string(const Case& c, const Target& target) {
  std::string text = fmt::format("  {} on {} with {} SMs\n  {}\n  --schedule {}", to_string(c.problem),
                                 target.name(), target.sm_count, tuning_key(c.problem, c.sm_limit),
                                 is_legal(c, target) ? to_string(plan_of(c, target).schedule) : c.schedule);
  if (!c.group_ends.empty()) text += fmt::format("\n  group ends {}", fmt::join(c.group_ends, " "));
  if (c.in_place) text += "\n  in place";
  return c.origin.empty() ? text : text + "\n  " + c.origin;
}

bool is_legal(const Case& c, const Target& target) {
  try {
    plan_of(c, target);
    return true;
  } catch (const ScheduleError&) {
    return false;
  }
}

Problem product_of(int64_t m, int64_t n, int64_t k, Arithmetic arithmetic, std::string_view layout,
                   int64_t batch) {
  Problem problem =
      compact_problem(m, n, k, arithmetic.type, default_out_type(arithmetic.type), layout, batch);
  problem.precision = arithmetic.precision;
  return problem;
}

Problem quantized_product(int64_t m, int64_t n, int64_t k, DType type, const std::string& formula) {
  std::vector<std::string> outputs = {"y"};
  if (formula.find("; k =") != std::string::npos) outputs.emplace_back("k");
  return with_formula(product_of(m, n, k, {type}, "nt"), parse_formula(formula, outputs));
}

Problem with_epilogue(Problem problem, std::string_view epilogue) {
  return with_formula(std::move(problem), parse_epilogue(epilogue));
}

Verdict check(Device& device, const Case& c, Data data, Coverage coverage) {
  const std::string what = to_string(c, device.target());
  Verdict verdict;
  try {
    const Executable executable(device, plan_of(c, device.target()));
    Scratch scratch(device, c.problem, {.data = data, .group_ends = c.group_ends, .in_place = c.in_place});
    const Contender launch = scratch.contender(executable);
    scratch.poison();
    device.is_simulator() ? launch(0, nullptr) : launch_alone(device, launch, what);
    verdict = scratch.verify(coverage);
  } catch (const std::exception& error) {
    verdict.failure = error.what();
  }
  if (!verdict.ok()) verdict.failure += "\n" + what;
  return verdict;
}

void expect_exact(Device& device, std::span<const Case> cases) {
  // Neighbours tend to share a kernel, so each thread takes a run of them and none waits for another's
  // compiler.
  const size_t run = std::clamp<size_t>(cases.size() / 256, 1, 32);
  std::atomic<int> failures = 0;
  const auto check_run = [&](size_t turn) {
    bool reported = false;
    for (size_t i = turn * run; i < std::min(cases.size(), (turn + 1) * run) && !faulted; ++i) {
      const Verdict verdict = check(device, cases[i]);
      if (verdict.ok() || faulted || std::exchange(reported, true)) continue;
      if (++failures <= kReportedFailures) ADD_FAILURE() << verdict.failure;
    }
  };
  size_t told = 0;
  parallel_for((cases.size() + run - 1) / run, check_run, [&](size_t turns) {
    if (turns * run < told + kCasesInReport) return;
    told = std::min(turns * run, cases.size());
    fmt::print(stderr, "checked {} of {} cases\n", told, cases.size());
  });
  EXPECT_FALSE(faulted) << "the cases after a kernel's fault were not run";
  EXPECT_EQ(failures, 0) << "runs of " << run << " failed, among " << cases.size() << " cases";
}

}  // namespace tw::test
