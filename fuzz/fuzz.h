#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

#include "support/error.h"

namespace tw {

// Each target defines this. Any exception that leaves it is a finding.
void fuzz(std::string_view input);

// What `read` returns, or nothing if it refuses its input in the proper way.
auto unless_refused(const auto& read) -> std::optional<decltype(read())> {
  try {
    return read();
  } catch (const UserError&) {
    return std::nullopt;
  }
}

}  // namespace tw

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  tw::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
