#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "ir/expr.h"

namespace tw::ir {

// An expression in C's notation, and how tightly its outermost operator binds.
struct Infix {
  enum Level { kChoice, kLogic, kBitwise, kComparison, kSum, kProduct, kPrimary };
  std::string text;
  Level level = kPrimary;

  // The text, in parentheses if it binds less tightly than `least`.
  std::string at(int least) const { return level < least ? "(" + text + ")" : text; }
};

// Spells what differs between notations: all but the operators, min, max and integer constants, and any of
// those that it wishes to.
using Speller = std::function<std::optional<Infix>(const Expr&)>;

Infix to_infix(const Expr& e, const Speller& speller);

// "name(a, b)".
Infix to_call(const std::string& name, std::span<const Expr> arguments, const Speller& speller);

}  // namespace tw::ir
