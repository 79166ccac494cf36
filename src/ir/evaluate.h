#pragma once

#include <cstdint>
#include <unordered_map>

#include "ir/expr.h"

namespace tw::ir {

using Bindings = std::unordered_map<Expr, int64_t>;

// The value of an integer or Boolean expression, all of whose variables are bound.
int64_t evaluate(const Expr& expr, const Bindings& bindings);

// One operation of two operands, whose type is `type`.
int64_t evaluate(Op op, Type type, int64_t a, int64_t b);

}  // namespace tw::ir
