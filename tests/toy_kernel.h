#pragma once

#include <string>

#include "ir/builder.h"
#include "ir/instructions.h"
#include "ir/print.h"

// A small kernel for the tests of the IR, its passes and its emitters to fill.
namespace tw::test {

struct ToyKernel : ir::Builder {
  static inline const ir::Expr base = ir::variable("base", ir::Type::kI32, {0, 1 << 20, 1024});
  static inline const ir::Expr lane = ir::variable("lane", ir::Type::kI32, {0, 31});
  static inline const ir::Expr n = ir::variable("n", ir::Type::kI32, {1, 1 << 16});
  static inline const ir::Expr any = ir::variable("any", ir::Type::kI32);
  static inline const ir::Expr tile = ir::variable("tile", ir::Type::kI64);

  explicit ToyKernel(int threads = 128, int min_blocks = 1)
      : Builder({"toy", "", {{base}, {lane}, {n}, {any}, {tile}}, threads, min_blocks}) {}

  // Stores a word, to shared memory or, at an i64, to global memory.
  void put(const ir::Expr& address, const ir::Expr& value = 0) {
    const auto space = address->type == ir::Type::kI64 ? isa::Space::kGlobal : isa::Space::kShared;
    emit(isa::store(space, 4, ir::Type::kI32), {address, value});
  }

  ir::Kernel done() { return std::move(*this).finish(); }
};

// The kernel as text, with no head and no facts.
inline std::string body_of(const ir::Kernel& kernel) {
  std::string text = to_string(kernel);
  text.erase(0, text.find('\n', text.rfind("parameter ")));
  text.resize(text.size() - 2);
  for (size_t at = 0; (at = text.find("  // ", at)) != std::string::npos;)
    text.erase(at, text.find('\n', at) - at);
  return text;
}

}  // namespace tw::test
