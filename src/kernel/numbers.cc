#include "kernel/numbers.h"

#include <bit>
#include <cmath>
#include <limits>

#include "ir/instructions.h"

namespace tw {
namespace {

using ir::bits;
using ir::Expr;
using ir::f32;
using ir::Type;

bool is_i32(const Expr& x) { return x->type == Type::kI32; }
const isa::RealRows& rows_of(const Expr& x) { return isa::rows_for(x->type); }
Expr to_f32(const Expr& x) { return widened(x, Type::kF32); }

Expr left(const Expr& word, const Expr& by) { return by.is(0) ? word : call(isa::kShiftLeft, {word, by}); }
Expr right(const Expr& word, const Expr& by) { return by.is(0) ? word : call(isa::kShiftRight, {word, by}); }
Expr mask(const Expr& word, uint32_t kept) { return call(isa::kAnd, {word, bits(kept)}); }
Expr plus(const Expr& a, const Expr& b) { return call(isa::kAddBits, {a, b}); }
Expr is_below(const Expr& x, float bound) { return call(isa::kLess, {call(isa::kAbs, {x}), f32(bound)}); }

// An e4m3 moved into an f16's fields reads 256 times too small. Its one NaN reads as 480.
Expr e4m3_to_f32(const Expr& byte) {
  const Expr half = plus(left(mask(byte, 0x80), 8), left(mask(byte, 0x7f), 7));
  const Expr value = call(isa::kMultiply, {call(isa::kLowHalfToFloat, {half}), f32(256)});
  return select(is_below(value, 480), value, f32(std::numeric_limits<float>::quiet_NaN()));
}

// Its least value is a subnormal f32. Its greatest is a NaN, which an infinity times 0 gives.
Expr e8m0_to_f32(const Expr& word, const Expr& position) {
  const Expr moved = select(equal(position, 3), right(word, 1), left(word, max(23 - position * 8, 0)));
  const Expr power = cast(Type::kF32, call(isa::kMaxBits, {mask(moved, 0xffU << 23), bits(1 << 22)}));
  return call(isa::kFma, {power, f32(0), power});
}

// The high half of the result is x as a bf16.
Expr round_to_bf16_in_place(const Expr& x) {
  const Expr word = cast(Type::kBits, x);
  const Expr rounded = plus(plus(word, bits(0x7fff)), mask(right(word, 16), 1));
  return select(call(isa::kEqual, {x, x}), rounded, bits(0x7fff0000));
}

// For GPUs with no instruction for it. Adding a number whose last place is the smallest subnormal rounds
// those.
Expr round_to_fp8(const Expr& x, int fraction, float largest) {
  const int bias = (1 << (6 - fraction)) - 1, dropped = 23 - fraction;
  const Expr magnitude = select(is_below(x, largest), call(isa::kAbs, {x}), f32(largest));
  const Expr word = cast(Type::kBits, magnitude);
  const uint32_t half_and_rebias = (1U << (dropped - 1)) - 1 - (uint32_t(127 - bias) << 23);
  const Expr normal = right(plus(plus(word, bits(half_and_rebias)), mask(right(word, dropped), 1)), dropped);
  const Expr shifted = call(isa::kAdd, {magnitude, f32(std::ldexp(1.F, 1 - bias + dropped))});
  const Expr code =
      select(is_below(x, std::ldexp(1.F, 1 - bias)), mask(cast(Type::kBits, shifted), 0x7f), normal);
  return select(call(isa::kEqual, {x, x}), plus(code, mask(right(cast(Type::kBits, x), 24), 0x80)),
                bits(0x7f));
}

Expr round_to_byte(DType type, const Expr& x) {
  if (type == DType::kI8) return call(isa::kFloatToByte, {x});
  return type == DType::kE4M3 ? round_to_fp8(x, 3, 448) : round_to_fp8(x, 2, 57344);
}

// To nearest, ties away from zero. The value is finite and stays so.
Expr round_to_tf32(const Expr& x) {
  return cast(Type::kF32, mask(plus(cast(Type::kBits, x), bits(0x1000)), 0xffffe000));
}

}  // namespace

Expr zero(Type type) { return ir::constant(type, 0); }

Expr number(Type type, double value) {
  if (type == Type::kI32) return static_cast<int32_t>(value);
  return type == Type::kF64 ? ir::f64(value) : f32(static_cast<float>(value));
}

Expr add(const Expr& a, const Expr& b) { return is_i32(a) ? a + b : call(rows_of(a).add, {a, b}); }
Expr subtract(const Expr& a, const Expr& b) { return is_i32(a) ? a - b : call(rows_of(a).subtract, {a, b}); }
Expr times(const Expr& a, const Expr& b) { return is_i32(a) ? a * b : call(rows_of(a).multiply, {a, b}); }
Expr fma(const Expr& a, const Expr& b, const Expr& c) {
  return is_i32(c) ? a * b + c : call(rows_of(c).fma, {a, b, c});
}
Expr negate(const Expr& x) { return is_i32(x) ? x * -1 : call(rows_of(x).negate, {x}); }
Expr same(const Expr& a, const Expr& b) { return is_i32(a) ? equal(a, b) : call(rows_of(a).equal, {a, b}); }

Expr divide(const Expr& a, const Expr& b) { return call(rows_of(a).divide, {a, b}); }
Expr less(const Expr& a, const Expr& b) { return call(rows_of(a).less, {a, b}); }
Expr absolute(const Expr& x) { return call(rows_of(x).abs, {x}); }
Expr with_sign_of(const Expr& magnitude, const Expr& sign) {
  return call(rows_of(sign).copy_sign, {magnitude, sign});
}
Expr minimum(const Expr& a, const Expr& b) { return select(less(b, a) || !same(b, b), b, a); }
Expr maximum(const Expr& a, const Expr& b) { return select(less(a, b) || !same(b, b), b, a); }

Expr polynomial(const Expr& x, std::initializer_list<double> highest_power_first) {
  Expr sum;
  for (const double c : highest_power_first)
    sum = sum.defined() ? fma(sum, x, number(x->type, c)) : number(x->type, c);
  return sum;
}

Expr widened(const Expr& x, Type type) {
  if (x->type == type) return x;
  return call(type == Type::kF32 ? isa::kIntToFloat
              : is_i32(x)        ? isa::kIntToDouble
                                 : isa::kFloatToDouble,
              {x});
}

Expr unpack(DType type, const Expr& word, const Expr& position) {
  switch (type) {
    case DType::kF16:
      return select(equal(position, 0), call(isa::kLowHalfToFloat, {word}),
                    call(isa::kHighHalfToFloat, {word}));
    case DType::kBF16:
      return cast(Type::kF32, select(equal(position, 0), left(word, 16), mask(word, 0xffff0000)));
    case DType::kE4M3:
      return e4m3_to_f32(right(word, position * 8));
    case DType::kE5M2:
      return call(isa::kLowHalfToFloat, {left(right(word, position * 8), 8)});
    case DType::kE8M0:
      return e8m0_to_f32(word, position);
    case DType::kI8:
      return call(isa::kSignExtendByte, {right(word, position * 8)});
    default:
      return word;
  }
}

Expr pack(DType type, const Expr& first, const Expr& second, int sm) {
  if (type == DType::kI32) return first->type == Type::kI32 ? first : call(isa::kFloatToInt, {first});
  if (type == DType::kF32) return to_f32(first);
  const std::vector<Expr> pair = {to_f32(first), to_f32(second)};
  if (is_fp8(type) && sm >= 89) return call(isa::pack_fp8(name_of(type), sm), pair);
  if (size_of(type) == 1)
    return call(isa::kInsertBits, {round_to_byte(type, pair[0]), round_to_byte(type, pair[1]), 8, 8});
  if (type == DType::kF16) return call(sm >= 80 ? isa::kPackHalves : isa::kPackHalvesSm75, pair);
  if (sm >= 80) return call(isa::kPackBfloats, pair);
  return plus(right(round_to_bf16_in_place(pair[0]), 16), mask(round_to_bf16_in_place(pair[1]), 0xffff0000));
}

// An infinity goes whole into the low part, beside a high part of 1 with its sign. Of the three products
// (low x high, high x low, high x high) none is then infinity times zero, and the infinite ones agree in
// sign. Values that would round up to infinity are truncated instead.
std::array<Expr, 2> split_to_tf32(ir::Builder& b, const Expr& x) {
  const Expr is_ordinary = b.let("is_ordinary", is_below(x, std::bit_cast<float>(0x7f7ff000)));
  const Expr is_finite = is_below(x, std::numeric_limits<float>::infinity());
  const Expr truncated = cast(Type::kF32, mask(cast(Type::kBits, x), 0xffffe000));
  const Expr high = b.let("high", select(is_ordinary, round_to_tf32(x),
                                         select(is_finite, truncated, call(isa::kCopySign, {f32(1), x}))));
  const Expr low = b.let("low", call(isa::kSubtract, {x, high}));
  return {high, select(is_ordinary, round_to_tf32(low), low)};
}

}  // namespace tw
