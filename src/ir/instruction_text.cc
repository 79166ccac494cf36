#include "ir/instruction_text.h"

#include <algorithm>
#include <charconv>

namespace tw::ir {

std::string fill_operands(std::string_view text, const std::function<std::string(int)>& operand) {
  std::string result;
  for (size_t mark = text.find('$'); mark != std::string_view::npos; mark = text.find('$')) {
    result += text.substr(0, mark);
    text.remove_prefix(mark + 1);
    int index = -1;
    const size_t digits = std::from_chars(text.data(), text.data() + text.size(), index).ptr - text.data();
    const size_t length = text.starts_with('r') ? 1 : digits;
    result += length > 0 ? operand(index) : "$";
    text.remove_prefix(length);
  }
  return result += text;
}

bool is_one_instruction(const Instruction& instruction) {
  const std::string& text = instruction.ptx;
  return !text.starts_with('{') && !text.starts_with('@') && std::ranges::count(text, ';') <= 1;
}

}  // namespace tw::ir
