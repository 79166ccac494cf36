#pragma once

#include <optional>
#include <string>
#include <vector>

#include "plan/plan.h"

namespace tw {

// A batch of matrices as the host sees it, in terms of the Plan's symbols.
struct Matrix {
  std::string name;
  DType type = DType::kF32;
  Access access;
  Argument base;
  ir::Coord extents;
  ir::Coord strides;
  ir::Expr batch = 1;
  ir::Expr batch_stride = 0;

  Matrix transposed() const;
};

// A problem's sizes and tensors.
struct Matrices {
  ir::Expr m, n, k, batch, groups;
  Matrix a;
  std::vector<Matrix> b;
  Matrix out;
  std::vector<std::optional<Matrix>> inputs;  // Empty for a scalar.
};

// What kernels call an input of the epilogue. The suffix keeps it apart from their own names.
std::string input_name(const Problem& problem, int index);

// Adds the symbols and buffers of the plan's problem to it.
Matrices declare_matrices(Plan& plan);

// Adds to the plan's workspace a batch of matrices whose lines along `inner` are padded.
Matrix allocate(Plan& plan, std::string name, DType type, const ir::Coord& extents, Axis inner,
                const ir::Expr& batch);

}  // namespace tw
