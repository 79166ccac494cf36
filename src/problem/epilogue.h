#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tw {

// What follows the product: an f32 expression over the accumulators and named inputs.
struct Epilogue {
  // clang-format off
  enum class Op {
    kAccumulator, kInput, kConstant,
    kNegate, kAdd, kSubtract, kMultiply, kDivide,
    kLess, kLessEqual, kGreater, kGreaterEqual, kEqual, kNotEqual,  // 1 if true, else 0.
    kWhere,                                                         // The second where the first is not 0.
    kMin, kMax, kClamp, kRelu,                                      // A NaN passes through.
    kAbs, kExp, kLog, kSqrt, kTanh, kErf, kSigmoid, kSilu, kGelu, kGeluTanh,
  };
  // clang-format on

  struct Node {
    Op op = Op::kAccumulator;
    std::vector<int> operands;  // Earlier nodes.
    int index = 0;              // Which accumulator (`acc`, `acc2`) or which input.
    float constant = 0;
  };

  std::vector<Node> nodes = {Node{}};  // The last is the result.
  std::vector<std::string> inputs;     // Names, in order of first use.

  bool is_identity() const;
  int accumulators() const;  // 2 if `acc2` is used, else 1.
};

inline constexpr int kMaxEpilogueLength = 16384;  // Characters.
inline constexpr int kMaxEpilogueDepth = 64;
inline constexpr int kMaxEpilogueNodes = 256;
inline constexpr int kMaxEpilogueInputs = 16;

// Equal subexpressions share a node. An error shows the text and points at its column.
Epilogue parse_epilogue(std::string_view text);

// An operation's symbol or function name, as it is written.
std::string_view name_of(Epilogue::Op op);

// The canonical text, which parses back to the same expression.
std::string to_string(const Epilogue& epilogue);

// The reference value, in f64.
double evaluate(const Epilogue& epilogue, std::span<const double> accumulators,
                std::span<const double> inputs);

}  // namespace tw
