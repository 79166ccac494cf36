#pragma once

#include <algorithm>
#include <string>

namespace tw {

// On one line and in ASCII, as ptxas needs a comment to be. A backslash would join a line of C++ to the next.
inline std::string comment_text(std::string text) {
  std::ranges::replace_if(text, [](char c) { return c < ' ' || c > '~' || c == '\\'; }, '?');
  return text;
}

}  // namespace tw
