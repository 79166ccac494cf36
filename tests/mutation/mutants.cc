#include "mutation/mutants.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <list>
#include <map>
#include <sstream>

#include "cases/forwarding_device.h"
#include "measure/scratch.h"
#include "ptx/reader.h"
#include "runtime/simulated_device.h"

namespace tw {
namespace {

constexpr std::string_view kSynchronisers[] = {"bar.sync",
                                               "bar.arrive",
                                               "bar.warp.sync",
                                               "barrier.cluster.arrive",
                                               "barrier.cluster.wait",
                                               "griddepcontrol.wait",
                                               "mbarrier.arrive",
                                               "mbarrier.try_wait",
                                               "cp.async.commit_group",
                                               "cp.async.wait_group",
                                               "cp.async.bulk.commit_group",
                                               "cp.async.bulk.wait_group",
                                               "wgmma.commit_group",
                                               "wgmma.wait_group",
                                               "wgmma.fence",
                                               "fence.mbarrier_init",
                                               "fence.proxy.async"};

// Empty for any other instruction.
std::string_view synchroniser_of(const ptx::Instruction& instruction) {
  const std::string mnemonic = instruction.mnemonic();
  for (const std::string_view name : kSynchronisers) {
    if (mnemonic.starts_with(name)) return name;
  }
  for (const char* word : {"bar.", "barrier.cluster", "fence", "wait"})
    EXPECT_FALSE(mnemonic.find(word) != std::string::npos) << mnemonic << " is missing from kSynchronisers";
  return {};
}

// A wait on an mbarrier shares its line with its loop, which goes with it.
std::string without_line(const std::string& text, int number) {
  std::istringstream lines(text);
  std::string kept;
  for (std::string line; std::getline(lines, line);) kept.append(--number == 0 ? "" : line).push_back('\n');
  return kept;
}

// The simulator, with kernels that can be swapped for others after they are loaded.
class MutatingDevice final : public test::ForwardingDevice {
 public:
  struct Loaded {
    std::string name;
    std::string ptx;
    Function running;
  };

  std::list<Loaded> kernels;

  MutatingDevice() : ForwardingDevice(open_device("sim", "sm_90")) {}

  Function load(const std::string& ptx, const std::string& kernel) override {
    return &kernels.emplace_back(Loaded{kernel, ptx, inner.load(ptx, kernel)});
  }

  void launch(std::span<const Step> steps, std::span<const uint64_t> arguments,
              std::span<const Footprint> operands, int64_t workspace_bytes, Stream stream) override {
    std::vector<Step> swapped(steps.begin(), steps.end());
    for (Step& step : swapped) step.function = static_cast<Loaded*>(step.function)->running;
    inner.launch(swapped, arguments, operands, workspace_bytes, stream);
  }
};

struct Trial {
  Executable executable;
  Scratch scratch;

  Trial(Device& device, const Problem& problem, const Choices& choices)
      : executable(device, plan_for(device.target(), problem, choices)), scratch(device, problem) {
    EXPECT_EQ(scratch.check(executable).failure, "");
  }

  bool has_hazard() {
    try {
      executable.launch(scratch.arguments());
      return false;
    } catch (const HazardError&) {
      return true;
    }
  }
};

}  // namespace

std::vector<Mutant> simulate_mutants(const std::vector<Problem>& problems, const Choices& choices) {
  static auto& devices =
      *new std::list<MutatingDevice>;  // The runtime remembers each device's kernels for good.
  MutatingDevice& device = devices.emplace_back();
  std::list<Trial> trials;
  for (const Problem& problem : problems) trials.emplace_back(device, problem, choices);
  EXPECT_EQ(device.kernels.size(), plan_for(device.target(), problems[0], choices).launches.size())
      << "the problems need different kernels";

  std::vector<Mutant> mutants;
  for (MutatingDevice::Loaded& kernel : device.kernels) {
    const Function original = kernel.running;
    const ptx::Module module = ptx::read_module(kernel.ptx);
    std::map<std::string_view, int> seen;
    for (const ptx::Instruction& instruction : module.kernel().instructions) {
      const std::string_view name = synchroniser_of(instruction);
      if (name.empty()) continue;
      kernel.running = device.inner.load(without_line(kernel.ptx, instruction.line), kernel.name);
      mutants.push_back({fmt::format("{}: {} #{}", kernel.name, name, ++seen[name]),
                         std::ranges::any_of(trials, &Trial::has_hazard)});
    }
    kernel.running = original;
  }
  return mutants;
}

}  // namespace tw
