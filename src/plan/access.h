#pragma once

#include <array>
#include <cstdint>

#include "ir/layout.h"
#include "problem/problem.h"

namespace tw {

using ir::Axis;
using ir::kCol;
using ir::kRow;
using Extents = std::array<int64_t, 2>;

// How a matrix in global memory may be read or written.
struct Access {
  Axis inner = kCol;  // The axis of the smaller stride.
  int vector = 1;     // Neighbours along `inner` that one aligned access may cover.
  bool tma = false;   // A tensor map can describe it.

  Access transposed() const { return {ir::other(inner), vector, tma}; }
  bool operator==(const Access&) const = default;
};

// Gives the strides that no element depends on, those of axes of extent 1, their most convenient values.
View normalized(View view, Extents extents, int64_t batch);

// `view` is normalized.
Access access_of(const View& view, Extents extents);

// Of a matrix with the problem's m rows. A group may start at any row, so nothing wide runs along them.
Access access_of_rows(const Problem& problem, const View& view, int64_t cols);

// What serves for both matrices.
Access common_access(const Access& a, const Access& b);

// Of a matrix in workspace, whose lines are padded.
constexpr Access padded_access(DType type, Axis inner) { return {inner, 16 / size_of(type), true}; }

}  // namespace tw
