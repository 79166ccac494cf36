#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace tw {

// Bad input. The message names the cause and the way out.
class UserError : public std::runtime_error {
 public:
  template <typename... Args>
  explicit UserError(fmt::format_string<Args...> message, Args&&... args)
      : std::runtime_error(fmt::format(message, std::forward<Args>(args)...)) {}
};

// A schedule that cannot run this problem on this GPU.
class ScheduleError : public UserError {
 public:
  using UserError::UserError;
};

// Throws std::logic_error: the fault is Tilewright's own.
[[noreturn]] void check_failed(const char* condition, const char* file, int line);

}  // namespace tw

#define TW_CHECK(condition) ((condition) ? void() : ::tw::check_failed(#condition, __FILE__, __LINE__))
#define TW_UNREACHABLE() ::tw::check_failed("unreachable", __FILE__, __LINE__)
