#pragma once

// Reports go to standard output; notes and progress go to standard error.

#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "formats/arrays/stored.h"

namespace tw::cli {

void note(std::string_view text);  // Once, however often it is asked for.

// Writes arrays, with a note if a file had to take one in a wider type.
void save_arrays(std::span<const Outgoing> arrays);

// Says how far a job has come, once it has proved long: in place on a terminal, else in a line now and then.
class Progress {
 public:
  explicit Progress(std::string activity) : activity_(std::move(activity)) {}
  ~Progress();

  void update(int64_t done, int64_t total, std::string_view phase = {});  // From any thread.

 private:
  using Clock = std::chrono::steady_clock;

  std::string activity_;
  std::mutex mutex_;
  Clock::time_point next_ = Clock::now() + std::chrono::seconds(1);
  bool line_is_open_ = false;
};

}  // namespace tw::cli
