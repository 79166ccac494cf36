#include "problem/epilogue.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "support/error.h"

namespace tw {
namespace {

using Op = Epilogue::Op;
using Node = Epilogue::Node;

// How tightly an operation binds. Functions and leaves are atoms.
enum Level : int { kComparison, kSum, kProduct, kUnary, kAtom };

struct Syntax {
  Op op;
  std::string_view text;
  size_t arity;
  Level level = kAtom;
};

// clang-format off
constexpr Syntax kSyntax[] = {  // A symbol comes before any that is its prefix.
    {Op::kLessEqual, "<=", 2, kComparison}, {Op::kGreaterEqual, ">=", 2, kComparison},
    {Op::kLess, "<", 2, kComparison},       {Op::kGreater, ">", 2, kComparison},
    {Op::kEqual, "==", 2, kComparison},     {Op::kNotEqual, "!=", 2, kComparison},
    {Op::kAdd, "+", 2, kSum},               {Op::kSubtract, "-", 2, kSum},
    {Op::kMultiply, "*", 2, kProduct},      {Op::kDivide, "/", 2, kProduct},
    {Op::kNegate, "-", 1, kUnary},
    {Op::kWhere, "where", 3}, {Op::kMin, "min", 2},   {Op::kMax, "max", 2},   {Op::kClamp, "clamp", 3},
    {Op::kAbs, "abs", 1},     {Op::kExp, "exp", 1},   {Op::kLog, "log", 1},   {Op::kSqrt, "sqrt", 1},
    {Op::kTanh, "tanh", 1},   {Op::kErf, "erf", 1},   {Op::kRelu, "relu", 1}, {Op::kSigmoid, "sigmoid", 1},
    {Op::kSilu, "silu", 1},   {Op::kGelu, "gelu", 1}, {Op::kGeluTanh, "gelu_tanh", 1},
};
// clang-format on

std::string function_names() {
  std::string names;
  for (const Syntax& syntax : kSyntax) {
    if (syntax.level == kAtom) names.append(names.empty() ? "" : ", ").append(syntax.text);
  }
  return names;
}

bool is_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) || c == '_'; }
bool starts_number(char c) { return (c >= '0' && c <= '9') || c == '.'; }

