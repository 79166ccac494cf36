// Lifts what does not change out of inner loops, as far as a budget of registers allows. The constant of a
// sum stays behind: it is free in an address, and what is left is shared by many.
//
//   for k ... {                                      let a_base = base + lane * 4
//     load(base + lane * 4 + k * 64)           =>    for k ... {
//     load(base + lane * 4 + k * 64 + 128)             load(a_base + k * 64)
//   }                                                  load(a_base + k * 64 + 128)
//                                                    }

#include <algorithm>
#include <unordered_set>

#include "passes/passes.h"
#include "passes/substitute.h"

namespace tw::ir {
namespace {

constexpr int kRegisterBudget = 40;

int registers_of(const Expr& e) { return e->type == Type::kI64 ? 2 : 1; }

bool is_rolled(const For* loop) { return loop != nullptr && loop->kind == For::Kind::kRolled; }

// A loop that deals work out to blocks. Its body is long, so what it would hoist is cheap to repeat.
bool strides_over_grid(const For& loop) {
  return loop.step->op != Op::kConstant || !(loop.begin % loop.step).is(0);
}

bool has_loop_of_unknown_length(const Block& block) {
  return std::ranges::any_of(block, [](const Statement& statement) {
    const For* loop = std::get_if<For>(&statement);
    bool found = is_rolled(loop) && (loop->end - loop->begin)->op != Op::kConstant;
    for_each_block(statement,
                   [&](const Block& inner) { found = found || has_loop_of_unknown_length(inner); });
    return found;
  });
}

// A branch that only guards an access. Any other may run seldom, and must hold no register meanwhile.
bool is_guard(const If& branch) {
  return branch.then_body.size() == 1 && std::holds_alternative<Execute>(branch.then_body[0]) &&
         branch.else_body.size() <= 1;
}

// Whether lifting `e` saves nothing, as the instruction that uses it can do its work.
bool is_free(const Expr& e) {
  if (e->op == Op::kConstant || e->op == Op::kVariable) return true;
  const bool scales = e->op == Op::kMul && e.operand(1)->op == Op::kConstant;
  return (scales || e->op == Op::kCast || e->op == Op::kNot) && is_free(e.operand(0));
}

// Hoists from one loop.
class LoopHoister {
 public:
  LoopHoister(const Kernel& kernel, int& serial) : hints_(kernel.hints), serial_(serial) {}

  void run(For& loop, Block& before) {
    varying_.insert(loop.variable);
    lift_lets(loop.body, before);
    search(loop.body);
    Substitution names;
    for (const Candidate& candidate : choose()) {
      const Expr& value = candidate.value;
      const Expr name = local(candidate.name, value->type, value->facts, --serial_, value->depth);
      before.emplace_back(Let{name, names.apply(value)});
      names.set(value, name);
    }
    names.apply(loop.body);
  }

 private:
  struct Candidate {
    Expr value;
    std::string name;
    int saving = 0;
  };

  void lift_lets(Block& body, Block& before) {
    Block kept;
    for (Statement& statement : body) {
      const Let* let = std::get_if<Let>(&statement);
      const bool lifts = let != nullptr && is_invariant(let->value) && spend(let->value);
      if (!lifts) note_variables(statement);
      (lifts ? before : kept).push_back(std::move(statement));
    }
    body = std::move(kept);
  }

  void note_variables(const Statement& statement) {
    if (const Let* let = std::get_if<Let>(&statement)) varying_.insert(let->variable);
    if (const For* loop = std::get_if<For>(&statement)) varying_.insert(loop->variable);
    for_each_block(statement, [&](const Block& inner) {
      for (const Statement& each : inner) note_variables(each);
    });
  }

  bool is_invariant(const Expr& e) {
    if (e->pinned || varying_.contains(e)) return false;
    if (e->operands.empty() || invariant_.contains(e)) return true;
    const bool invariant = std::ranges::all_of(e->operands, [&](const Expr& x) { return is_invariant(x); });
    (invariant ? invariant_ : varying_).insert(e);
    return invariant;
  }

  void search(const Block& block) {
    for (const Statement& statement : block) {
      for_each_expr(statement, [&](const Expr& e) { search(e, nullptr); });
      const If* branch = std::get_if<If>(&statement);
      if (branch == nullptr || is_guard(*branch))
        for_each_block(statement, [&](const Block& b) { search(b); });
    }
  }

  void search(const Expr& e, const std::string* hint) {
    if (is_free(e) || e->op == Op::kRead || !searched_.insert(e).second) return;
    const auto own = hints_.find(e);
    if (own != hints_.end()) hint = &own->second;
    if (!is_invariant(e) || (e->op == Op::kAdd && e.operand(1)->op == Op::kConstant)) {
      for (const Expr& operand : e->operands) search(operand, hint);
    } else {
      candidates_.push_back({e, own != hints_.end() ? *hint : name_for_part(e, hint), operations(e)});
    }
  }

  static int operations(const Expr& e) {
    int count = e->op == Op::kConstant || e->op == Op::kVariable ? 0 : registers_of(e);
    for (const Expr& operand : e->operands) count += operations(operand);
    return count;
  }

  // The candidates that save most for their registers, in the order that they were found.
  std::vector<Candidate> choose() {
    std::vector<Candidate> ranked = candidates_;
    std::ranges::stable_sort(ranked, std::greater(),
                             [](const Candidate& c) { return c.saving / registers_of(c.value); });
    std::unordered_set<Expr> chosen;
    for (const Candidate& candidate : ranked) {
      if (spend(candidate.value)) chosen.insert(candidate.value);
    }
    std::erase_if(candidates_, [&](const Candidate& c) { return !chosen.contains(c.value); });
    return candidates_;
  }

  bool spend(const Expr& e) {
    if (registers_of(e) > budget_) return false;
    budget_ -= registers_of(e);
    return true;
  }

  const std::unordered_map<Expr, std::string>& hints_;
  int& serial_;
  int budget_ = kRegisterBudget;
  std::unordered_set<Expr> varying_;
  std::unordered_set<Expr> invariant_;
  std::unordered_set<Expr> searched_;
  std::vector<Candidate> candidates_;
};

// Outer loops go first, so that a value moves once, as far as it can.
void hoist_block(const Kernel& kernel, Block& block, int& serial) {
  Block result;
  for (Statement& statement : block) {
    For* loop = std::get_if<For>(&statement);
    if (is_rolled(loop) && !strides_over_grid(*loop) && !has_loop_of_unknown_length(loop->body)) {
      LoopHoister(kernel, serial).run(*loop, result);
    }
    for_each_block(statement, [&](Block& inner) { hoist_block(kernel, inner, serial); });
    result.push_back(std::move(statement));
  }
  block = std::move(result);
}

}  // namespace

Kernel hoist(Kernel kernel) {
  int serial = 0;  // Counts down, as all other serials count up.
  hoist_block(kernel, kernel.body, serial);
  return kernel;
}

}  // namespace tw::ir
