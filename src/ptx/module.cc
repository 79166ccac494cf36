#include "ptx/module.h"

#include <algorithm>

#include "support/error.h"

namespace tw::ptx {

bool Instruction::has(std::string_view modifier) const {
  return std::ranges::find(modifiers, modifier) != modifiers.end();
}

std::string Instruction::mnemonic() const {
  std::string text = opcode;
  for (const std::string& modifier : modifiers) text.append(".").append(modifier);
  return text;
}

int64_t Kernel::parameter_bytes() const {
  return parameters.empty() ? 0 : parameters.back().offset + parameters.back().bytes;
}

const Kernel& Module::kernel(std::string_view name) const {
  if (kernels.empty()) throw UserError("{} has no kernel (.entry)", file);
  if (name.empty() && kernels.size() == 1) return kernels[0];
  std::string names;
  for (const Kernel& candidate : kernels) {
    if (candidate.name == name) return candidate;
    names.append(names.empty() ? "" : ", ").append(candidate.name);
  }
  if (name.empty()) throw UserError("{} has {} kernels; name one of: {}", file, kernels.size(), names);
  throw UserError("{} has no kernel '{}'; it has: {}", file, name, names);
}

int type_bytes(std::string_view type) {
  constexpr std::pair<std::string_view, int> kSizes[] = {
      {"b8", 1},   {"u8", 1},  {"s8", 1},  {"b16", 2}, {"u16", 2},  {"s16", 2},   {"f16", 2},
      {"bf16", 2}, {"b32", 4}, {"u32", 4}, {"s32", 4}, {"f32", 4},  {"f16x2", 4}, {"bf16x2", 4},
      {"b64", 8},  {"u64", 8}, {"s64", 8}, {"f64", 8}, {"b128", 16}};
  for (const auto& [name, bytes] : kSizes) {
    if (name == type) return bytes;
  }
  return 0;
}

}  // namespace tw::ptx
