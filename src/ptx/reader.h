#pragma once

#include <cstddef>
#include <string_view>

#include "ptx/module.h"

namespace tw::ptx {

inline constexpr size_t kMaxTextBytes = size_t{64} << 20;

// Throws a UserError that starts "FILE:LINE: " if the text is malformed.
Module read_module(std::string_view text, std::string_view file = "ptx");

}  // namespace tw::ptx
