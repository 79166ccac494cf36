#include "fuzz.h"
#include "ptx/diff.h"
#include "ptx/reader.h"

// Whatever is read can be inspected, has each instruction in one region, and does not differ from itself.
void tw::fuzz(std::string_view input) {
  const auto module = unless_refused([&] { return ptx::read_module(input); });
  if (!module) return;
  for (const ptx::Kernel& kernel : module->kernels) {
    const auto analysis = unless_refused([&] { return ptx::analyze(*module, kernel); });
    if (!analysis) continue;
    int instructions = 0;
    for (const ptx::Region& region : analysis->regions) instructions += region.instructions;
    TW_CHECK(instructions == std::ssize(kernel.instructions));
    TW_CHECK(!to_string(*analysis).empty() && diff(*analysis, *analysis).empty());
  }
}
