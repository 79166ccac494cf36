#include "ir/instruction.h"

#include <map>
#include <mutex>

#include "ir/facts.h"
#include "support/error.h"

namespace tw::ir {

const Instruction& intern(Instruction instruction) {
  static std::mutex mutex;
  static auto& rows = *new std::map<std::string, Instruction>;
  const std::lock_guard lock(mutex);
  const auto found = rows.find(instruction.name);
  if (found == rows.end()) {
    std::string name = instruction.name;
    return rows.emplace(std::move(name), std::move(instruction)).first->second;
  }
  TW_CHECK(found->second.ptx == instruction.ptx);
  return found->second;
}

Expr coerce(Type type, const Expr& value) {
  if (value->type == type) return value;
  TW_CHECK(type != Type::kBool && value->type != Type::kBool);
  TW_CHECK(value->type != Type::kI64 || value->op == Op::kConstant);
  TW_CHECK(type != Type::kF32 || !is_integer(value->type) || value->op != Op::kConstant || value.is(0));
  return cast(type, value);
}

std::vector<Expr> coerce_operands(const Instruction& instruction, std::vector<Expr> operands) {
  TW_CHECK(operands.size() == instruction.operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    const Operand& operand = instruction.operands[i];
    if (!operand.names_registers()) operands[i] = coerce(operand.type, operands[i]);
  }
  return operands;
}

}  // namespace tw::ir
