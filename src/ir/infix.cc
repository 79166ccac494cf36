#include "ir/infix.h"

#include "support/error.h"

namespace tw::ir {
namespace {

// If `e` reads as a negative term, what it subtracts.
std::optional<Expr> subtrahend(const Expr& e) {
  if (e.as_constant().value_or(0) < 0) return e * -1;
  if (e->op != Op::kMul || e.operand(1).as_constant().value_or(0) >= 0) return std::nullopt;
  return e.operand(0) * (e.operand(1) * -1);
}

struct Writer {
  const Speller& speller;

  Infix binary(const Expr& a, const char* symbol, const Expr& b, Infix::Level level) const {
    return {fmt::format("{} {} {}", write(a).at(level), symbol, write(b).at(level + 1)), level};
  }

  // Few readers know how these bind, so an operand is in parentheses unless it binds as tightly as `least`.
  Infix guarded(const Expr& e, const char* symbol, Infix::Level level, Infix::Level least) const {
    const auto side = [&](const Expr& operand) {
      return write(operand).at(operand->op == e->op && level == Infix::kLogic ? level : least);
    };
    return {fmt::format("{} {} {}", side(e.operand(0)), symbol, side(e.operand(1))), level};
  }

  Infix sum(const Expr& a, const Expr& b) const {
    if (const auto negated = subtrahend(b)) return binary(a, "-", *negated, Infix::kSum);
    if (const auto negated = subtrahend(a)) return binary(b, "-", *negated, Infix::kSum);
    return binary(a, "+", b, Infix::kSum);
  }

  Infix comparison(const Expr& e, bool negated) const {
    const Expr& a = e.operand(0);
    const Expr& b = e.operand(1);
    if (e->op == Op::kEqual) return binary(a, negated ? "!=" : "==", b, Infix::kComparison);
    if (a->op == Op::kConstant) return binary(b, negated ? "<=" : ">", a, Infix::kComparison);
    return binary(a, negated ? ">=" : "<", b, Infix::kComparison);
  }

  Infix write(const Expr& e) const {
    if (auto spelled = speller(e)) return *std::move(spelled);
    switch (e->op) {
      case Op::kConstant:
        return {e->type == Type::kBool ? fmt::format("{}", e.is(1)) : std::to_string(e->value)};
      case Op::kAdd:
        return sum(e.operand(0), e.operand(1));
      case Op::kMul:
        if (e.operand(1).is(-1)) return {"-" + write(e.operand(0)).at(Infix::kPrimary), Infix::kProduct};
        return binary(e.operand(0), "*", e.operand(1), Infix::kProduct);
      case Op::kDiv:
      case Op::kMod:
        return binary(e.operand(0), e->op == Op::kDiv ? "/" : "%", e.operand(1), Infix::kProduct);
      case Op::kMin:
      case Op::kMax:
        return to_call(e->op == Op::kMin ? "min" : "max", e->operands, speller);
      case Op::kXor:
      case Op::kBitAnd:
        return guarded(e, e->op == Op::kXor ? "^" : "&", Infix::kBitwise, Infix::kPrimary);
      case Op::kShiftRight:
        return guarded(e, ">>", Infix::kBitwise, Infix::kPrimary);
      case Op::kAnd:
      case Op::kOr:
        return guarded(e, e->op == Op::kAnd ? "&&" : "||", Infix::kLogic, Infix::kComparison);
      case Op::kLess:
      case Op::kEqual:
        return comparison(e, false);
      case Op::kNot:
        if (e.operand(0)->op == Op::kLess || e.operand(0)->op == Op::kEqual)
          return comparison(e.operand(0), true);
        return {"!" + write(e.operand(0)).at(Infix::kPrimary)};
      case Op::kSelect:
        return {fmt::format("{} ? {} : {}", write(e.operand(0)).at(Infix::kLogic),
                            write(e.operand(1)).at(Infix::kLogic), write(e.operand(2)).text),
                Infix::kChoice};
      default:
        TW_UNREACHABLE();
    }
  }
};

}  // namespace

Infix to_infix(const Expr& e, const Speller& speller) { return Writer{speller}.write(e); }

Infix to_call(const std::string& name, std::span<const Expr> arguments, const Speller& speller) {
  std::string list;
  for (const Expr& argument : arguments)
    list += (list.empty() ? "" : ", ") + to_infix(argument, speller).text;
  return {name + "(" + list + ")"};
}

}  // namespace tw::ir