// Recursive descent. Each function returns the index of the node that it read.
class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text) {}

  Epilogue parse() {
    binary(kComparison);
    peek();
    if (at_ < text_.size()) fail(at_, "expected an operator or the end");
    return std::move(result_);
  }

 private:
  [[noreturn]] void fail(size_t column, std::string_view cause) const {
    constexpr size_t kContext = 60;
    const size_t first = column - std::min(column, kContext);
    std::string shown(text_.substr(first, 2 * kContext));
    std::ranges::replace_if(shown, [](char c) { return c < ' ' || c > '~'; }, ' ');
    throw UserError("epilogue, column {}: {}\n  {}\n  {:>{}}", column + 1, cause, shown, '^',
                    column - first + 1);
  }

  char peek() {
    while (at_ < text_.size() && std::isspace(static_cast<unsigned char>(text_[at_]))) ++at_;
    return at_ < text_.size() ? text_[at_] : '\0';
  }

  bool take(std::string_view symbol) {
    peek();
    if (!text_.substr(at_).starts_with(symbol)) return false;
    at_ += symbol.size();
    return true;
  }

  int add(Node node) {
    std::vector<Node>& nodes = result_.nodes;
    const auto same = std::ranges::find_if(nodes, [&](const Node& other) {
      return other.op == node.op && other.operands == node.operands && other.index == node.index &&
             std::bit_cast<uint32_t>(other.constant) == std::bit_cast<uint32_t>(node.constant);
    });
    if (same != nodes.end()) return same - nodes.begin();
    if (nodes.size() == kMaxEpilogueNodes)
      fail(at_, fmt::format("more than {} distinct terms", kMaxEpilogueNodes));
    nodes.push_back(std::move(node));
    return nodes.size() - 1;
  }

  const Syntax* take_operator(int level) {
    for (const Syntax& syntax : kSyntax) {
      if (syntax.level == level && take(syntax.text)) return &syntax;
    }
    return nullptr;
  }

  int binary(int level) {
    if (level == kUnary) return unary();
    int left = binary(level + 1);
    for (int count = 0; const Syntax* syntax = take_operator(level); ++count) {
      if (level == kComparison && count > 0) {
        fail(at_ - syntax->text.size(), "comparisons do not chain; write (a < b) * (b < c)");
      }
      left = add({syntax->op, {left, binary(level + 1)}});
    }
    return left;
  }

  int unary() {
    if (++depth_ > kMaxEpilogueDepth) fail(at_, fmt::format("nested more than {} deep", kMaxEpilogueDepth));
    const int node = !take("-") ? atom() : starts_number(peek()) ? number(-1) : add({Op::kNegate, {unary()}});
    --depth_;
    return node;
  }

  int atom() {
    if (starts_number(peek())) return number(1);
    if (is_word(peek())) return word();
    if (!take("(")) fail(at_, "expected a number, a name or '('");
    const int inner = binary(kComparison);
    if (!take(")")) fail(at_, "expected an operator or ')'");
    return inner;
  }

  int number(float sign) {
    float value = 0;
    const auto [end, error] = std::from_chars(text_.data() + at_, text_.data() + text_.size(), value);
    if (error != std::errc{}) fail(at_, "expected a number within the range of f32");
    at_ = end - text_.data();
    return add({.op = Op::kConstant, .constant = sign * value});
  }

  int word() {
    const size_t start = at_;
    while (at_ < text_.size() && is_word(text_[at_])) ++at_;
    const std::string_view name = text_.substr(start, at_ - start);
    const Syntax* function = std::ranges::find(kSyntax, name, &Syntax::text);
    if (function != std::end(kSyntax)) return call(*function, start);
    if (peek() == '(')
      fail(start, fmt::format("unknown function '{}'; there are {}", name, function_names()));
    if (name == "acc" || name == "acc2") return add({.op = Op::kAccumulator, .index = name == "acc2"});
    return input(name, start);
  }

  int call(const Syntax& function, size_t start) {
    if (!take("(")) fail(start, fmt::format("{0} is a function; write {0}(...)", function.text));
    Node node{function.op, {binary(kComparison)}};
    while (take(",")) node.operands.push_back(binary(kComparison));
    if (!take(")")) fail(at_, "expected an operator, ',' or ')'");
    if (node.operands.size() != function.arity) {
      fail(start, fmt::format("{} takes {} argument{}, not {}", function.text, function.arity,
                              function.arity == 1 ? "" : "s", node.operands.size()));
    }
    return add(std::move(node));
  }

  int input(std::string_view name, size_t start) {
    std::vector<std::string>& inputs = result_.inputs;
    const int index = std::ranges::find(inputs, name) - inputs.begin();
    if (index == kMaxEpilogueInputs) fail(start, fmt::format("more than {} inputs", kMaxEpilogueInputs));
    if (index == std::ssize(inputs)) inputs.emplace_back(name);
    return add({.op = Op::kInput, .index = index});
  }

  std::string_view text_;
  size_t at_ = 0;
  int depth_ = 0;
  Epilogue result_{.nodes = {}};
};

// The text of a node, in parentheses if it binds less tightly than `context`.
std::string print(const Epilogue& epilogue, int index, int context) {
  const Node& node = epilogue.nodes[index];
  if (node.op == Op::kAccumulator) return node.index == 0 ? "acc" : "acc2";
  if (node.op == Op::kInput) return epilogue.inputs[node.index];
  if (node.op == Op::kConstant) return fmt::format("{}", node.constant);

  const Syntax& syntax = *std::ranges::find(kSyntax, node.op, &Syntax::op);
  const auto operand = [&](size_t i, int level) { return print(epilogue, node.operands[i], level); };
  std::string text;
  if (syntax.level == kAtom) {
    for (size_t i = 0; i < syntax.arity; ++i) text.append(i == 0 ? "" : ", ").append(operand(i, kComparison));
    return fmt::format("{}({})", syntax.text, text);
  }
  if (syntax.level == kUnary) {
    text = operand(0, kUnary);
    return starts_number(text[0]) ? fmt::format("-({})", text)
                                  : fmt::format("-{}", text);  // "-1" is a constant.
  }
  const int left_level = syntax.level == kComparison ? kSum : syntax.level;
  text = fmt::format("{} {} {}", operand(0, left_level), syntax.text, operand(1, syntax.level + 1));
  return syntax.level < context ? fmt::format("({})", text) : text;
}

