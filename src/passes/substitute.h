#pragma once

#include <string>
#include <unordered_map>

#include "ir/kernel.h"

namespace tw::ir {

// For the passes that give names to parts of expressions.

// Replaces expressions wherever they occur, outermost first.
class Substitution {
 public:
  void set(const Expr& from, const Expr& to) { replacements_[from] = to; }
  Expr apply(const Expr& e) const;
  void apply(Statement& statement) const;
  void apply(Block& block) const;

 private:
  std::unordered_map<Expr, Expr> replacements_;
};

// A name for a part of an expression that has the name `hint`, or none.
std::string name_for_part(const Expr& part, const std::string* hint);

}  // namespace tw::ir
