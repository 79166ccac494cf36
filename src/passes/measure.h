#pragma once

#include "ir/expr.h"

namespace tw::ir {

inline int registers_of(const Expr& e) { return e->type == Type::kI64 ? 2 : 1; }

// The operators in `e` as it is written, counted no further than `limit`. A register's index is free.
inline int operations_in(const Expr& e, int limit = 32) {
  if (e->op == Op::kConstant || e->op == Op::kVariable || e->op == Op::kRead) return 0;
  int count = 1;
  for (const Expr& operand : e->operands) {
    if (count < limit) count += operations_in(operand, limit - count);
  }
  return count;
}

}  // namespace tw::ir
