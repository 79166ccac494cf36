#pragma once

#include "passes/sum.h"

namespace tw::ir {

// The identities that the simplifier knows. Each function takes operands in normal form and returns one.
// A part of a sum may wrap, so no rule divides, compares or widens a part unless its facts show that it fits.

Expr normal_sum(Sum sum);
Expr normal_product(const Expr& a, const Expr& b);
Expr normal_quotient(const Expr& x, int64_t c);
Expr normal_remainder(const Expr& x, int64_t c);
Expr normal_xor(const Expr& a, const Expr& b);
Expr normal_wide(const Expr& x);
Expr normal_less(const Expr& a, const Expr& b);

Sum difference(const Expr& a, const Expr& b);

}  // namespace tw::ir
