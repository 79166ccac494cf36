#include "ir/evaluate.h"

#include <algorithm>

#include "ir/facts.h"
#include "support/error.h"

namespace tw::ir {

int64_t evaluate(Op op, Type type, int64_t a, int64_t b) {
  switch (op) {
    case Op::kAdd:
      return wrapping_add(a, b);
    case Op::kMul:
      return wrapping_mul(a, b);
    case Op::kDiv:
    case Op::kMod:
      TW_CHECK(b > 0);
      return op == Op::kDiv ? floor_div(a, b) : floor_mod(a, b);
    case Op::kMin:
      return std::min(a, b);
    case Op::kMax:
      return std::max(a, b);
    case Op::kXor:
      return a ^ b;
    case Op::kLess:
      return a < b;
    case Op::kEqual:
      return a == b;
    case Op::kAnd:
    case Op::kBitAnd:
      return a & b;
    case Op::kOr:
      return a | b;
    case Op::kShiftRight:
      return a >> b;
    case Op::kMulHigh:
      if (type == Type::kI32) return (uint64_t{static_cast<uint32_t>(a)} * static_cast<uint32_t>(b)) >> 32;
      return (static_cast<unsigned __int128>(static_cast<uint64_t>(a)) * static_cast<uint64_t>(b)) >> 64;
    default:
      TW_UNREACHABLE();
  }
}

int64_t evaluate(const Expr& expr, const Bindings& bindings) {
  const auto operand = [&](int index) { return evaluate(expr.operand(index), bindings); };
  switch (expr->op) {
    case Op::kConstant:
      return expr->value;
    case Op::kVariable: {
      const auto bound = bindings.find(expr);
      TW_CHECK(bound != bindings.end());
      return bound->second;
    }
    case Op::kNot:
      return operand(0) == 0;
    case Op::kSelect:
      return operand(operand(0) != 0 ? 1 : 2);
    case Op::kCast:
      return operand(0);
    case Op::kCall:
    case Op::kRead:
      TW_UNREACHABLE();
    default:
      return evaluate(expr->op, expr.operand(0)->type, operand(0), operand(1));
  }
}

}  // namespace tw::ir
