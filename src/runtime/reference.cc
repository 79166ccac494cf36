#include "runtime/reference.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

namespace tw {
namespace {

using Op = Epilogue::Op;

constexpr double kDirectMultiplies = 1 << 20;  // Up to here, a table would cost more than it saves.

int modulo(int64_t value, int64_t period) { return static_cast<int>((value % period + period) % period); }

bool is_prime(int number) {
  for (int factor = 2; factor * factor <= number; ++factor)
    if (number % factor == 0) return false;
  return true;
}

int period_after(int last, const Footprint& footprint) {
  for (int period = last + 1;; ++period) {
    const auto divides = [&](const Footprint::Axis& axis) {
      return axis.stride != 0 && axis.stride % period == 0;
    };
    if (is_prime(period) && std::ranges::none_of(footprint.axes, divides)) return period;
  }
}

std::vector<double> random_values(int count, DType type, Data data, double scale) {
  std::mt19937 random(count);
  std::normal_distribution<double> normal(0, scale);
  const int limit = data == Data::kExact ? 4 : 127;
  std::uniform_int_distribution<int> integer(-limit, limit);
  std::vector<double> values(count);
  for (double& value : values) {
    uint32_t element = 0;
    store_element(type, data == Data::kExact || is_integer(type) ? integer(random) : normal(random),
                  &element);
    value = load_element(type, &element);
  }
  return values;
}

std::vector<int32_t> uneven_ends(int64_t groups, int64_t m) {
  std::mt19937 random(groups);
  std::vector<double> shares(groups);
  double total = 0;
  for (double& share : shares) share = total += std::uniform_real_distribution(0.2, 1.2)(random);
  std::vector<int32_t> ends(groups);
  std::ranges::transform(shares, ends.begin(), [&](double share) { return std::lround(share / total * m); });
  return ends;
}

// A walk along a row of A and a column of B.
struct Cursor {
  Cursor(const Pattern& a, const Pattern& b, int a_phase, int b_phase)
      : a(a.values), b(b.values), a_step(a.step(2)), b_step(b.step(1)), i(a_phase), j(b_phase) {}

  // The product here. Then moves on.
  double next() {
    const double product = a[i] * b[j];
    i += a_step;
    j += b_step;
    if (i >= a.size()) i -= a.size();
    if (j >= b.size()) j -= b.size();
    return product;
  }

  double sum(int64_t count) {
    if (a_step == 0 && b_step == 0) return next() * count;
    double total = 0;
    while (count-- > 0) total += next();
    return total;
  }

  std::span<const double> a, b;
  size_t a_step, b_step, i, j;
};

// The sum that starts one step further on has one product more at its end, and one fewer at its start.
std::vector<double> table_of_sums(const Pattern& a, const Pattern& b, int64_t k) {
  const size_t width = b.values.size();
  std::vector<double> table(a.values.size() * width, NAN);
  for (size_t first = 0; first < table.size(); ++first) {
    if (!std::isnan(table[first])) continue;
    Cursor start(a, b, first / width, first % width), end = start;
    for (double sum = end.sum(k); std::isnan(table[start.i * width + start.j]);
         sum += end.next() - start.next())
      table[start.i * width + start.j] = sum;
  }
  return table;
}

double root_mean_square(const std::vector<double>& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0) / values.size());
}

// The typical error of a sum, relative to a typical sum: from rounding k times, from the tensor cores'
// truncation, and from tf32's short operands or FP8's short accumulator.
double relative_sum_error(const Problem& p) {
  const bool is_short = p.precision == Precision::kTf32 || is_fp8(p.a.type);
  return 0x1p-24 * (2 + std::sqrt(p.k)) + 0x1p-28 * p.k + (is_short ? 0x1p-10 : 0);
}

// 0 if small integers pass through it exactly. The hardware's tanh is good to only 11 bits.
double relative_error(const Epilogue::Node& node) {
  if (node.op == Op::kConstant) return std::fmod(node.constant, 0.125f) == 0 ? 0 : 0x1p-21;
  if (node.op == Op::kDivide) return 0x1p-21;
  return node.op > Op::kAbs ? 0x1p-9 : 0;
}

}  // namespace

int Pattern::phase(int64_t batch, int64_t row, int64_t col) const {
  const uint64_t offset = footprint.offset(batch, row, col) - footprint.lowest;
  return static_cast<int>((offset >> size_of(footprint.type) / 2) % values.size());
}

