#pragma once

#include <concepts>
#include <cstdint>

namespace tw {

constexpr auto ceil_div(std::integral auto a, std::integral auto b) { return (a + b - 1) / b; }
constexpr auto round_up(std::integral auto a, std::integral auto b) { return ceil_div(a, b) * b; }

// The largest power of two that divides `value`, at most `limit` (itself a power of two).
constexpr int alignment_of(int64_t value, int limit) {
  const int64_t bits = value | limit;
  return static_cast<int>(bits & -bits);
}

}  // namespace tw
