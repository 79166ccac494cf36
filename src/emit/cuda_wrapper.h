#pragma once

#include "emit/cuda_source.h"
#include "ir/instruction.h"

namespace tw {

// A device function of the instruction's name, whose body is the instruction as inline PTX. An operand with a
// count is a pointer to that many registers.
void write_wrapper(CudaSource& source, const ir::Instruction& instruction);

}  // namespace tw
