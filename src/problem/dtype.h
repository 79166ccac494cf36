#pragma once

#include <string_view>

namespace tw {

enum class DType { kF32, kF16, kBF16, kE4M3, kE5M2, kI8, kI32 };

std::string_view name_of(DType type);
DType parse_dtype(std::string_view name);

constexpr int size_of(DType type) {
  if (type == DType::kF32 || type == DType::kI32) return 4;
  return type == DType::kF16 || type == DType::kBF16 ? 2 : 1;
}
constexpr bool is_integer(DType type) { return type == DType::kI8 || type == DType::kI32; }
constexpr bool is_fp8(DType type) { return type == DType::kE4M3 || type == DType::kE5M2; }

// One element in host memory. Storing rounds once, to nearest even; integers and FP8 saturate.
double load_element(DType type, const void* from);
void store_element(DType type, double value, void* to);

}  // namespace tw
