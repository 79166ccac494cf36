#include <gtest/gtest.h>

#include <random>

#include "ir/evaluate.h"
#include "ir/facts.h"
#include "passes/passes.h"
#include "toy_kernel.h"

namespace tw::ir {
namespace {

// Index arithmetic of the kinds that kernels have, over variables both small and near the limits of an i32.
class RandomIndices {
 public:
  Expr integer(int depth) {
    if (depth == 0 || pick(8) == 0)
      return pick(5) == 0 ? Expr(pick(80) - 16) : variables_[pick(variables_.size())];
    const Expr a = integer(depth - 1);
    // clang-format off
    switch (pick(16)) {
      case 0: case 1: case 2: return a + integer(depth - 1);
      case 3:                 return a - integer(depth - 1);
      case 4: case 5:         return a * factor();
      case 6:                 return a * integer(depth - 1);
      case 7: case 8:         return a / factor();
      case 9: case 10:        return a % factor();
      case 11:                return a ^ integer(depth - 1);
      case 12:                return pick(2) == 0 ? min(a, integer(depth - 1)) : max(a, integer(depth - 1));
      case 13:                return select(condition(depth - 1), a, integer(depth - 1));
      case 14:                return two_digits_of(a);
      default:                return wide(a);
    }
    // clang-format on
  }

  // Half of the values are at the ends of their ranges.
  Bindings bindings() {
    Bindings values;
    for (const Expr& v : variables_) {
      const auto [lo, hi, alignment] = v->facts;
      const int64_t count = (hi - lo) / alignment + 1;
      const int64_t choice = pick(4);
      values[v] = choice == 0 ? lo : choice == 1 ? hi : lo + pick(count) * alignment;
    }
    return values;
  }

 private:
  int64_t pick(uint64_t count) { return static_cast<int64_t>(random_() % count); }
  int factor() { return std::array{2, 2, 3, 4, 4, 6, 7, 8, 8, 16, 32, 48, 64, 1000, 1024}[pick(15)]; }

  Expr condition(int depth) {
    const Expr a = integer(depth);
    const Expr b = integer(depth);
    return pick(4) == 0 ? equal(a, b) : a < b;
  }

  Expr two_digits_of(const Expr& x) {
    const int radix = factor();
    const Expr high = pick(2) == 0 ? x / radix : x / radix % factor();
    return x % radix + high * (pick(4) == 0 ? factor() : radix);
  }

  std::mt19937_64 random_{1};
  std::vector<Expr> variables_ = {
      variable("lane", Type::kI32, {0, 31}),
      variable("warp", Type::kI32, {0, 7}),
      variable("signed", Type::kI32, {-40, 40}),
      variable("shared", Type::kI32, {0, 1 << 28, 1024}),
      variable("extent", Type::kI32, {8, INT32_MAX, 8}),
      variable("any", Type::kI32),
      variable("stride", Type::kI64, {-(int64_t{1} << 40), int64_t{1} << 40, 4}),
      variable("step", Type::kI32, {0, 1 << 26}, 1, 1),
      variable("i", Type::kI32, {0, 3}, 2, 2),
  };
};

// Computes as the device does, and notes whether anything wrapped, or had a value outside its facts.
struct Machine {
  const Bindings& bindings;
  bool wrapped = false;
  bool broke_facts = false;

  int64_t run(const Expr& e) {
    const __int128 exact = unbounded(e);
    const int64_t value = e->type == Type::kI32 ? static_cast<int32_t>(exact) : static_cast<int64_t>(exact);
    wrapped |= value != exact;
    broke_facts |= value < e->facts.lo || value > e->facts.hi || value % e->facts.alignment != 0;
    return value;
  }

  __int128 unbounded(const Expr& e) {
    if (e->operands.empty()) return evaluate(e, bindings);
    const int64_t a = run(e.operand(0));
    if (e->op == Op::kCast) return a;
    if (e->op == Op::kNot) return a == 0;
    const int64_t b = run(e.operand(1));
    if (e->op == Op::kAdd) return __int128{a} + b;
    if (e->op == Op::kMul) return __int128{a} * b;
    if (e->op != Op::kSelect) return evaluate(e->op, e.operand(0)->type, a, b);
    const int64_t c = run(e.operand(2));
    return a != 0 ? b : c;
  }
};

Expr lowered(const Expr& e) {
  test::ToyKernel b;
  b.put(e);
  return std::get<Execute>(lower_division(b.done()).body[0]).operands[0];
}

TEST(RandomIndices, KeepTheirValuesAndFactsThroughThePasses) {
  constexpr int kExpressions = 6000;
  constexpr int kValues = 8;
  RandomIndices random;
  int compared = 0;
  int changed = 0;
  for (int i = 0; i < kExpressions; ++i) {
    const Expr original = random.integer(2 + i % 4);
    const Expr simple = simplify(original);
    changed += simple != original;
    const Expr forms[] = {simple, simplify(simple), lowered(simple), lowered(original)};
    for (int j = 0; j < kValues; ++j) {
      const Bindings bindings = random.bindings();
      Machine machine{bindings};
      machine.run(original);
      if (machine.wrapped) continue;  // No builder may write such an expression.
      ++compared;
      ASSERT_FALSE(machine.broke_facts) << to_string(original);
      for (const Expr& form : forms) {
        ASSERT_EQ(machine.run(form), evaluate(original, bindings)) << to_string(original) << "\nbecame\n"
                                                                   << to_string(form);
      }
    }
  }
  EXPECT_GT(compared, kExpressions * kValues / 2);
  EXPECT_GT(changed, kExpressions / 3);
}

TEST(LowerDivision, IsExactAtTheEdgesOfEachType) {
  for (const Type type : {Type::kI32, Type::kI64}) {
    const int64_t most = limits_of(type).hi;
    for (const int64_t least : {int64_t{0}, -most}) {
      const Expr x = variable("x", type, {least, most});
      for (const int64_t c : {3, 7, 8, 132, 641, 65535, (1 << 30) + 1, INT32_MAX}) {
        const int64_t top = most / c * c;
        for (const int64_t value : {least, least / c * c, least + c, c - 1, c, top - 1, top, most}) {
          const Bindings bindings = {{x, value}};
          EXPECT_EQ(Machine{bindings}.run(lowered(x / c)), floor_div(value, c)) << value << " / " << c;
          EXPECT_EQ(Machine{bindings}.run(lowered(x % c)), floor_mod(value, c)) << value << " % " << c;
        }
      }
    }
  }
}

}  // namespace
}  // namespace tw::ir
