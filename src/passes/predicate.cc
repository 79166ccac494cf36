// For CUDA: makes a guarded access to global memory one predicated instruction, as it is in our PTX. Given a
// branch, nvcc computes each guard and address afresh inside it, and a long epilogue spills.
//
//   if row < rows {
//     load_global_4(x[0], address)    =>    load_global_4_if(row < rows, x[0], address)
//   }

#include <algorithm>

#include "ir/instruction_text.h"
#include "passes/passes.h"
#include "passes/queries.h"

namespace tw::ir {
namespace {

bool touches_global_memory(const Instruction& instruction) {
  return std::ranges::any_of(instruction.operands, [](const Operand& operand) {
    return operand.kind == Operand::Kind::kAddress && operand.type == Type::kI64;
  });
}

const Instruction& with_guard(Instruction row) {
  row.name += "_if";
  row.ptx = "@$0 " + fill_operands(row.ptx, [](int index) { return "$" + std::to_string(index + 1); });
  for (Operand& operand : row.operands) {
    if (operand.is_written()) operand.kind = Operand::Kind::kInOut;  // It may keep its value.
  }
  row.operands.insert(row.operands.begin(), {"guard", Type::kBool});
  return intern(std::move(row));
}

void predicate_block(Block& block) {
  for (Statement& statement : block) {
    for_each_block(statement, predicate_block);
    const If* branch = std::get_if<If>(&statement);
    if (branch == nullptr || !is_guard(*branch)) continue;
    Execute access = std::get<Execute>(branch->then_body[0]);
    if (!touches_global_memory(*access.instruction) || !is_one_instruction(*access.instruction)) continue;
    access.instruction = &with_guard(*access.instruction);
    access.operands.insert(access.operands.begin(), branch->condition);
    statement = std::move(access);
  }
}

}  // namespace

Kernel predicate_accesses(Kernel kernel) {
  predicate_block(kernel.body);
  return kernel;
}

}  // namespace tw::ir
