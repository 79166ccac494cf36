#pragma once

#include <cstdint>
#include <unordered_map>

#include "ir/expr.h"

namespace tw::ir {

using Bindings = std::unordered_map<Expr, int64_t>;

// The value of an integer or Boolean expression, all of whose variables are bound.
int64_t evaluate(const Expr& expr, const Bindings& bindings);

}  // namespace tw::ir
