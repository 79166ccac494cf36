#include "kernel/arithmetic.h"

#include <numbers>

#include "ir/instructions.h"
#include "support/error.h"

namespace tw {
namespace {

using ir::Builder;
using ir::Expr;
using ir::f32;
using Op = Epilogue::Op;

constexpr float kLog2E = std::numbers::log2e_v<float>;

Expr add(const Expr& a, const Expr& b) { return call(isa::kAdd, {a, b}); }
Expr subtract(const Expr& a, const Expr& b) { return call(isa::kSubtract, {a, b}); }
Expr times(const Expr& a, const Expr& b) { return call(isa::kMultiply, {a, b}); }
Expr less(const Expr& a, const Expr& b) { return call(isa::kLess, {a, b}); }
Expr same(const Expr& a, const Expr& b) { return call(isa::kEqual, {a, b}); }
Expr absolute(const Expr& x) { return call(isa::kAbs, {x}); }
Expr one_if(const Expr& condition) { return select(condition, f32(1), f32(0)); }

// A NaN on either side passes through.
Expr minimum(const Expr& a, const Expr& b) { return select(less(b, a) || !same(b, b), b, a); }
Expr maximum(const Expr& a, const Expr& b) { return select(less(a, b) || !same(b, b), b, a); }

// The coefficients run from the highest power down.
Expr polynomial(const Expr& x, std::initializer_list<float> coefficients) {
  Expr sum;
  for (const float c : coefficients) sum = sum.defined() ? call(isa::kFma, {sum, x, f32(c)}) : f32(c);
  return sum;
}

// 1 / (1 + 2^x)
Expr logistic(const Expr& x) { return call(isa::kReciprocal, {add(call(isa::kExp2, {x}), f32(1))}); }

// An odd function as its Taylor series near zero, where `far`, its magnitude elsewhere, would cancel.
Expr odd_function(Builder& b, const Expr& x, std::initializer_list<float> series, const Expr& far) {
  const Expr near = times(x, polynomial(b.let("square", times(x, x)), series));
  return select(less(absolute(x), f32(0.25F)), near, call(isa::kCopySign, {far, x}));
}

Expr hyperbolic_tangent(Builder& b, const Expr& x) {
  const Expr far = call(isa::kFma, {logistic(times(absolute(x), f32(2 * kLog2E))), f32(-2), f32(1)});
  return odd_function(b, x, {62.F / 2835, -17.F / 315, 2.F / 15, -1.F / 3, 1}, far);
}

// weight * erfc(|scale * x|), to within 1.5e-7: Abramowitz and Stegun's formula 7.1.26.
Expr scaled_erfc(Builder& b, const Expr& x, float scale, float weight) {
  const Expr t = b.let("t", call(isa::kReciprocal, {polynomial(absolute(x), {0.3275911F * scale, 1})}));
  const Expr series = polynomial(t, {1.061405429F * weight, -1.453152027F * weight, 1.421413741F * weight,
                                     -0.284496736F * weight, 0.254829592F * weight});
  return b.let("tail",
               times(times(series, t), call(isa::kExp2, {times(times(x, x), f32(-kLog2E * scale * scale))})));
}

Expr error_function(Builder& b, const Expr& x) {
  constexpr float kSlope = 2 * std::numbers::inv_sqrtpi_v<float>;
  return odd_function(b, x, {kSlope / 216, -kSlope / 42, kSlope / 10, -kSlope / 3, kSlope},
                      subtract(f32(1), scaled_erfc(b, x, 1, 1)));
}

Expr gelu(Builder& b, const Expr& x) {
  const Expr tail = scaled_erfc(b, x, std::numbers::sqrt2_v<float> / 2, 0.5F);
  return times(x, select(less(x, f32(0)), tail, subtract(f32(1), tail)));
}

// (1 + tanh(u)) / 2 is the sigmoid of 2u.
Expr gelu_tanh(const Expr& x) {
  constexpr float kScale = -2 * kLog2E * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  return times(x, logistic(times(x, polynomial(times(x, x), {kScale * 0.044715F, kScale}))));
}

Expr apply(Builder& b, Op op, const std::vector<Expr>& x) {
  // clang-format off
  switch (op) {
    case Op::kNegate:       return call(isa::kNegate, x);
    case Op::kAdd:          return call(isa::kAdd, x);
    case Op::kSubtract:     return call(isa::kSubtract, x);
    case Op::kMultiply:     return call(isa::kMultiply, x);
    case Op::kDivide:       return call(isa::kDivide, x);
    case Op::kLess:         return one_if(less(x[0], x[1]));
    case Op::kGreater:      return one_if(less(x[1], x[0]));
    case Op::kLessEqual:    return one_if(call(isa::kLessEqual, x));
    case Op::kGreaterEqual: return one_if(call(isa::kLessEqual, {x[1], x[0]}));
    case Op::kEqual:        return one_if(same(x[0], x[1]));
    case Op::kNotEqual:     return one_if(!same(x[0], x[1]));
    case Op::kWhere:        return select(same(x[0], f32(0)), x[2], x[1]);
    case Op::kMin:          return minimum(x[0], x[1]);
    case Op::kMax:          return maximum(x[0], x[1]);
    case Op::kClamp:        return minimum(b.let("raised", maximum(x[0], x[1])), x[2]);
    case Op::kRelu:         return select(less(x[0], f32(0)), f32(0), x[0]);
    case Op::kAbs:          return absolute(x[0]);
    case Op::kExp:          return call(isa::kExp2, {times(x[0], f32(kLog2E))});
    case Op::kLog:          return times(call(isa::kLog2, x), f32(std::numbers::ln2_v<float>));
    case Op::kSqrt:         return call(isa::kSqrt, x);
    case Op::kTanh:         return hyperbolic_tangent(b, x[0]);
    case Op::kErf:          return error_function(b, x[0]);
    case Op::kSigmoid:      return logistic(times(x[0], f32(-kLog2E)));
    case Op::kSilu:         return times(x[0], logistic(times(x[0], f32(-kLog2E))));
    case Op::kGelu:         return gelu(b, x[0]);
    case Op::kGeluTanh:     return gelu_tanh(x[0]);
    default:                TW_UNREACHABLE();
  }
  // clang-format on
}

}  // namespace

Expr compute(Builder& b, const Epilogue& epilogue, std::span<const Expr> sums, std::span<const Expr> inputs) {
  std::vector<Expr> values;
  for (const Epilogue::Node& node : epilogue.nodes) {
    std::vector<Expr> operands;
    for (const int operand : node.operands) operands.push_back(values[operand]);
    values.push_back(node.op == Op::kAccumulator ? sums[node.index]
                     : node.op == Op::kInput     ? inputs[node.index]
                     : node.op == Op::kConstant  ? f32(node.constant)
                                                 : b.let("x", apply(b, node.op, operands)));
  }
  return values.back();
}

}  // namespace tw
