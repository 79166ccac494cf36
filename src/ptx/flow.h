#pragma once

// How control and values flow through a kernel. Instructions are named by their index.

#include <cstdint>
#include <optional>
#include <vector>

#include "ptx/module.h"

namespace tw::ptx {

inline constexpr int kNoLoop = -1;

struct Loop {
  int header = 0;  // Where it is entered.
  int parent = kNoLoop;
};

class Flow {
 public:
  explicit Flow(const Kernel& kernel);

  int size() const { return static_cast<int>(kernel_.instructions.size()); }
  const Instruction& operator[](int at) const { return kernel_.instructions[at]; }
  const std::vector<int>& predecessors(int at) const { return predecessors_[at]; }

  // Cycles of the control-flow graph, wherever their code lies in the file. A loop comes after its parent.
  // One that only polls an mbarrier is a single wait to the reader, and is left out.
  const std::vector<Loop>& loops() const { return loops_; }
  int loop_of(int at) const { return loop_of_[at]; }  // The innermost.

  // The instructions that write a register.
  const std::vector<int>& definitions(int reg) const { return definitions_[reg]; }
  // The one instruction that writes `operand`, if it is a register and there is only one.
  const Instruction* definition(const Operand& operand) const;
  // The value of an integer, or of a register that is only ever set to one.
  std::optional<int64_t> constant(const Operand& operand) const;

  // The arithmetic that `operand` is computed by, back to loads and special registers. It passes over
  // registers marked in `seen`, and marks the ones that it meets. With `conditions`, predicates count too.
  std::vector<int> slice(const Operand& operand, std::vector<bool>& seen, bool conditions) const;
  std::vector<bool> no_registers() const { return std::vector<bool>(definitions_.size()); }

 private:
  std::vector<int> successors(int at) const;
  void find_loops();

  const Kernel& kernel_;
  std::vector<std::vector<int>> predecessors_;
  std::vector<std::vector<int>> definitions_;
  std::vector<Loop> loops_;
  std::vector<int> loop_of_;
};

// The registers that an instruction writes.
std::vector<int> written_by(const Instruction& instruction);

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words);

}  // namespace tw::ptx
