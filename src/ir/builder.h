#pragma once

#include <functional>
#include <string>
#include <vector>

#include "ir/kernel.h"

namespace tw::ir {

// Appends statements to a kernel.
class Builder {
 public:
  using Body = std::function<void()>;
  using LoopBody = std::function<void(const Expr&)>;

  // `kernel` has its name, parameters and launch bounds, and no body yet.
  explicit Builder(Kernel kernel);
  Kernel finish() &&;

  // Computes `value` here and names it. The variable keeps the value's facts, narrowed by `known`, and hides
  // its structure. A constant or a variable is returned as it is.
  Expr let(const std::string& name, const Expr& value, const Facts& known = {});
  // Returns `value`, and suggests a name for whatever is hoisted out of it.
  Expr hint(const std::string& name, const Expr& value);

  Registers registers(const std::string& name, Type type, int size, const Facts& facts = {});
  // One mutable register, as a read of it.
  Expr mutable_value(const std::string& name, const Expr& initial, const Facts& facts = {});
  void assign(const Expr& target, const Expr& value);

  void emit(const Instruction& instruction, std::vector<Expr> operands = {});
  void comment(std::string text);

  // A count of 1 makes no loop, and a count of 0 nothing.
  void unrolled(const std::string& name, int count, const LoopBody& body);
  void loop(const std::string& name, const Expr& begin, const Expr& end, const Expr& step,
            const LoopBody& body);
  void repeat_while(const Expr& condition, const Body& body);
  // A constant condition makes no branch.
  void when(const Expr& condition, const Body& then_body, const Body& else_body = nullptr);

 private:
  Block collect(const Body& body);

  Kernel kernel_;
  Block block_;
  int depth_ = 0;
  int serial_ = 0;
};

}  // namespace tw::ir
