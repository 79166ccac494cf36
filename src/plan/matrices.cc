#include "plan/matrices.h"

#include <algorithm>
#include <cstdlib>

#include "support/math.h"

namespace tw {
namespace {

using ir::Expr;

// Offsets within a tile fit 32 bits where strides are at most this.
constexpr int64_t kShortStride = 1 << 20;
constexpr int64_t kLongStride = int64_t{1} << 60;
constexpr int kLineAlignment = 128;  // Lines that straddle 128 bytes load 4% slower.
constexpr int kWorkspaceAlignment = 256;

Expr symbol(Plan& plan, const std::string& name, int64_t value, const ir::Facts& facts) {
  if (plan.problem.is_static) return ir::constant(ir::Type::kI64, value);
  plan.symbols.push_back({ir::variable(name, ir::Type::kI64, facts), value});
  return plan.symbols.back().variable;
}

Expr stride(Plan& plan, const std::string& name, int64_t value, DType type,
            int64_t short_limit = kShortStride) {
  if (value == 0 || value == 1) return value;
  const int64_t limit = std::abs(value) <= short_limit ? short_limit : kLongStride;
  return symbol(plan, name, value,
                {value > 0 ? 0 : -limit, value > 0 ? limit : 0, alignment_of(value, 16 / size_of(type))});
}

enum Size { kM, kN, kK };

struct Declared {
  std::string name;
  int slot;
  View view;
  std::array<Size, 2> sizes;
  Access access;
};

std::vector<Declared> tensors_of(const Problem& p) {
  const std::array<int64_t, 3> sizes = {p.m, p.n, p.k};
  std::vector<Declared> tensors;
  const auto add = [&](std::string name, int slot, const View& given, Size rows, Size cols, int64_t batch) {
    View view = normalized(given, {sizes[rows], sizes[cols]}, batch);
    if (slot >= kFirstInput && given.row_stride == 0) view.row_stride = 0;  // It broadcasts at any size.
    if (slot >= kFirstInput && given.col_stride == 0) view.col_stride = 0;
    const Access access = rows == kM ? access_of_rows(p, view, sizes[cols]) : access_of(view, {p.k, p.n});
    tensors.push_back({std::move(name), slot, view, {rows, cols}, access});
  };
  add("a", kSlotA, p.a, kM, kK, p.batch);
  for (int i = 0; i < std::ssize(p.b); ++i)
    add(i == 0 ? "b" : "b2", kSlotB + i, p.b[i], kK, kN, std::max(p.batch, p.groups));
  add("out", kSlotOut, p.out, kM, kN, p.batch);
  for (int i = 0; i < std::ssize(p.inputs); ++i) {
    if (!p.inputs[i].is_scalar) add(input_name(p, i), kFirstInput + i, p.inputs[i].view, kM, kN, p.batch);
  }
  return tensors;
}

}  // namespace

Matrix Matrix::transposed() const {
  return {name,
          type,
          access.transposed(),
          base,
          {extents[kCol], extents[kRow]},
          {strides[kCol], strides[kRow]},
          batch,
          batch_stride};
}

std::string input_name(const Problem& problem, int index) { return problem.epilogue.inputs[index] + "_in"; }

Matrices declare_matrices(Plan& plan) {
  const Problem& p = plan.problem;
  const std::vector<Declared> tensors = tensors_of(p);
  std::array<int, 3> multiple = {1, 1, 1};  // A size is a multiple of every vector that runs along it.
  for (const Declared& tensor : tensors) {
    int& known = multiple[tensor.sizes[tensor.access.inner]];
    known = std::max(known, tensor.access.vector);
  }
  const auto size = [&](const char* name, int64_t value, int alignment = 1) {
    return value == 0 ? Expr(0) : symbol(plan, name, value, {alignment, kMaxExtent, alignment});
  };
  Matrices all = {size("m", p.m, multiple[kM]), size("n", p.n, multiple[kN]), size("k", p.k, multiple[kK]),
                  p.batch == 1 ? 1 : size("batch", p.batch), size("groups", p.groups)};

  const std::array<Expr, 3> sizes = {all.m, all.n, all.k};
  all.inputs.resize(p.inputs.size());
  for (const auto& [name, slot, view, axes, access] : tensors) {
    plan.buffers.push_back({slot, name, view.type, false, view.alignment});
    Matrix matrix = {name,
                     view.type,
                     access,
                     {slot},
                     {sizes[axes[kRow]], sizes[axes[kCol]]},
                     {stride(plan, name + "_row_stride", view.row_stride, view.type),
                      stride(plan, name + "_col_stride", view.col_stride, view.type)},
                     view.batch_stride == 0 ? 1
                     : p.groups > 0         ? all.groups
                                            : all.batch,
                     stride(plan, name + "_batch_stride", view.batch_stride, view.type, 0)};
    if (slot == kSlotA) {
      all.a = std::move(matrix);
    } else if (slot == kSlotOut) {
      all.out = std::move(matrix);
    } else if (slot >= kFirstInput) {
      all.inputs[slot - kFirstInput] = std::move(matrix);
    } else {
      all.b.push_back(std::move(matrix));
    }
  }
  for (int i = 0; i < std::ssize(p.inputs); ++i) {
    if (p.inputs[i].is_scalar) plan.buffers.push_back({kFirstInput + i, input_name(p, i), DType::kF32, true});
  }
  if (p.groups > 0) plan.buffers.push_back({kSlotGroupEnds, "group_ends", DType::kI32, false, 4});
  return all;
}

Matrix allocate(Plan& plan, std::string name, DType type, const ir::Coord& extents, Axis inner,
                const Expr& batch) {
  if (plan.workspace_bytes.is(0))
    plan.buffers.push_back({kSlotWorkspace, "workspace", DType::kI8, false, kWorkspaceAlignment});
  const int size = size_of(type);
  const Expr pitch = ir::ceil_div(extents[inner], kLineAlignment / size) * (kLineAlignment / size);
  const Expr elements = pitch * extents[ir::other(inner)];
  Matrix matrix = {
      std::move(name), type,  padded_access(type, inner), {kSlotWorkspace, plan.workspace_bytes}, extents,
      {pitch, pitch},  batch, batch.is(1) ? 0 : elements};
  matrix.strides[inner] = 1;
  plan.workspace_bytes =
      plan.workspace_bytes + ir::ceil_div(elements * batch * size, kWorkspaceAlignment) * kWorkspaceAlignment;
  return matrix;
}

}  // namespace tw
