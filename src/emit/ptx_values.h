#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/kernel.h"

namespace tw {

// Writes the PTX that computes expressions. It owns the registers, and computes a value once in a scope.
class PtxValues {
 public:
  // A register or an immediate that holds `e`.
  std::string operand(const ir::Expr& e);
  std::string in_register(const ir::Expr& e);
  // "@%p0 " or "@!%p0 ".
  std::string guard_for(const ir::Expr& condition);

  // `guard` goes before the one instruction that writes the target.
  void compute(const std::string& target, const ir::Expr& e, const std::string& guard = "");
  void execute(const ir::Instruction& instruction, const std::vector<ir::Expr>& operands,
               const std::string& guard, const std::string& result = "");

  std::string new_register(const std::string& name, ir::Type type);
  std::string temporary(ir::Type type);
  // From here to the end of the scope, `e` is in `place`.
  void remember(const ir::Expr& e, const std::string& place);
  void define(const ir::Let& let);
  void declare(const ir::Array& array);

  size_t open_scope() const { return log_.size(); }
  void close_scope(size_t scope);
  // Forgets what was computed from these arrays, given as in Node::reads.
  void forget(uint64_t arrays);

  void line(std::string_view text);
  void label(const std::string& name) { code_ += name + ":\n"; }

  std::string declarations() const;
  const std::string& code() const { return code_; }
  const std::vector<const ir::Instruction*>& instructions() const { return instructions_; }

 private:
  // Registers %name0, %name1, ...
  struct Family {
    std::string_view type;
    int size = 0;
  };
  struct Range {
    std::string prefix;
    int first = 0;
    std::string at(int64_t index) const { return prefix + std::to_string(first + index); }
  };
  struct Operation {
    std::string opcode;
    std::vector<ir::Expr> sources;
  };

  Range allocate(std::string name, ir::Type type, int count);
  const std::string* find(const ir::Expr& e) const;
  std::string address(const ir::Expr& e);
  std::string register_list(const ir::Expr& first, int count) const;
  Operation choose(const ir::Expr& e) const;
  Operation choose_sum(const ir::Expr& a, const ir::Expr& b) const;
  void divide(const std::string& target, const ir::Expr& e, const std::string& guard);

  std::map<std::string, Family> families_;
  std::unordered_map<int, Range> arrays_;  // By serial.
  std::unordered_map<ir::Expr, std::string> values_;
  std::vector<ir::Expr> log_;  // The keys of values_, oldest first.
  uint64_t arrays_read_ = 0;   // By the keys of values_.
  std::vector<const ir::Instruction*> instructions_;
  std::string code_;
};

}  // namespace tw
