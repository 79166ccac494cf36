#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "ir/instruction.h"

namespace tw::ir {

// Replaces $0, $1, ... in an instruction's text with operand(0), operand(1), ..., and $r with operand(-1).
std::string fill_operands(std::string_view text, const std::function<std::string(int)>& operand);

// Whether a guard before the text covers all of it.
bool is_one_instruction(const Instruction& instruction);

}  // namespace tw::ir
