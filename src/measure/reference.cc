#include "measure/reference.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <random>

#include "measure/dequantized.h"

namespace tw {
namespace {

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
    value = rounded(type, data == Data::kExact || is_integer(type) ? integer(random) : normal(random));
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

// A walk along a row of A and a column of B. The two bits of `parts` choose their imaginary parts.
struct Cursor {
  Cursor(const Pattern& a, const Pattern& b, int parts, int a_phase, int b_phase)
      : a(a.part(parts / 2)),
        b(b.part(parts % 2)),
        a_step(a.step(2)),
        b_step(b.step(1)),
        i(a_phase),
        j(b_phase) {}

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
std::vector<double> table_of_sums(const Pattern& a, const Pattern& b, int parts, int64_t k) {
  const size_t width = b.values.size();
  std::vector<double> table(a.values.size() * width, NAN);
  for (size_t first = 0; first < table.size(); ++first) {
    if (!std::isnan(table[first])) continue;
    Cursor start(a, b, parts, first / width, first % width), end = start;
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
  if (real_of(p.a().type) == DType::kF64)
    return 0x1p-53 * (512 + std::sqrt(p.k));  // A table's sums drift too.
  const bool is_short = p.precision == Precision::kTf32 || is_fp8(p.a().type) || p.formula->is_quantized();
  return 0x1p-24 * (2 + std::sqrt(p.k)) + 0x1p-28 * p.k + (is_short ? 0x1p-10 : 0);
}

}  // namespace

int Pattern::phase(int64_t batch, int64_t row, int64_t col) const {
  const uint64_t offset = footprint.offset(batch, row, col) - footprint.lowest;
  return static_cast<int>((offset >> std::countr_zero<unsigned>(size_of(footprint.type))) % values.size());
}

int Pattern::step(int axis) const {
  return modulo(footprint.axes[axis].stride / size_of(footprint.type), std::ssize(values));
}

Reference::Reference(const Problem& problem, Data data, std::vector<int32_t> group_ends)
    : problem_(problem),
      data_(data),
      group_ends_(group_ends.empty()
                      ? uneven_ends(problem.group_ends(), problem.groups_along_k ? problem.k : problem.m)
                      : std::move(group_ends)),
      lines_(std::make_shared<DequantizedLines>()) {
  const std::vector<int>& rights = problem.slots(Role::kRight);
  int period = 500;
  for (const Footprint& footprint : footprints_of(problem)) {
    // B is scaled as weights are, so that sums are near 1. FP8 has too little range for that.
    const bool scaled = std::ranges::count(rights, footprint.slot) > 0 && !is_fp8(footprint.type);
    period = period_after(period, footprint);
    const bool is_quantized = footprint.slot < kMaxTensors && problem.tensor(footprint.slot).scheme;
    const std::vector<double> reals = is_quantized
                                          ? random_parts(problem, footprint.slot, period, data)
                                          : random_values(period * reals_in(footprint.type), footprint.type,
                                                          data, scaled ? 1 / std::sqrt(problem.k + 1) : 1);
    patterns_[footprint.slot] = {
        footprint, {reals.begin(), reals.begin() + period}, {reals.begin() + period, reals.end()}};
  }
  if (problem.formula->is_quantized()) return;
  const Pattern& a = pattern(0);
  for (const int slot : rights) {
    if (!problem.groups_along_k &&
        static_cast<double>(problem.batch) * problem.m * problem.shape(slot).cols * problem.k >
            kDirectMultiplies) {
      for (int parts = 0; parts < (is_complex(problem.a().type) ? 4 : 1); ++parts)
        tables_[slot][parts] = table_of_sums(a, pattern(slot), parts, problem.k);
    }
    if (data == Data::kExact || is_integer(problem.a().type)) continue;
    const double typical =
        root_mean_square(a.values) * root_mean_square(pattern(slot).values) * std::sqrt(problem.k);
    sum_errors_[slot] = 8 * typical * reals_in(problem.a().type) * relative_sum_error(problem);
  }
}

std::complex<double> Reference::scalar(int slot) const {
  const DType type = problem_.epilogue_type();
  const double unit = data_ == Data::kExact ? 1 : 0.3;
  return {rounded(type, unit * (2 + slot % 3)), is_complex(type) ? rounded(type, unit * (slot % 2 - 2)) : 0};
}

// Of `count` products of the left operand and the right one in this slot.
BoundedParts Reference::sum(int slot, int a_phase, int b_phase, int64_t count) const {
  const Pattern& right = pattern(slot);
  const auto of = [&](int parts) {
    const std::vector<double>& table = tables_[slot][parts];
    return table.empty() ? Cursor(pattern(0), right, parts, a_phase, b_phase).sum(count)
                         : table[a_phase * right.values.size() + b_phase];
  };
  const double error = sum_errors_[slot];
  if (right.imaginary.empty()) return {Bounded{of(0), error}};
  const int a_sign = problem_.a().is_conjugate ? -1 : 1, b_sign = problem_.b().is_conjugate ? -1 : 1;
  return {{{of(0) - a_sign * b_sign * of(3), error}, {b_sign * of(1) + a_sign * of(2), error}}};
}

// Scales repeat by blocks and not by elements, so no table serves.
BoundedParts Reference::quantized_sum(int slot, int64_t batch, int64_t matrix, int64_t row,
                                      int64_t col) const {
  const auto left = lines_->find(*this, 0, batch, row), right = lines_->find(*this, slot, matrix, col);
  const std::vector<double>&a = *left, &b = *right;
  const double sum = std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
  if (problem_.k == 0 || (data_ == Data::kExact && !problem_.quantizes_left())) return {Bounded{sum}};
  // A kernel either rounds each scaled weight, or scales the sums.
  double gap = 0;
  for (int64_t k = 0; problem_.widens() && k < problem_.k; ++k)
    gap += a[k] * (rounded(problem_.a().type, b[k]) - b[k]);
  return {Bounded{sum + gap / 2, std::abs(gap) / 2 + 8 * root_mean_square(a) * root_mean_square(b) *
                                                         std::sqrt(problem_.k) *
                                                         relative_sum_error(problem_)}};
}

BoundedParts Reference::input(int slot, int64_t batch, int64_t row, int64_t col) const {
  const View& view = problem_.views[slot];
  if (view.is_scalar) return {{{scalar(slot).real()}, {scalar(slot).imag()}}};
  const Pattern& all = pattern(slot);
  const int phase = all.phase(batch, row, col);
  const double imaginary = all.imaginary.empty() ? 0 : all.imaginary[phase];
  return {{{all.values[phase]}, {view.is_conjugate ? -imaginary : imaginary}}};
}

// Before any fold. `matrix` is that of the right operands.
BoundedParts Reference::element(int slot, int64_t batch, int64_t matrix, int64_t row, int64_t col) const {
  const Section& section = problem_.formula->sections[problem_.tensor(slot).section];
  std::array<BoundedParts, kMaxProductsInSection> sums;
  const int64_t end =
      problem_.groups_along_k ? std::clamp<int64_t>(group_ends_[batch], 0, problem_.k) : problem_.k;
  const int64_t first =
      problem_.groups_along_k && batch > 0 ? std::clamp<int64_t>(group_ends_[batch - 1], 0, end) : 0;
  const int a_phase = pattern(0).phase(batch, row, first);
  std::ranges::transform(section.rights, sums.begin(), [&](int right) {
    if (problem_.formula->is_quantized()) return quantized_sum(right, batch, matrix, row, col);
    return sum(right, a_phase, pattern(right).phase(matrix, first, col), end - first);
  });
  const Epilogue& epilogue = section.epilogue;
  const Epilogue::Sink& sink =
      epilogue.sinks[std::ranges::find(section.outputs, slot) - section.outputs.begin()];
  if (epilogue.stores_sums(sink) && problem_.views[slot].type == DType::kI32)
    return sums[epilogue.nodes[sink.node].index];
  thread_local std::array<BoundedParts, kMaxInputs> inputs;
  std::ranges::transform(section.inputs, inputs.begin(),
                         [&](int each) { return input(each, batch, row, col); });
  return evaluate_bounded(epilogue, problem_.epilogue_type(), sink.node, sums, inputs);
}

Expected Reference::at(int slot, int64_t batch, int64_t row, int64_t col) const {
  int64_t matrix = batch;
  if (problem_.groups) {
    matrix = std::ranges::find_if(group_ends_, [&](int32_t end) { return end > row; }) - group_ends_.begin();
    if (matrix == problem_.groups) return {{}, false};
  }
  const Tensor& output = problem_.tensor(slot);
  if (!output.fold) return {element(slot, batch, matrix, row, col)};
  const bool along_rows = output.fold->axis == 0;
  std::vector<Bounded> line(along_rows ? problem_.m : problem_.width(output.section));
  for (int64_t i = 0; i < std::ssize(line); ++i)
    line[i] = element(slot, batch, matrix, along_rows ? i : row, along_rows ? col : i)[0];
  return {{fold_bounded(*output.fold, line)}};
}

}  // namespace tw
