#include "problem/epilogue.h"

#include <array>

#include "fuzz.h"

// The canonical text parses back to itself.
void tw::fuzz(std::string_view input) {
  const auto epilogue = unless_refused([&] { return parse_epilogue(input); });
  if (!epilogue) return;
  const std::array<double, kMaxEpilogueInputs> values = {1.5, -2, 3};
  evaluate(*epilogue, values, values);
  const std::string text = to_string(*epilogue);
  if (text.size() <= kMaxEpilogueLength) TW_CHECK(to_string(parse_epilogue(text)) == text);
}
