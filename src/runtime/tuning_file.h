#pragma once

#include <optional>
#include <string>

#include "runtime/device.h"

namespace tw {

// A winner, and what it won at.
struct TuningEntry {
  std::string gpu;
  std::string problem;  // A tuning_key.
  std::string schedule;
  double us = 0;
};

// Names all that decides which schedules are legal and fast.
std::string tuning_key(const Problem& problem, int sm_limit);

// From now on this process uses the file's schedules, as it does those of TILEWRIGHT_TUNING_FILE. Later
// entries replace earlier ones. Returns how many the file has.
int load_tuning_file(const std::string& path);

// Merges the entry into the file, creating it if need be. Another process sees the old file or the new one.
void save_tuning(const std::string& path, const TuningEntry& entry);

// Throws what save_tuning would, so that no work is lost to it.
void check_can_save_tuning(const std::string& path);

void use_tuning(const TuningEntry& entry);
std::optional<std::string> tuned_schedule(const Device& device, const Problem& problem, int sm_limit);

}  // namespace tw
