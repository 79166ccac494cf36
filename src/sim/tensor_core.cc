#include "sim/tensor_core.h"

#include <algorithm>
#include <cmath>

namespace tw::sim {
namespace {

uint64_t sum_bits(double sum, Type type, bool saturate) {
  if (type == kS32)
    return static_cast<int64_t>(saturate ? std::clamp<double>(sum, INT32_MIN, INT32_MAX) : sum);
  if (type != kF32) return float_bits(sum, type);
  const auto nearest = static_cast<float>(sum);
  return bits_of(nearest) - (std::abs(nearest) > std::abs(sum) && std::isfinite(nearest));
}

}  // namespace

// Four lanes share a row, and each register holds neighbours along k. Odd registers are 8 rows down, and the
// second pair is 16 bytes further along k.
void WarpProduct::load_a(Warp& warp, const Rows& registers, Type type) {
  const int per_register = 32 / type.bits;
  for (int i = 0; i < std::ssize(registers); ++i) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      for (int e = 0; e < per_register; ++e)
        a(lane / 4 + i % 2 * 8, (i / 2 * 4 + lane % 4) * per_register + e) =
            value_of(warp[registers[i]][lane] >> e * type.bits, type);
    }
  }
}

// Of each 8 columns a lane holds four sums: two neighbours in row lane / 4, and the two 8 rows below them.
void WarpProduct::accumulate(Warp& warp, const Rows& results, const Rows& addends, Type type, bool saturate,
                             int sign) const {
  std::vector<PerLane<uint64_t>> before;  // A result may be another sum's addend.
  before.reserve(addends.size());
  for (const Row addend : addends) before.push_back(warp[addend]);
  for (int first = 0; first < columns_; first += 8) {
    for (int row = 0; row < kRows; ++row) {
      std::array<double, 8> sums{};
      for (int k = 0; k < depth_; ++k) {
        const double factor = a_[row * depth_ + k];
        const double* others = &b_[k * columns_ + first];
        for (int j = 0; j < 8; ++j) sums[j] += factor * others[j];
      }
      for (int j = 0; j < 8; ++j) {
        const int lane = row % 8 * 4 + j / 2;
        const int position = (first / 2 + row / 8 * 2 + j % 2) * type.bits;
        const int shift = position % 32;
        const double addend = addends.empty() ? 0 : value_of(before[position / 32][lane] >> shift, type);
        uint64_t& result = warp[results[position / 32]][lane];
        result = (result & ~(type.mask() << shift)) |
                 (sum_bits(sign * sums[j] + addend, type, saturate) & type.mask()) << shift;
      }
    }
  }
}

bool is_product(Type sum, Type a, Type b) {
  if (a.count != 1 || b.count != 1 || a.bits != b.bits || a.is_float() != b.is_float()) return false;
  if (!a.is_float()) return a.bits == 8 && sum == kS32;
  if (a.bits == 8) return sum == kF32 || sum == kF16;
  return a == b && (a.bits == 16 || a == kTf32) && (sum == kF32 || (sum == kF16 && a == kF16));
}

bool has_whole_warp(const Warp& warp, Mask lanes) {
  if (lanes == kAllLanes) return true;
  warp.report(HazardKind::kIllegalUse, first_lane(lanes), 0, "{} needs all 32 lanes, and the warp has {}",
              warp.op->name, std::popcount(lanes));
  return false;
}

}  // namespace tw::sim
