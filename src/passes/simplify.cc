// Brings index arithmetic to a normal form: a sum ordered by loop depth, with its constant last, and with no
// division that ranges and alignments can decide. Then removes the values that nothing uses.
//
//   for k ... {                                          for k ... {
//     let unused = k * 3                           =>      load(base + lane * 4 + k * 64 + 128)
//     load(base + (k * 16 + 32 + lane % 32) * 4)         }
//   }

#include <algorithm>
#include <unordered_set>

#include "passes/measure.h"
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

// Walks backwards, so that each value is met after all its uses.
class Sweeper {
 public:
  void sweep(Block& block) {
    Block kept;
    for (auto it = block.rbegin(); it != block.rend(); ++it) {
      const Let* let = std::get_if<Let>(&*it);
      const Declare* declare = std::get_if<Declare>(&*it);
      if (let != nullptr && !used_.contains(let->variable)) continue;
      if (declare != nullptr && !arrays_.contains(declare->registers.array->serial)) continue;
      for_each_block(*it, [&](Block& inner) { sweep(inner); });
      for_each_expr(*it, [&](const Expr& e) { use(e); });
      kept.push_back(std::move(*it));
    }
    std::ranges::reverse(kept);
    block = std::move(kept);
  }

 private:
  void use(const Expr& e) {
    if (e->op == Op::kConstant || (e->op != Op::kRead && !works_on_registers(e) && !used_.insert(e).second))
      return;
    if (e->array) arrays_.insert(e->array->serial);
    for (const Expr& operand : e->operands) use(operand);
  }

  std::unordered_set<Expr> used_;
  std::unordered_set<int> arrays_;
};

}  // namespace

Expr simplify(const Expr& e) { return Simplifier().rewrite(e); }

Kernel simplify(Kernel kernel) {
  kernel = Simplifier().run(std::move(kernel));
  Sweeper().sweep(kernel.body);
  return kernel;
}

}  // namespace tw::ir
