#include "passes/substitute.h"

namespace tw::ir {

Expr Substitution::apply(const Expr& e) const {
  if (const auto found = replacements_.find(e); found != replacements_.end()) return found->second;
  if (e->operands.empty() || e->op == Op::kRead) return e;
  std::vector<Expr> operands = e->operands;
  for (Expr& operand : operands) operand = apply(operand);
  return with_operands(e, std::move(operands));
}

void Substitution::apply(Statement& statement) const {
  for_each_expr(statement, [&](Expr& e) { e = apply(e); });
  for_each_block(statement, [&](Block& inner) { apply(inner); });
}

void Substitution::apply(Block& block) const {
  for (Statement& statement : block) apply(statement);
}

std::string name_for_part(const Expr& part, const std::string* hint) {
  if (part->type == Type::kBool) return hint != nullptr ? *hint + "_valid" : "valid";
  return hint != nullptr ? *hint + "_base" : "offset";
}

}  // namespace tw::ir
