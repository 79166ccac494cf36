#include "passes/sum.h"

#include <algorithm>
#include <numeric>

namespace tw::ir {

Sum Sum::of(const Expr& e) {
  Sum sum{e->type};
  sum.add(e);
  return sum;
}

Expr Sum::expr() const {
  Expr total = ir::constant(type, 0);
  for (const Term& term : terms) total = total + term.atom * ir::constant(type, term.scale);
  return total + ir::constant(type, constant);
}

void Sum::add(const Expr& e, int64_t scale) {
  if (e->op == Op::kConstant) {
    constant = wrapping_add(constant, wrapping_mul(e->value, scale));
  } else if (e->op == Op::kAdd) {
    for (const Expr& operand : e->operands) add(operand, scale);
  } else if (e->op == Op::kMul && e.operand(1)->op == Op::kConstant) {
    add(e.operand(0), wrapping_mul(scale, e.operand(1)->value));
  } else {
    add(Term{e, scale});
  }
}

void Sum::add(const Term& term) {
  auto at = std::ranges::find(terms, term.atom, &Term::atom);
  if (at == terms.end())
    at = terms.insert(std::ranges::upper_bound(terms, term.level(), {}, &Term::level), {term.atom, 0});
  at->scale = wrapping_add(at->scale, term.scale);
  if (at->scale == 0) terms.erase(at);
}

Facts Sum::facts() const {
  Facts total = exactly(constant);
  for (const Term& term : terms) total = total + term.facts();
  return total;
}

bool Sum::within(int64_t lo, int64_t hi) const {
  const Facts known = facts();
  return known.lo >= lo && known.hi <= hi;
}

bool Sum::fits(const Facts& rest) const {
  const Facts known = facts();
  const Facts limits = type == Type::kI32 ? limits_of(type) : Facts{INT64_MIN + 1, INT64_MAX - 1};
  return (known.lo >= limits.lo || rest.hi <= 0) && (known.hi <= limits.hi || rest.lo >= 0);
}

int64_t Sum::factor() const {
  int64_t common = constant;
  for (const Term& term : terms) common = std::gcd(common, term.scale);
  return std::max<int64_t>(std::abs(common), 1);
}

Sum Sum::divided_by(int64_t factor) const {
  Sum result = *this;
  for (Term& term : result.terms) term.scale /= factor;
  result.constant /= factor;
  return result;
}

std::pair<Sum, Sum> Sum::split_by_multiple_of(int64_t c) const {
  Sum multiples{type, {}, constant - floor_mod(constant, c)};
  Sum rest{type, {}, floor_mod(constant, c)};
  for (const Term& term : terms) (term.facts().alignment % c == 0 ? multiples : rest).terms.push_back(term);
  return {std::move(multiples), std::move(rest)};
}

std::vector<Sum> Sum::split_by_level(int merged) const {
  std::vector<Sum> parts;
  for (const Term& term : terms) {
    if (parts.empty() || term.level() > std::max(merged, parts.back().terms.back().level()))
      parts.push_back({type});
    parts.back().terms.push_back(term);
  }
  if (constant != 0) parts.push_back({type, {}, constant});
  return parts;
}

}  // namespace tw::ir
