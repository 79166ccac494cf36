#include "sim/simulator.h"

#include <algorithm>
#include <span>

#include "fuzz.h"
#include "ptx/reader.h"
#include "sim/tensor_map.h"

namespace {

using namespace tw;

// Every pointer is to one buffer, and every tensor map is over it.
sim::Result simulate(const ptx::Module& module) {
  const sim::Program program(module);
  alignas(256) std::array<uint32_t, 1024> memory{};
  const void* const address = memory.data();
  const sim::EncodedTensorMap map =
      sim::encode_tensor_map({sim::TensorType::kF16, 2, address, {64, 32}, {128}, {64, 8}, 128});
  sim::Launch launch{.grid = {2, 1, 1},
                     .block = {128, 1, 1},
                     .dynamic_shared_bytes = 4096,
                     .parameters = std::vector<std::byte>(module.kernel().parameter_bytes()),
                     .buffers = {{"memory", address, sizeof memory, true}},
                     .step_limit = 1000};
  for (const ptx::Variable& parameter : module.kernel().parameters) {
    const auto to = launch.parameters.begin() + parameter.offset;
    if (parameter.bytes == sizeof map) std::ranges::copy(map, to);
    if (parameter.bytes == sizeof address) std::ranges::copy(std::as_bytes(std::span(&address, 1)), to);
  }
  return program.run(launch);
}

}  // namespace

// Whatever is read is refused or runs, touching no memory but what it was given.
void tw::fuzz(std::string_view input) {
  const auto result = unless_refused([&] { return simulate(ptx::read_module(input)); });
  if (!result) return;
  for (const sim::Hazard& hazard : result->hazards) TW_CHECK(hazard.line > 0 && !to_string(hazard).empty());
}
