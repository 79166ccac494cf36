#include "fuzz.h"
#include "ptx/reader.h"

void tw::fuzz(std::string_view input) {
  unless_refused([&] { return ptx::read_module(input); });
}
