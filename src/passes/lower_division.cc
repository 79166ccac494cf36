// Replaces division by a constant, which ptxas leaves slow. It runs last, since shifts hide the algebra.
//
//   x / 8    =>    x >> 3
//   x % 8    =>    x & 7
//   x / 6    =>    mul_high(x, 0xAAAAAAAB) >> 2
//   x % 6    =>    x - x / 6 * 6

#include <bit>

#include "ir/facts.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace tw::ir {
namespace {

int value_bits(Type type) { return type == Type::kI32 ? 31 : 63; }

// For 0 <= x < 2^n and 2^(s-1) < c < 2^s, x / c == x * m / 2^(n+s), where m = 2^(n+s) / c + 1 has n + 1 bits.
Expr divide_unsigned(const Expr& x, uint64_t c) {
  const int s = std::bit_width(c);
  const uint64_t m = (static_cast<unsigned __int128>(1) << (value_bits(x->type) + s)) / c + 1;
  return shift_right(mul_high(x, constant(x->type, static_cast<int64_t>(m))), s - 1);
}

// For x < 0, the floor of x / c is ~(~x / c).
Expr divide_signed(const Expr& x, uint64_t c) {
  const Expr sign = shift_right(x, value_bits(x->type));
  return divide_unsigned(x ^ sign, c) ^ sign;
}

class DivisionLowerer : public Rewriter {
  Expr visit(const Expr& e) override {
    if ((e->op != Op::kDiv && e->op != Op::kMod) || e.operand(1)->op != Op::kConstant)
      return rewrite_operands(e);
    const Expr x = rewrite(e.operand(0));
    const uint64_t c = e.operand(1)->value;
    if (std::has_single_bit(c))
      return e->op == Op::kDiv ? shift_right(x, std::countr_zero(c)) : bit_and(x, c - 1);
    const Expr quotient = range_of(e.operand(0)).lo >= 0 ? divide_unsigned(x, c) : divide_signed(x, c);
    return e->op == Op::kDiv ? quotient : x + quotient * (e.operand(1) * -1);
  }
};

}  // namespace

Kernel lower_division(Kernel kernel) { return DivisionLowerer().run(std::move(kernel)); }

}  // namespace tw::ir
