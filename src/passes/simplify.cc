// Brings index arithmetic to a normal form: a sum ordered by loop depth, with its constant last, and with no
// division that ranges and alignments can decide. Then removes the values that nothing uses.
//
//   for k ... {                                          for k ... {
//     let unused = k * 3                           =>      load(base + lane * 4 + k * 64 + 128)
//     load(base + (k * 16 + 32 + lane % 32) * 4)         }
//   }

#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/rules.h"

namespace tw::ir {
namespace {

class Simplifier : public Rewriter {
  Expr visit(const Expr& e) override {
    if (e->op == Op::kAdd) {
      Sum sum{e->type};
      collect(e, sum);
      Expr result = normal_sum(std::move(sum));
      pass_hint(e.operand(0), result);
      return result;
    }
    return apply_rules(rewrite_operands(e));
  }

  // Flattening from the top spares building each partial sum.
  void collect(const Expr& e, Sum& sum) {
    if (e->op != Op::kAdd) return sum.add(rewrite(e));
    for (const Expr& operand : e->operands) collect(operand, sum);
  }

  static Expr apply_rules(const Expr& e) {
    if (e->op == Op::kCast && e->type == Type::kI64) return normal_wide(e.operand(0));
    if (e->operands.size() != 2 || !is_integer(e.operand(0)->type)) return e;
    const Expr& a = e.operand(0);
    const Expr& b = e.operand(1);
    switch (e->op) {
      case Op::kMul:
        return b->op == Op::kConstant ? Sum::of(e).expr() : normal_product(a, b);
      case Op::kDiv:
        return b->op == Op::kConstant ? normal_quotient(a, b->value) : e;
      case Op::kMod:
        return b->op == Op::kConstant ? normal_remainder(a, b->value) : e;
      case Op::kXor:
        return normal_xor(a, b);
      case Op::kLess:
        return normal_less(a, b);
      case Op::kEqual:
      case Op::kMin:
      case Op::kMax:
        return decide(e, difference(a, b).facts());
      default:
        return e;
    }
  }

  static Expr decide(const Expr& e, const Facts& gap) {
    if (e->op == Op::kEqual)
      return gap.lo > 0 || gap.hi < 0 || gap.lo == gap.hi ? boolean(gap == exactly(0)) : e;
    if (gap.lo < 0 && gap.hi > 0) return e;
    return e.operand((gap.hi <= 0) == (e->op == Op::kMin) ? 0 : 1);
  }
};

}  // namespace

Expr simplify(const Expr& e) { return Simplifier().rewrite(e); }

Kernel simplify(Kernel kernel) { return remove_unused(Simplifier().run(std::move(kernel))); }

}  // namespace tw::ir