int Pattern::step(int axis) const {
  return modulo(footprint.axes[axis].stride / size_of(footprint.type), std::ssize(values));
}

Reference::Reference(const Problem& problem, Data data, std::vector<int32_t> group_ends)
    : problem_(problem),
      data_(data),
      patterns_(kFirstInput + problem.inputs.size()),
      group_ends_(group_ends.empty() ? uneven_ends(problem.groups, problem.m) : std::move(group_ends)) {
  int period = 500;
  for (const Footprint& footprint : footprints_of(problem)) {
    // B is scaled as weights are, so that sums are near 1. FP8 has too little range for that.
    const bool scaled = (footprint.slot == kSlotB || footprint.slot == kSlotB2) && !is_fp8(footprint.type);
    period = period_after(period, footprint);
    patterns_[footprint.slot] = {
        footprint, random_values(period, footprint.type, data, scaled ? 1 / std::sqrt(problem.k + 1) : 1)};
  }
  const Pattern& a = pattern(kSlotA);
  if (static_cast<double>(problem.batch) * problem.m * problem.n * problem.k > kDirectMultiplies)
    for (size_t b = 0; b < problem.b.size(); ++b)
      tables_.push_back(table_of_sums(a, pattern(kSlotB + b), problem.k));
  if (data == Data::kNormal && !is_integer(problem.a.type)) {
    const double typical =
        root_mean_square(a.values) * root_mean_square(pattern(kSlotB).values) * std::sqrt(problem.k);
    sum_error_ = 8 * typical * relative_sum_error(problem);
  }
  for (const Epilogue::Node& node : problem.epilogue.nodes)
    epilogue_error_ = std::max(epilogue_error_, relative_error(node));
}

float Reference::scalar(int input) const { return (data_ == Data::kExact ? 1 : 0.3f) * (2 + input % 3); }

double Reference::sum(int b, int a_phase, int b_phase) const {
  const Pattern& right = pattern(kSlotB + b);
  if (!tables_.empty()) return tables_[b][a_phase * right.values.size() + b_phase];
  return Cursor(pattern(kSlotA), right, a_phase, b_phase).sum(problem_.k);
}

double Reference::tolerance(double value, std::span<const double> sums,
                            std::span<const double> inputs) const {
  if (problem_.epilogue.is_identity()) {
    const bool rounded_twice = problem_.out.type != DType::kI32 && std::abs(value) > 0x1p24;
    return sum_error_ + (rounded_twice ? std::abs(value) * 0x1p-23 : 0);
  }
  if (data_ == Data::kExact && (!std::isfinite(value) || (epilogue_error_ == 0 && std::abs(value) < 0x1p20)))
    return 0;
  double terms = 1, spread = 0;
  for (const double input : inputs) terms += std::abs(input);
  for (size_t i = 0; i < sums.size(); ++i) {
    terms *= 1 + std::abs(sums[i]);
    for (const double error : {-sum_error_, sum_error_}) {
      std::array<double, 2> moved = {sums.front(), sums.back()};
      moved[i] += error;
      if (error != 0) spread += std::abs(evaluate(problem_.epilogue, moved, inputs) - value);
    }
  }
  return spread + std::max(epilogue_error_, 0x1p-21) * (terms + std::abs(value));
}

Expected Reference::at(int64_t batch, int64_t row, int64_t col) const {
  int64_t matrix = batch;
  if (problem_.groups) {
    matrix = std::ranges::find_if(group_ends_, [&](int32_t end) { return end > row; }) - group_ends_.begin();
    if (matrix == problem_.groups) return {.written = false};
  }
  std::array<double, 2> all_sums;
  std::array<double, kMaxEpilogueInputs> all_inputs;
  const std::span sums(all_sums.data(), problem_.b.size()), inputs(all_inputs.data(), problem_.inputs.size());
  const int a_phase = pattern(kSlotA).phase(batch, row, 0);
  for (int b = 0; b < std::ssize(sums); ++b)
    sums[b] = sum(b, a_phase, pattern(kSlotB + b).phase(matrix, 0, col));
  for (int i = 0; i < std::ssize(inputs); ++i) {
    const Pattern& input = pattern(kFirstInput + i);
    inputs[i] = problem_.inputs[i].is_scalar ? scalar(i) : input.values[input.phase(batch, row, col)];
  }
  const double value = problem_.epilogue.is_identity() ? sums[0] : evaluate(problem_.epilogue, sums, inputs);
  return {value, tolerance(value, sums, inputs)};
}

}  // namespace tw
