#pragma once

#include <string>

#include "support/error.h"

namespace tw {

// The message of the UserError that `action` throws.
std::string refusal(const auto& action) {
  try {
    action();
  } catch (const UserError& error) {
    return error.what();
  }
  return "(accepted)";
}

}  // namespace tw

#define EXPECT_REFUSED(action, words) \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, words, ::tw::refusal([&] { action; }))
