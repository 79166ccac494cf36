#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "problem/dtype.h"
#include "problem/epilogue.h"

namespace tw {

// How f32 inputs are multiplied. Other types are always kFma, which for them means "exact products".
enum class Precision { kFma, kTf32, kSplit };

std::string_view name_of(Precision precision);
Precision parse_precision(std::string_view name);

// A batch of matrices, without its address. Strides count elements, and may be zero or negative.
struct View {
  DType type = DType::kF32;
  int64_t row_stride = 0;
  int64_t col_stride = 0;
  int64_t batch_stride = 0;
  int alignment = 16;  // Of the address, in bytes: a power of two from the element's size to 16.

  static View compact(DType type, int64_t rows, int64_t cols, bool transposed = false);
  View transposed() const { return {type, col_stride, row_stride, batch_stride, alignment}; }
  bool operator==(const View&) const = default;
};

// An input of the epilogue: an f32 passed by value, or an [m, n] view that broadcasts by zero strides.
struct Input {
  bool is_scalar = false;
  View view;

  bool is_full() const { return !is_scalar && view.row_stride != 0 && view.col_stride != 0; }
  bool operator==(const Input&) const = default;
};

// The most that m, n, k or the batch may be.
inline constexpr int64_t kMaxExtent = (int64_t{1} << 31) - (int64_t{1} << 16);

// out[m, n] = epilogue(a[m, k] b[0][k, n], a[m, k] b[1][k, n], inputs...), for each of `batch`.
struct Problem {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  int64_t batch = 1;
  View a;
  std::vector<View> b;  // One for each accumulator of the epilogue.
  View out;
  Precision precision = Precision::kFma;
  Epilogue epilogue;
  std::vector<Input> inputs;  // One for each of epilogue.inputs.

  // If not 0, the rows of `a` and `out` fall into this many groups, whose i32 ends are in device memory.
  // Group g uses the g-th matrix of `b`, and `batch` is 1. Rows after the last end are not written.
  int64_t groups = 0;

  bool is_static = false;        // Compile the sizes and strides in.
  bool batch_invariant = false;  // A row's bits may not depend on m.
};

// The result's type where the caller names none: i32 for i8, bf16 for FP8, else the operands' type.
DType default_out_type(DType operand);

// A product of compact operands. `layout` is "nn", "nt", "tn" or "tt".
Problem compact_problem(int64_t m, int64_t n, int64_t k, DType type, DType out_type, std::string_view layout,
                        int64_t batch = 1);

// Two letters, for A and B: `t` where the columns are contiguous and the rows are not, else `n`.
std::string layout_of(const Problem& problem);

// Throws a UserError unless some kernel can compute this. Operands are f32, f16, bf16, e4m3, e5m2 or i8, and
// agree in type (FP8 types may mix). The result is f32, f16 or bf16, or i32 for i8 operands.
void validate(const Problem& problem);

// Such as "4096x4096x4096 bf16 nt", with whatever else differs from the defaults.
std::string to_string(const Problem& problem);

// Where a call's addresses and scalars go in its list of arguments. Input i is at kFirstInput + i.
enum Slot : int { kSlotA, kSlotB, kSlotB2, kSlotOut, kSlotGroupEnds, kSlotWorkspace, kFirstInput };

}  // namespace tw
