#pragma once

// A PTX file as data. It holds what was written and knows no instruction's meaning.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace tw::ptx {

struct Operand {
  enum class Kind : uint8_t {
    kRegister,  // `index` into Kernel::registers.
    kInteger,   // `value`.
    kFloat32,   // 0f3F800000: the bits are in `value`.
    kFloat64,   // 0d3FF0000000000000 or 1.0: the bits are in `value`.
    kLabel,     // `index` into Kernel::instructions; their count for a label at the very end.
    kSymbol,    // Any other `name`: a variable, a parameter, or a special register such as %tid.x. Plus
                // `value`.
    kAddress,   // [elements[0] + value], or [elements[0], elements[1]] for a tensor map and its coordinates.
    kVector,    // {elements...}, or a call's (elements...).
    kPair,      // elements[0]|elements[1]
    kSink,      // _
  };

  Kind kind = Kind::kSink;
  bool negated = false;  // !%p
  int index = -1;
  int64_t value = 0;
  std::string name;  // Of a register, label or symbol.
  std::vector<Operand> elements;
};

struct Instruction {
  int line = 0;
  int guard = -1;  // The register of `@%p`, if any.
  bool guard_negated = false;
  std::string opcode;                  // "ld"
  std::vector<std::string> modifiers;  // {"shared::cta", "v4", "f32"}
  std::vector<Operand> operands;

  bool has(std::string_view modifier) const;
  std::string mnemonic() const;  // "ld.shared::cta.v4.f32"
};

// Only registers that are used are listed. Those of one name in different scopes are different registers.
struct Register {
  std::string name;
  std::string type;  // "b32", "pred"
};

// A parameter, or a variable in memory.
struct Variable {
  int line = 0;
  std::string name;
  std::string space;  // "param", "shared", "local", "global" or "const"
  std::string type;   // Of one element: "b8", "u64"
  int64_t bytes = 0;  // 0 for an array of unstated size, as dynamic shared memory is.
  int alignment = 1;
  int64_t offset = 0;  // Of a kernel's parameter, in the launch's parameter bytes.
};

struct Kernel {
  int line = 0;
  std::string name;
  std::vector<Variable> parameters;
  std::vector<Variable> variables;  // Declared in the body.
  std::vector<Register> registers;
  std::vector<Instruction> instructions;
  // These are zero where the directive is absent.
  std::array<int, 3> max_threads{};       // .maxntid
  std::array<int, 3> required_threads{};  // .reqntid
  std::array<int, 3> required_cluster{};  // .reqnctapercluster

  int64_t parameter_bytes() const;
};

struct Module {
  std::string file;     // For messages.
  std::string version;  // "8.0"
  std::string target;   // "sm_90a"
  std::vector<Variable> variables;
  std::vector<Kernel> kernels;  // The .entry functions. A .func is read and dropped.

  // The kernel of that name, or the only one if `name` is empty. Throws a UserError that lists the kernels.
  const Kernel& kernel(std::string_view name = {}) const;
};

// The size of a type such as "f16x2", or 0 if it is not one that can be in memory.
int type_bytes(std::string_view type);

}  // namespace tw::ptx
