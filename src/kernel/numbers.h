#pragma once

#include <array>

#include "ir/builder.h"
#include "problem/dtype.h"

// Conversions between element types.
namespace tw {

// The registers that hold elements of this type, and those that hold their sums.
ir::Type register_type(DType type);
inline DType sum_type(DType type) { return is_integer(type) ? DType::kI32 : DType::kF32; }

ir::Expr zero(ir::Type type);
ir::Expr add_sums(const ir::Expr& a, const ir::Expr& b);
ir::Expr to_f32(const ir::Expr& sum);

// The element at `position` in a register, as a sum_type.
ir::Expr unpack(DType type, const ir::Expr& word, const ir::Expr& position);

// A register of results, each rounded once to nearest even. A 32-bit type takes only the first.
ir::Expr pack(DType type, const ir::Expr& first, const ir::Expr& second, int sm);

// Two tf32 values, high and low, whose sum is x to within 2^-22.
std::array<ir::Expr, 2> split_to_tf32(ir::Builder& b, const ir::Expr& x);

}  // namespace tw
