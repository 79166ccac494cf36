#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace tw {

// Replaces $0, $1, ... in an instruction's text with operand(0), operand(1), ..., and $r with operand(-1).
std::string fill_operands(std::string_view text, const std::function<std::string(int)>& operand);

// On one line and in ASCII, as ptxas needs a comment to be.
std::string comment_text(std::string text);

}  // namespace tw