double min_or_nan(double x, double y) { return x < y || std::isnan(x) ? x : y; }
double max_or_nan(double x, double y) { return x > y || std::isnan(x) ? x : y; }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double apply(Op op, double x, double y, double z) {
  using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
  // clang-format off
  switch (op) {
    case Op::kNegate:       return -x;
    case Op::kAdd:          return x + y;
    case Op::kSubtract:     return x - y;
    case Op::kMultiply:     return x * y;
    case Op::kDivide:       return x / y;
    case Op::kLess:         return x < y;
    case Op::kLessEqual:    return x <= y;
    case Op::kGreater:      return x > y;
    case Op::kGreaterEqual: return x >= y;
    case Op::kEqual:        return x == y;
    case Op::kNotEqual:     return x != y;
    case Op::kWhere:        return x != 0 ? y : z;
    case Op::kMin:          return min_or_nan(x, y);
    case Op::kMax:          return max_or_nan(x, y);
    case Op::kClamp:        return min_or_nan(max_or_nan(x, y), z);
    case Op::kRelu:         return max_or_nan(x, 0);
    case Op::kAbs:          return std::abs(x);
    case Op::kExp:          return std::exp(x);
    case Op::kLog:          return std::log(x);
    case Op::kSqrt:         return std::sqrt(x);
    case Op::kTanh:         return std::tanh(x);
    case Op::kErf:          return std::erf(x);
    case Op::kSigmoid:      return sigmoid(x);
    case Op::kSilu:         return x * sigmoid(x);
    case Op::kGelu:         return x / 2 * std::erfc(-x / sqrt2);
    case Op::kGeluTanh:     return x * sigmoid(2 * sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x));
    default:                TW_UNREACHABLE();
  }
  // clang-format on
}

}  // namespace

bool Epilogue::is_identity() const { return nodes.back().op == Op::kAccumulator && nodes.back().index == 0; }

int Epilogue::accumulators() const {
  return std::ranges::any_of(nodes, [](const Node& n) { return n.op == Op::kAccumulator && n.index == 1; })
             ? 2
             : 1;
}

Epilogue parse_epilogue(std::string_view text) {
  if (text.size() > kMaxEpilogueLength) {
    throw UserError("the epilogue has {} characters; the limit is {}", text.size(), kMaxEpilogueLength);
  }
  return Parser(text).parse();
}

std::string_view name_of(Op op) {
  const Syntax* syntax = std::ranges::find(kSyntax, op, &Syntax::op);
  TW_CHECK(syntax != std::end(kSyntax));
  return syntax->text;
}

std::string to_string(const Epilogue& epilogue) {
  return print(epilogue, epilogue.nodes.size() - 1, kComparison);
}

double evaluate(const Epilogue& epilogue, std::span<const double> accumulators,
                std::span<const double> inputs) {
  TW_CHECK(epilogue.nodes.size() <= kMaxEpilogueNodes && inputs.size() >= epilogue.inputs.size());
  std::array<double, kMaxEpilogueNodes> values;  // This runs once an element, so it does not allocate.
  size_t count = 0;
  for (const Node& node : epilogue.nodes) {
    const auto operand = [&](size_t i) { return i < node.operands.size() ? values[node.operands[i]] : 0; };
    values[count++] = node.op == Op::kAccumulator ? accumulators[node.index]
                      : node.op == Op::kInput     ? inputs[node.index]
                      : node.op == Op::kConstant  ? node.constant
                                                  : apply(node.op, operand(0), operand(1), operand(2));
  }
  return values[count - 1];
}

}  // namespace tw
