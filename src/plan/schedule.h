#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "plan/target.h"
#include "problem/problem.h"

namespace tw {

// The free choices in a kernel. (Fields follow.)
struct Schedule {
  std::string preset;
  bool operator==(const Schedule&) const = default;
};

// "PRESET,key=value,...", complete: parsing it for the same problem gives the same schedule.
std::string to_string(const Schedule& schedule);

// Reads "PRESET[,key=value...]". What is not named suits the problem and the GPU.
Schedule parse_schedule(std::string_view text, const Problem& problem, const Target& target);

struct PresetInfo {
  std::string_view name;
  std::string_view summary;
};
std::vector<PresetInfo> presets();

}  // namespace tw
