// For people who read CUDA: gives names to long and to repeated values, and uses the names that are in scope.
//
//   let rank = cluster_rank()                        let rank = cluster_rank()
//   let again = cluster_rank()                 =>    let address = base + rank * 64 + i % 2 * 32 + 8
//   load(base + again * 64 + i % 2 * 32 + 8)         load(address)

#include "passes/passes.h"
#include "passes/queries.h"

namespace tw::ir {
namespace {

constexpr int kLong = 6;  // Operations.
constexpr int kLongIfRepeated = 3;

class Namer {
 public:
  explicit Namer(const Kernel& kernel) : hints_(kernel.hints) {}

  Block run(Block block) {
    const auto outer = known_;
    Block out;
    for (Statement& statement : block) {
      uses_.clear();
      for_each_expr(statement, [&](const Expr& e) { count_uses(e); });
      const bool loops = std::holds_alternative<While>(statement) || std::holds_alternative<For>(statement);
      for_each_expr(statement, [&](Expr& e) { e = shorten(e, loops ? nullptr : &out); });
      if (auto* execute = std::get_if<Execute>(&statement)) name_operands(*execute, out);
      std::erase_if(known_, [](const auto& entry) { return entry.first->pinned; });
      for_each_block(statement, [&](Block& inner) { inner = run(std::move(inner)); });
      const Let* let = std::get_if<Let>(&statement);
      if (let != nullptr && let->value->op == Op::kVariable && let->value->facts == let->variable->facts) {
        known_[let->variable] = let->value;
        continue;
      }
      if (let != nullptr && !let->value->pinned && !is_leaf(let->value)) known_[let->value] = let->variable;
      out.push_back(std::move(statement));
    }
    known_ = outer;
    return out;
  }

 private:
  void count_uses(const Expr& e) {
    if (uses_[e]++ > 0) return;
    for (const Expr& operand : e->operands) count_uses(operand);
  }

  // New lets go to `out`, if there is a place for them.
  Expr shorten(const Expr& e, Block* out) {
    Expr shorter =
        map_operands(e, [&](const Expr& x) { return shorten(x, e->op == Op::kRead ? nullptr : out); });
    if (const auto found = known_.find(shorter); found != known_.end()) return found->second;
    const auto hint = hints_.find(e);
    const bool hinted = hint != hints_.end();
    const int operations = operations_in(shorter);
    const bool deserves = (hinted && operations >= kLong) || (uses_[e] > 1 && operations >= kLongIfRepeated);
    return deserves && out != nullptr ? name(hinted ? hint->second : "value", shorter, *out) : shorter;
  }

  void name_operands(Execute& execute, Block& out) {
    for (size_t i = 0; i < execute.operands.size(); ++i) {
      Expr& operand = execute.operands[i];
      if (operations_in(operand) >= kLong)
        operand = name(execute.instruction->operands[i].name, operand, out);
    }
  }

  Expr name(const std::string& name, const Expr& value, Block& out) {
    const Expr named = local(name, value->type, value->facts, --serial_, value->depth);
    out.emplace_back(Let{named, value});
    return known_[value] = named;
  }

  const std::unordered_map<Expr, std::string>& hints_;
  std::unordered_map<Expr, Expr> known_;  // The variables that hold these values.
  std::unordered_map<Expr, int> uses_;    // In this statement.
  int serial_ = INT32_MAX;                // Counts down, far above all other serials.
};

}  // namespace

Kernel name_values(Kernel kernel) {
  kernel.body = Namer(kernel).run(std::move(kernel.body));
  return kernel;
}

}  // namespace tw::ir
