#include "passes/rules.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace tw::ir {
namespace {

// The constant that `e` applies `op` with, or 0.
int64_t constant_of(const Expr& e, Op op) { return e->op == op ? e.operand(1).as_constant().value_or(0) : 0; }

bool product_fits(int64_t a, int64_t b, Type type) { return a <= limits_of(type).hi / b; }

// An atom read as number / unit % radix. A radix of 0 means no remainder.
struct Digit {
  Expr number;
  int64_t unit = 1;
  int64_t radix = 0;

  explicit Digit(const Expr& atom) : number(atom), radix(constant_of(atom, Op::kMod)) {
    if (radix != 0) number = Expr(number.operand(0));
    if (const int64_t divisor = constant_of(number, Op::kDiv))
      unit = divisor, number = Expr(number.operand(0));
  }
};

// x % a + x / a % b * a == x % (a * b), and x % a + x / a * a == x.
bool join_two_digits(Sum& sum) {
  for (const auto& [low_atom, scale] : sum.terms) {
    const Digit low(low_atom);
    if (low.radix == 0) continue;
    for (const Term& term : sum.terms) {
      const Digit high(term.atom);
      if (high.number != low.number || high.unit != wrapping_mul(low.unit, low.radix)) continue;
      if (term.scale != wrapping_mul(scale, low.radix) || !product_fits(high.radix, low.radix, sum.type))
        continue;
      const Expr rest = low_atom.operand(0);
      const Expr joined = high.radix == 0 ? rest : normal_remainder(rest, low.radix * high.radix);
      const Term removed[] = {{low_atom, -scale}, {term.atom, -term.scale}};
      sum.add(joined, scale);
      for (const Term& each : removed) sum.add(each);
      return true;
    }
  }
  return false;
}

// (c*q + r) / c == q + r / c, and (c*q + r) % c == r % c. It does not pay where only r may be negative.
std::optional<std::pair<Sum, Sum>> split_off_multiples(const Sum& sum, int64_t c) {
  auto parts = sum.split_by_multiple_of(c);
  const auto& [multiples, rest] = parts;
  if (multiples.is_zero() || !rest.fits(multiples.facts())) return std::nullopt;
  if (rest.facts().lo < 0 && sum.facts().lo >= 0) return std::nullopt;
  return parts;
}

// x as a*q + r with 0 <= r < a, for some a that divides c: r cannot carry into a multiple of c.
std::optional<std::pair<Sum, Sum>> split_off_low_part(const Sum& sum, int64_t c) {
  for (const Term& term : sum.terms) {
    const int64_t a = std::gcd(term.facts().alignment, c);
    auto parts = sum.split_by_multiple_of(a);
    const auto& [high, low] = parts;
    if (!low.is_zero() && low.within(0, a - 1) && high.fits(low.facts())) return parts;
  }
  return std::nullopt;
}

// Of a sum of multiples of c, unless that would divide an atom that may wrap.
std::optional<Sum> exact_quotient(const Sum& multiples, int64_t c) {
  Sum quotient{multiples.type, {}, multiples.constant / c};
  for (const auto& [atom, scale] : multiples.terms) {
    const int64_t common = std::gcd(scale, c);
    if (common == c) {
      quotient.add(atom, scale / c);
    } else if (atom->op != Op::kMul || Sum::of(atom).fits()) {
      const int64_t inner = constant_of(atom, Op::kDiv);
      const bool merges = inner != 0 && product_fits(inner, c / common, atom->type);
      quotient.add(merges ? atom.operand(0) / (inner * (c / common)) : atom / (c / common), scale / common);
    } else {
      return std::nullopt;
    }
  }
  return quotient;
}

// The bits that may be set in a value that is not negative.
uint64_t possible_bits(const Facts& facts) {
  if (facts.lo == facts.hi) return facts.lo;
  const uint64_t below_top = (uint64_t{1} << std::bit_width(static_cast<uint64_t>(facts.hi))) - 1;
  return below_top & -(facts.alignment & -facts.alignment);
}

// (2^n*q + r) ^ y == 2^n*q + (r ^ y) for r and y in [0, 2^n).
std::optional<Expr> pull_high_part_out_of_xor(const Expr& x, const Expr& y) {
  const Facts range = range_of(y);
  if (range.lo < 0 || range.hi > INT32_MAX / 2) return std::nullopt;
  const auto span = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(range.hi) + 1));
  auto [high, low] = Sum::of(x).split_by_multiple_of(span);
  if (high.is_zero() || !low.within(0, span - 1)) return std::nullopt;
  high.add(normal_xor(low.expr(), y));
  return normal_sum(high);
}

