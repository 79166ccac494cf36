#include "problem/dtype.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>

#include "support/error.h"

namespace tw {
namespace {

constexpr std::array<std::string_view, 7> kNames = {"f32", "f16", "bf16", "e4m3", "e5m2", "i8", "i32"};

constexpr double power_of_two(int exponent) { return std::bit_cast<double>(uint64_t(1023 + exponent) << 52); }

// A float narrower than f32. Codes above kLargest are not finite, and too large a value becomes kOverflow.
template <typename Bits, int kFraction, Bits kLargest, Bits kOverflow>
struct SmallFloat {
  static constexpr int kSignShift = 8 * sizeof(Bits) - 1;
  static constexpr Bits kNan = (1 << kSignShift) - 1;
  static constexpr int kBias = (1 << (kSignShift - kFraction - 1)) - 1;
  static constexpr int kDropped = 52 - kFraction;
  static constexpr uint64_t kRebias = uint64_t{1023 - kBias} << 52;
  static constexpr double kSmallest = power_of_two(1 - kBias - kFraction);

  static double magnitude(uint64_t code) {
    if (code < (1 << kFraction)) return static_cast<int>(code) * kSmallest;
    if (code <= kLargest) return std::bit_cast<double>((code << kDropped) + kRebias);
    return code % (1 << kFraction) == 0 ? INFINITY : NAN;
  }

  static uint64_t code(double magnitude) {
    // Adding a number whose last place is the smallest subnormal makes the host do the rounding.
    if (magnitude < power_of_two(1 - kBias))
      return std::bit_cast<uint64_t>(magnitude + kSmallest * 0x1p52) & kNan;
    const uint64_t bits = std::bit_cast<uint64_t>(magnitude) - kRebias;
    const uint64_t rounded =
        (bits + (uint64_t{1} << (kDropped - 1)) - 1 + (bits >> kDropped & 1)) >> kDropped;
    return std::min<uint64_t>(rounded, kOverflow);
  }

  static double decode(Bits bits) {
    return std::bit_cast<double>(std::bit_cast<uint64_t>(magnitude(bits & kNan)) |
                                 uint64_t{bits} >> kSignShift << 63);
  }

  static Bits encode(double value) {
    return std::isnan(value) ? kNan : code(std::abs(value)) | Bits{std::signbit(value)} << kSignShift;
  }
};

using F16 = SmallFloat<uint16_t, 10, 0x7bff, 0x7c00>;
using BF16 = SmallFloat<uint16_t, 7, 0x7f7f, 0x7f80>;
using E4M3 = SmallFloat<uint8_t, 3, 0x7e, 0x7e>;
using E5M2 = SmallFloat<uint8_t, 2, 0x7b, 0x7b>;

template <typename T>
T saturate(double value) {
  using Limits = std::numeric_limits<T>;
  return std::isnan(value)
             ? 0
             : static_cast<T>(std::lrint(std::clamp<double>(value, Limits::min(), Limits::max())));
}

template <typename T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

void store(auto value, void* to) { std::memcpy(to, &value, sizeof value); }

}  // namespace

std::string_view name_of(DType type) { return kNames.at(static_cast<size_t>(type)); }

DType parse_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kNames, name);
  if (found == kNames.end())
    throw UserError("unknown type '{}'; use f32, f16, bf16, e4m3, e5m2, i8 or i32", name);
  return static_cast<DType>(found - kNames.begin());
}

double load_element(DType type, const void* from) {
  // clang-format off
  switch (type) {
    case DType::kF32:  return load<float>(from);
    case DType::kF16:  return F16::decode(load<uint16_t>(from));
    case DType::kBF16: return BF16::decode(load<uint16_t>(from));
    case DType::kE4M3: return E4M3::decode(load<uint8_t>(from));
    case DType::kE5M2: return E5M2::decode(load<uint8_t>(from));
    case DType::kI8:   return load<int8_t>(from);
    case DType::kI32:  return load<int32_t>(from);
  }
  // clang-format on
  TW_UNREACHABLE();
}

void store_element(DType type, double value, void* to) {
  // clang-format off
  switch (type) {
    case DType::kF32:  return store(static_cast<float>(value), to);
    case DType::kF16:  return store(F16::encode(value), to);
    case DType::kBF16: return store(BF16::encode(value), to);
    case DType::kE4M3: return store(E4M3::encode(value), to);
    case DType::kE5M2: return store(E5M2::encode(value), to);
    case DType::kI8:   return store(saturate<int8_t>(value), to);
    case DType::kI32:  return store(saturate<int32_t>(value), to);
  }
  // clang-format on
}

}  // namespace tw
