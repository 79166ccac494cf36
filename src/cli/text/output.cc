#include "cli/text/output.h"

#include <fmt/core.h>
#include <unistd.h>

#include <set>

namespace tw::cli {

constexpr const char* kClearLine = "\r\033[K";

void note(std::string_view text) {
  static std::set<std::string> said;
  if (said.emplace(text).second) fmt::print(stderr, "note: {}\n", text);
}

void save_arrays(std::span<const Outgoing> arrays) {
  write_arrays(arrays);
  for (const Outgoing& array : arrays) {
    if (!array.encoding->type || keeps_type(array.location, *array.encoding->type)) continue;
    note(fmt::format(".npy has no {0}, so {1} holds f32; write a .safetensors file to keep {0}",
                     array.encoding->name, array.location));
  }
}

Progress::~Progress() {
  if (line_is_open_) std::fputs(kClearLine, stderr);
}

void Progress::update(int64_t done, int64_t total, std::string_view phase) {
  const std::lock_guard lock(mutex_);
  if (Clock::now() < next_) return;
  line_is_open_ = isatty(STDERR_FILENO) != 0;
  next_ = Clock::now() + std::chrono::milliseconds(line_is_open_ ? 100 : 5000);
  fmt::print(stderr, "{}{}: {}{}{} of {}{}", line_is_open_ ? kClearLine : "", activity_, phase,
             phase.empty() ? "" : " ", done, total, line_is_open_ ? "" : "\n");
}

}  // namespace tw::cli
