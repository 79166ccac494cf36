#pragma once

#include <span>

#include "ir/expr.h"

namespace tw::ir {

// Bounds saturate: INT64_MIN and INT64_MAX stand for "no bound".
//
// The facts of a sum or a product are not cut to its type, since a pass may regroup a sum into parts that
// wrap. Only a value that is divided, compared, widened or named is known to fit: see range_of.

constexpr bool is_integer(Type type) { return type == Type::kI32 || type == Type::kI64; }

constexpr int64_t floor_div(int64_t a, int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
constexpr int64_t floor_mod(int64_t a, int64_t b) { return a % b + (a % b < 0 ? b : 0); }
constexpr int64_t wrapping_add(int64_t a, int64_t b) { return static_cast<uint64_t>(a) + b; }
constexpr int64_t wrapping_mul(int64_t a, int64_t b) { return static_cast<uint64_t>(a) * b; }

Facts exactly(int64_t value);
Facts limits_of(Type type);
Facts intersect(const Facts& a, const Facts& b);
Facts unite(const Facts& a, const Facts& b);
Facts operator+(const Facts& a, const Facts& b);
Facts operator*(const Facts& a, const Facts& b);

// The facts of a value that does not overflow its type.
Facts range_of(const Expr& e);

// The facts of the variable of a loop with these bounds.
Facts loop_facts(const Expr& begin, const Expr& end, const Expr& step);

// What follows for an operation from its operands.
Facts infer_facts(Op op, Type type, std::span<const Expr> operands);

}  // namespace tw::ir