// (2^n*q + r) ^ (2^n*p) == (2^n*q ^ 2^n*p) + r for r in [0, 2^n).
std::optional<Expr> pull_low_part_out_of_xor(const Expr& x, const Expr& y) {
  const int64_t unit = y->facts.alignment & -y->facts.alignment;
  auto [high, low] = Sum::of(x).split_by_multiple_of(unit);
  if (low.is_zero() || !low.within(0, unit - 1) || !high.fits(low.facts())) return std::nullopt;
  low.add(normal_xor(high.expr(), y));
  return normal_sum(low);
}

// x + i < n becomes i < n - x, where i changes more often than x and n.
std::optional<Expr> isolate_innermost_terms(const Expr& a, const Expr& b) {
  const Sum left = Sum::of(a);
  if (left.terms.empty()) return std::nullopt;
  const int level = left.terms.back().level();
  if (level <= Term{b}.level() || level == left.terms.front().level()) return std::nullopt;
  Sum inner{left.type, {}, left.constant};
  Sum room = Sum::of(b);
  for (const auto& [atom, scale] : left.terms) {
    const bool stays = Term{atom}.level() == level;
    (stays ? inner : room).add(atom, stays ? scale : wrapping_mul(scale, -1));
  }
  if (!inner.fits() || !room.fits()) return std::nullopt;
  return inner.expr() < room.expr();
}

bool uses_only_level(const Expr& e, int level) {
  if (e->op == Op::kVariable) return e->depth == level;
  return std::ranges::all_of(e->operands, [&](const Expr& x) { return uses_only_level(x, level); });
}

// By level, and in a level, apart, the terms of its loop's variable alone, which unrolling makes a constant.
std::vector<Sum> parts_to_widen(const Sum& sum) {
  std::vector<Sum> parts;
  for (const Sum& part : sum.split_by_level()) {
    Sum mixed{sum.type};
    Sum alone{sum.type, {}, part.constant};
    for (const Term& term : part.terms) (uses_only_level(term.atom, term.level()) ? alone : mixed).add(term);
    if (!mixed.is_zero()) parts.push_back(std::move(mixed));
    if (!alone.is_zero()) parts.push_back(std::move(alone));
  }
  return parts;
}

}  // namespace

Sum difference(const Expr& a, const Expr& b) {
  Sum sum = Sum::of(a);
  sum.add(b, -1);
  return sum;
}

Expr normal_sum(Sum sum) {
  while (join_two_digits(sum)) {
  }
  return sum.expr();
}

// (x + y + c) * s == x*s + y*s + c*s, split only where the parts change at different rates.
Expr normal_product(const Expr& a, const Expr& b) {
  Sum product{a->type};
  for (const Sum& x : Sum::of(a).split_by_level(Term{b}.level())) {
    for (const Sum& y : Sum::of(b).split_by_level(Term{a}.level())) {
      product.add(x.divided_by(x.factor()).expr() * y.divided_by(y.factor()).expr(),
                  wrapping_mul(x.factor(), y.factor()));
    }
  }
  return product.expr();
}

Expr normal_quotient(const Expr& x, int64_t c) {
  Expr plain = x / c;
  if (plain->op != Op::kDiv || c == 1) return plain;
  if (const int64_t a = constant_of(x, Op::kDiv); a != 0 && product_fits(a, c, x->type)) {
    return normal_quotient(x.operand(0), a * c);  // x / a / c == x / (a*c)
  }
  if (const int64_t a = constant_of(x, Op::kMod); a != 0 && a % c == 0) {
    return normal_remainder(normal_quotient(x.operand(0), c), a / c);  // x % (b*c) / c == x / c % b
  }
  const Sum sum = Sum::of(x);
  if (const auto parts = split_off_multiples(sum, c)) {
    if (auto quotient = exact_quotient(parts->first, c)) {
      quotient->add(normal_quotient(parts->second.expr(), c));
      return normal_sum(*quotient);
    }
  }
  if (const auto parts = split_off_low_part(sum, c)) return normal_quotient(parts->first.expr(), c);
  const int64_t common = std::gcd(sum.factor(), c);  // (a*x) / (a*b) == x / b
  return common > 1 ? normal_quotient(sum.divided_by(common).expr(), c / common) : plain;
}

