#include "problem/problem.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>

#include "support/error.h"

namespace tw {
namespace {

constexpr std::array<std::string_view, 3> kPrecisionNames = {"fma", "tf32", "split"};

using Wide = __uint128_t;  // Holds any extent times any stride.

struct Axis {
  int64_t extent;
  int64_t stride;

  Wide step() const { return stride < 0 ? -static_cast<Wide>(stride) : stride; }
  Wide reach() const { return extent > 1 ? (extent - 1) * step() : 0; }
};
using Axes = std::array<Axis, 3>;

Axes axes_of(const View& view, int64_t rows, int64_t cols, int64_t batch) {
  return {{{rows, view.row_stride}, {cols, view.col_stride}, {batch, view.batch_stride}}};
}

void check_extent(std::string_view name, int64_t extent) {
  if (extent < 0 || extent > kMaxExtent)
    throw UserError("{} is {}; it must be from 0 to {}", name, extent, kMaxExtent);
}

void check_view(std::string_view name, const View& view, int64_t rows, int64_t cols, int64_t batch) {
  const int size = size_of(view.type);
  if (view.alignment < size || view.alignment > 16 ||
      !std::has_single_bit(static_cast<unsigned>(view.alignment))) {
    throw UserError("{} has an alignment of {} B; {} needs a power of two from {} to 16", name,
                    view.alignment, name_of(view.type), size);
  }
  Wide span = 1;
  for (const Axis& axis : axes_of(view, rows, cols, batch)) span += axis.reach();
  if (span * size > std::numeric_limits<int64_t>::max()) {
    throw UserError(
        "{} ({} of {}x{}, with strides {}, {}, {}) spans 2^63 bytes or more; check its sizes and strides",
        name, batch, rows, cols, view.batch_stride, view.row_stride, view.col_stride);
  }
}

// Each axis must step over all that the finer ones reach.
void check_no_overlap(const Problem& p) {
  if (p.m == 0 || p.n == 0 || p.batch == 0) return;
  Axes axes = axes_of(p.out, p.m, p.n, p.batch);
  std::ranges::sort(axes, {}, &Axis::step);
  Wide reach = 0;
  for (const Axis& axis : axes) {
    if (axis.extent > 1 && axis.step() <= reach) {
      throw UserError(
          "the output ({} of {}x{}, with strides {}, {}, {}) may overlap itself; use a compact output",
          p.batch, p.m, p.n, p.out.batch_stride, p.out.row_stride, p.out.col_stride);
    }
    reach += axis.reach();
  }
}

void check_types(const Problem& p) {
  const DType a = p.a.type, out = p.out.type;
  if (a == DType::kI32) throw UserError("operands cannot be i32; use f32, f16, bf16, e4m3, e5m2 or i8");
  for (const View& b : p.b) {
    if (b.type != a && !(is_fp8(a) && is_fp8(b.type))) {
      throw UserError("A is {} but B is {}; convert one to the other's type", name_of(a), name_of(b.type));
    }
  }
  if (size_of(out) == 1 || (out == DType::kI32 && a != DType::kI8)) {
    throw UserError("{} operands cannot give an {} result; ask for {}f32, f16 or bf16", name_of(a),
                    name_of(out), a == DType::kI8 ? "i32, " : "");
  }
  if (p.precision != Precision::kFma && a != DType::kF32) {
    throw UserError("precision {} is for f32 operands, and these are {}; leave it out", name_of(p.precision),
                    name_of(a));
  }
}

void check_counts(const Problem& p) {
  if (std::ssize(p.b) != p.epilogue.accumulators()) {
    throw UserError("the epilogue '{}' goes with {}, but {} given", to_string(p.epilogue),
                    p.epilogue.accumulators() == 1 ? "one B (a second is named acc2)" : "two Bs",
                    p.b.size() == 1 ? "one was" : fmt::format("{} were", p.b.size()));
  }
  if (p.inputs.size() != p.epilogue.inputs.size()) {
    throw UserError("the epilogue '{}' names {} input(s), but {} were given", to_string(p.epilogue),
                    p.epilogue.inputs.size(), p.inputs.size());
  }
  if (p.groups != 0 && p.batch != 1)
    throw UserError("a grouped product has no batch, but the batch is {}", p.batch);
}

char layout_letter(const View& view) { return view.row_stride == 1 && view.col_stride != 1 ? 't' : 'n'; }

}  // namespace

std::string_view name_of(Precision precision) { return kPrecisionNames.at(static_cast<size_t>(precision)); }

Precision parse_precision(std::string_view name) {
  const auto* found = std::ranges::find(kPrecisionNames, name);
  if (found == kPrecisionNames.end()) throw UserError("unknown precision '{}'; use fma, tf32 or split", name);
  return static_cast<Precision>(found - kPrecisionNames.begin());
}

View View::compact(DType type, int64_t rows, int64_t cols, bool transposed) {
  const auto elements =
      static_cast<int64_t>(static_cast<uint64_t>(rows) * cols);  // Wraps only if validate refuses.
  return transposed ? View{type, 1, rows, elements} : View{type, cols, 1, elements};
}

DType default_out_type(DType operand) {
  if (operand == DType::kI8) return DType::kI32;
  return is_fp8(operand) ? DType::kBF16 : operand;
}

Problem compact_problem(int64_t m, int64_t n, int64_t k, DType type, DType out_type, std::string_view layout,
                        int64_t batch) {
  if (layout.size() != 2 || layout.find_first_not_of("nt") != std::string_view::npos) {
    throw UserError("unknown layout '{}'; use nn, nt, tn or tt", layout);
  }
  Problem problem{m, n, k, batch};
  problem.a = View::compact(type, m, k, layout[0] == 't');
  problem.b = {View::compact(type, k, n, layout[1] == 't')};
  problem.out = View::compact(out_type, m, n);
  return problem;
}

std::string layout_of(const Problem& problem) {
  return {layout_letter(problem.a), layout_letter(problem.b.at(0))};
}

void validate(const Problem& p) {
  check_extent("M", p.m);
  check_extent("N", p.n);
  check_extent("K", p.k);
  check_extent("the batch", p.batch);
  check_extent("the number of groups", p.groups);
  check_counts(p);
  check_types(p);
  check_view("A", p.a, p.m, p.k, p.batch);
  for (const View& b : p.b) check_view("B", b, p.k, p.n, std::max(p.batch, p.groups));
  check_view("the output", p.out, p.m, p.n, p.batch);
  for (size_t i = 0; i < p.inputs.size(); ++i) {
    if (!p.inputs[i].is_scalar) check_view(p.epilogue.inputs[i], p.inputs[i].view, p.m, p.n, p.batch);
  }
  check_no_overlap(p);
}

std::string to_string(const Problem& p) {
  std::string text = fmt::format("{}x{}x{} {}", p.m, p.n, p.k, name_of(p.a.type));
  if (p.b.at(0).type != p.a.type) text += fmt::format("*{}", name_of(p.b[0].type));
  text += fmt::format(" {}", layout_of(p));
  if (p.out.type != default_out_type(p.a.type)) text += fmt::format(" out={}", name_of(p.out.type));
  if (p.batch != 1) text += fmt::format(" batch={}", p.batch);
  if (p.groups != 0) text += fmt::format(" groups={}", p.groups);
  if (p.precision != Precision::kFma) text += fmt::format(" precision={}", name_of(p.precision));
  if (p.is_static) text += " static";
  if (p.batch_invariant) text += " batch_invariant";
  if (!p.epilogue.is_identity()) text += fmt::format(" epilogue='{}'", to_string(p.epilogue));
  return text;
}

}  // namespace tw
