#pragma once

#include <utility>
#include <vector>

#include "ir/facts.h"

namespace tw::ir {

struct Term {
  Expr atom;  // No sum, no constant, and no multiple of one.
  int64_t scale = 1;

  Facts facts() const { return atom->facts * exactly(scale); }
  // Where the term goes in a sum: what changes least often comes first.
  int level() const { return atom->pinned ? INT32_MAX : atom->depth; }
  bool operator==(const Term&) const = default;
};

// An integer expression as scale * atom + ... + constant. Terms of one level keep the order that they came
// in, so those that differ between the copies of an unrolled loop stay last, and the copies share the rest.
struct Sum {
  Type type = Type::kI32;
  std::vector<Term> terms;
  int64_t constant = 0;

  static Sum of(const Expr& e);
  Expr expr() const;

  void add(const Expr& e, int64_t scale = 1);
  void add(const Term& term);

  bool is_zero() const { return terms.empty() && constant == 0; }
  Facts facts() const;
  bool within(int64_t lo, int64_t hi) const;
  // Whether this does not overflow, if this + rest does not.
  bool fits(const Facts& rest = {}) const;

  // The largest number that divides the scales and the constant, and the sum with that taken out.
  int64_t factor() const;
  Sum divided_by(int64_t factor) const;

  // The multiples of `c`, and the rest, whose constant is in [0, c).
  std::pair<Sum, Sum> split_by_multiple_of(int64_t c) const;
  // A sum for each level, in order, and the constant last. Levels up to `merged` count as one.
  std::vector<Sum> split_by_level(int merged = 0) const;
};

}  // namespace tw::ir
