#include "plan/target.h"

#include "support/error.h"

namespace tw {
namespace {

// T4, A100, A10, L40S, H100, B200 and RTX 5090.
constexpr Target kTargets[] = {{75, 40, 65536},   {80, 108, 166912},  {86, 72, 101376},  {89, 142, 101376},
                               {90, 132, 232448}, {100, 148, 232448}, {120, 170, 101376}};

}  // namespace

std::string Target::name() const { return fmt::format("sm_{}", sm); }

Target parse_target(std::string_view name) {
  std::string known;
  for (const Target& target : kTargets) {
    if (name == target.name() || name == target.name() + "a") return target;
    known += (known.empty() ? "" : ", ") + target.name();
  }
  throw UserError("unknown architecture '{}'; use one of {}", name, known);
}

}  // namespace tw