Expr normal_remainder(const Expr& x, int64_t c) {
  if (const auto quotient = (x / c).as_constant())
    return difference(x, constant(x->type, *quotient * c)).expr();
  Expr plain = x % c;
  if (plain->op != Op::kMod) return plain;
  if (const int64_t a = constant_of(x, Op::kMod); a != 0 && a % c == 0) {
    return normal_remainder(x.operand(0), c);  // x % (b*c) % c == x % c
  }
  const Sum sum = Sum::of(x);
  if (const auto parts = split_off_multiples(sum, c)) return normal_remainder(parts->second.expr(), c);
  if (auto parts = split_off_low_part(sum, c)) {
    parts->second.add(normal_remainder(parts->first.expr(), c));
    return normal_sum(parts->second);
  }
  const int64_t common = std::gcd(sum.factor(), c);  // (a*x) % (a*b) == x % b * a
  if (common == 1) return plain;
  return Sum::of(normal_remainder(sum.divided_by(common).expr(), c / common) * common).expr();
}

Expr normal_xor(const Expr& a, const Expr& b) {
  if (a == b) return constant(a->type, 0);
  Expr plain = a ^ b;
  if (plain->op != Op::kXor || a.is(0) || b.is(0)) return plain;
  const Facts x = range_of(a);
  const Facts y = range_of(b);
  if (x.lo >= 0 && y.lo >= 0 && (possible_bits(x) & possible_bits(y)) == 0) return normal_sum(Sum::of(a + b));
  for (const auto rule : {pull_high_part_out_of_xor, pull_low_part_out_of_xor}) {
    if (const auto result = rule(a, b)) return *result;
    if (const auto result = rule(b, a)) return *result;
  }
  return plain;
}

// wide(x + y) == wide(x) + wide(y) if both fit. Parts are peeled off from the constant inwards.
Expr normal_wide(const Expr& x) {
  const auto widen = [](const Sum& part) {
    return wide(part.divided_by(part.factor()).expr()) * part.factor();
  };
  Sum rest = Sum::of(x);
  std::vector<Sum> parts = parts_to_widen(rest);
  Expr peeled = constant(Type::kI64, 0);
  for (; parts.size() > 1; parts.pop_back()) {
    const Sum& part = parts.back();
    Sum before = rest;
    before.add(part.expr(), -1);
    if (!before.fits(part.facts()) || !part.fits(before.facts())) break;
    peeled = widen(part) + peeled;
    rest = before;
  }
  return Sum::of(widen(rest) + peeled).expr();
}

// x + c < n becomes c < n - x, so that the copies of an unrolled loop share n - x.
Expr normal_less(const Expr& a, const Expr& b) {
  Sum room = difference(b, a);
  const Facts known = room.facts();
  if (known.lo > 0 || known.hi <= 0) return boolean(known.lo > 0);
  Expr plain = a < b;
  if (plain->op == Op::kConstant) return plain;
  if (const auto result = isolate_innermost_terms(a, b)) return *result;
  if (Sum::of(a).constant == 0 && Sum::of(b).constant == 0) return plain;
  const Expr least = constant(a->type, wrapping_mul(std::exchange(room.constant, 0), -1));
  if (!Sum::of(least).fits() || !Sum::of(least * -1).fits()) return plain;
  if (std::ranges::any_of(room.terms, [](const Term& term) { return term.scale > 0; })) {
    return room.fits() ? least < room.expr() : plain;
  }
  const Sum used = room.divided_by(-1);
  return used.fits() ? used.expr() < least * -1 : plain;
}

}  // namespace tw::ir
