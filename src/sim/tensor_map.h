#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace tw::sim {

// The values are those of the driver's CUtensorMapDataType.
enum class TensorType : uint8_t {
  kU8,
  kU16,
  kU32,
  kS32,
  kU64,
  kS64,
  kF16,
  kF32,
  kF64,
  kBF16,
  kF32Ftz,
  kTF32,
  kTF32Ftz,
};

// The arguments of cuTensorMapEncodeTiled, with no interleave, element strides of 1, and zero fill.
struct TensorMap {
  TensorType type = TensorType::kU8;
  uint32_t rank = 0;
  const void* base = nullptr;
  std::array<uint64_t, 5> dims{};     // In elements, innermost first.
  std::array<uint64_t, 4> strides{};  // In bytes, of dims[1] onwards.
  std::array<uint32_t, 5> box{};
  uint32_t swizzle_bytes = 0;  // 0, 32, 64 or 128.
};

using EncodedTensorMap = std::array<std::byte, 128>;

// The bytes to pass to a simulated kernel. Throws a UserError where the driver would refuse.
EncodedTensorMap encode_tensor_map(const TensorMap& map);

// Nothing, unless `encode_tensor_map` made these bytes.
std::optional<TensorMap> decode_tensor_map(const EncodedTensorMap& encoded);

uint32_t element_bytes(TensorType type);

inline constexpr uint32_t kChunk = 16;  // The bytes that a swizzle moves together.

// Where a swizzle of this width puts the byte at a shared address: its 16-byte chunk is XORed with its
// 128-byte line.
constexpr uint32_t swizzled(uint32_t address, uint32_t swizzle_bytes) {
  return swizzle_bytes == 0 ? address : address ^ (address >> 3 & (swizzle_bytes - kChunk));
}

}  // namespace tw::sim
