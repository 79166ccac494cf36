#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/device.h"
#include "sim/simulator.h"

namespace tw {

// The most multiply-adds, and the most elements of the result, that the simulator takes on in one product.
inline constexpr double kMaxSimulatedMultiplies = 0x1p33;
inline constexpr double kMaxSimulatedElements = 0x1p25;

// The simulator, as a GPU with these properties.
Device& simulated_device(const Target& target);

// The simulator found that a kernel could go wrong on a GPU.
class HazardError : public std::runtime_error {
 public:
  HazardError(const std::string& kernel, std::vector<sim::Hazard> hazards);
  const std::vector<sim::Hazard>& hazards() const { return hazards_; }

 private:
  std::vector<sim::Hazard> hazards_;
};

// While this exists, it is told of the simulated launches of the thread that made it.
class SimulationObserver {
 public:
  SimulationObserver();
  SimulationObserver(const SimulationObserver&) = delete;
  ~SimulationObserver();

  std::function<void(int64_t blocks_done, int64_t blocks)> progress;  // It may throw, to stop the run.
  std::function<void(const std::string& kernel, const sim::Result& result)> finished;

 private:
  SimulationObserver* outer_;
};

}  // namespace tw
