#include "plan/access.h"

#include <algorithm>
#include <cstdlib>

#include "support/math.h"

namespace tw {

View normalized(View view, Extents extents, int64_t batch) {
  if (batch == 1) view.batch_stride = 0;
  const std::array<int64_t*, 2> strides = {&view.row_stride, &view.col_stride};
  for (const Axis axis : {kRow, kCol}) {
    if (extents[axis] != 1) continue;
    const Axis across = ir::other(axis);
    *strides[axis] = *strides[across] == 1 ? round_up(std::max<int64_t>(extents[across], 1), 16) : 1;
  }
  return view;
}

Access access_of(const View& view, Extents extents) {
  const Extents strides = {view.row_stride, view.col_stride};
  const bool row_is_inner =
      strides[kCol] == 0 || (strides[kRow] != 0 && std::abs(strides[kRow]) < std::abs(strides[kCol]));
  const Axis inner = row_is_inner ? kRow : kCol;
  if (strides[inner] != 1) return {inner};

  const int size = size_of(view.type);
  const int64_t pitch = strides[ir::other(inner)];
  const int aligned = alignment_of(pitch | view.batch_stride, view.alignment / size);
  constexpr int64_t kTmaStrideLimit = int64_t{1} << 38;
  const bool tma = aligned * size == 16 && pitch >= extents[inner] && view.batch_stride >= 0 &&
                   std::max(pitch, view.batch_stride) < kTmaStrideLimit;
  return {inner, alignment_of(extents[inner], aligned), tma};
}

Access access_of_rows(const Problem& problem, const View& view, int64_t cols) {
  const Access access = access_of(view, {problem.m, cols});
  return problem.groups > 0 && access.inner == kRow ? Access{kRow} : access;
}

Access common_access(const Access& a, const Access& b) {
  if (a.inner != b.inner) return {a.inner};
  return {a.inner, std::min(a.vector, b.vector), a.tma && b.tma};
}

}  // namespace tw
