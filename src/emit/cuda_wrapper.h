#pragma once

#include <span>

#include "emit/cuda_source.h"
#include "ir/instruction.h"

namespace tw {

// For each instruction, a device function of its name whose body is the instruction as inline PTX. An operand
// with a count is a pointer to that many registers.
void write_wrappers(CudaSource& source, std::span<const ir::Instruction* const> instructions);

}  // namespace tw
