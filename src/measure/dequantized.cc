#include "measure/dequantized.h"

#include <algorithm>
#include <cmath>
#include <random>

namespace tw {
namespace {

// As the kernel that quantizes activations does it, in f32.
void quantize(std::span<double> block) {
  float largest = kLeastBlockMaximum;
  for (const double x : block) largest = std::max(largest, std::abs(static_cast<float>(x)));
  for (double& x : block)
    x = rounded(DType::kE4M3, static_cast<float>(x) * (kLargestE4M3 / largest)) * (largest / kLargestE4M3);
}

std::vector<double> dequantized_line(const Reference& reference, int slot, int64_t matrix, int64_t line) {
  const Problem& p = reference.problem();
  const Tensor& tensor = p.tensor(slot);
  const auto element = [&](int of, int64_t across, int64_t k) {
    const Pattern& pattern = reference.pattern(of);
    return pattern
        .values[tensor.is_left ? pattern.phase(matrix, across, k) : pattern.phase(matrix, k, across)];
  };
  const auto block = [](int64_t position, int size) { return size == 0 ? 0 : position / size; };
  std::vector<double> values(p.k);
  for (int64_t k = 0; k < p.k; ++k) {
    double& value = values[k] = element(slot, line, tensor.packing() > 1 ? nibble_of(k).word : k);
    if (tensor.scales == 0) continue;
    const Scheme& scheme = *tensor.scheme;
    const auto of_block = [&](int of) {
      return element(of, block(line, scheme.lines), block(k, scheme.depth));
    };
    value = value_of_code(scheme.format, value, k);
    if (scheme.format == Format::kInt4) value -= scheme.has_zeros ? of_block(tensor.zeros) : kUsualZero;
    value *= of_block(tensor.scales);
  }
  for (int64_t k = 0; tensor.is_left && p.quantizes_left() && k < p.k; k += kFoundDepth)
    quantize(std::span(values).subspan(k, std::min<int64_t>(kFoundDepth, p.k - k)));
  return values;
}

}  // namespace

std::vector<double> random_parts(const Problem& p, int slot, int count, Data data) {
  const Tensor& tensor = p.tensor(slot);
  const DType type = p.views[slot].type;
  std::mt19937 random(count);
  const auto between = [&](int least, int most) {
    return std::uniform_int_distribution(least, most)(random);
  };
  const double usual_scale = tensor.is_left || type == DType::kE4M3 ? 1 : 0.25 / std::sqrt(p.k + 1);
  const auto draw = [&]() -> double {
    if (type == DType::kI32) return between(INT32_MIN, INT32_MAX);
    if (type == DType::kI8) return tensor.role == Role::kScale ? between(0, 15) : between(-128, 127);
    if (tensor.role != Role::kScale)
      return data == Data::kExact ? between(-4, 4) : std::normal_distribution()(random);
    const double size = data == Data::kExact ? 1 << between(0, 1) : usual_scale * between(64, 192) / 128;
    return between(0, 1) == 0 ? size : -size;
  };
  std::vector<double> values(count);
  for (double& value : values) value = rounded(type, draw());
  return values;
}

DequantizedLines::Line DequantizedLines::find(const Reference& reference, int slot, int64_t matrix,
                                              int64_t line) {
  constexpr int64_t kMostValues = 1 << 22;
  std::unique_lock lock(mutex_);
  if (const auto found = kept_.find({slot, matrix, line}); found != kept_.end()) return found->second;
  lock.unlock();
  Line made = std::make_shared<const std::vector<double>>(dequantized_line(reference, slot, matrix, line));
  lock.lock();
  if (std::ssize(kept_) * (reference.problem().k + 16) < kMostValues)
    kept_.emplace(std::array<int64_t, 3>{slot, matrix, line}, made);
  return made;
}

}  // namespace tw
