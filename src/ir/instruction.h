#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/expr.h"

namespace tw::ir {

struct Operand {
  enum class Kind {
    kIn,
    kOut,
    kInOut,
    kAddress,  // An input that the text puts in brackets, so that it may be "register+offset".
  };
  std::string name;
  Type type = Type::kI32;
  Kind kind = Kind::kIn;
  // If not 0, the operand is this many consecutive registers of an array, given as a read of the first,
  // and printed in braces.
  int count = 0;

  bool is_written() const { return kind == Kind::kOut || kind == Kind::kInOut; }
  bool names_registers() const { return is_written() || count > 0; }
};

// One hardware instruction. The PTX emitter fills in registers; the CUDA emitter derives a wrapper.
struct Instruction {
  std::string name;  // Unique, and a C identifier.
  // $0, $1, ... are the operands, and $r the result. Text that needs temporaries or labels is in braces.
  // An empty text emits nothing to PTX: in CUDA it pins its operands to this point.
  std::string ptx;
  std::vector<Operand> operands;
  std::optional<Type> result;  // Set if the instruction is pure, and so an expression.
  std::string cuda;            // C++ to print in place of a wrapper, where CUDA has it: "threadIdx.x".
  int min_sm = 75;
  int min_ptx = 63;
  bool arch_specific = false;  // It needs a target such as sm_90a.
};

// The one row of this name, which lives as long as the process. Any thread may call this.
const Instruction& intern(Instruction instruction);

// `value` as a `type`: widened, or the same 32 bits. Nothing is narrowed, and no number becomes a float.
Expr coerce(Type type, const Expr& value);
std::vector<Expr> coerce_operands(const Instruction& instruction, std::vector<Expr> operands);

// The block's dynamic shared memory, aligned to 1024 bytes, as instructions name it in both emitters.
inline constexpr const char* kSharedSymbol = "shared_memory";

}  // namespace tw::ir
