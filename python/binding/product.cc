#include "binding/product.h"

#include <algorithm>
#include <array>
#include <utility>

namespace tw::python {

Product::Product(Device& device, bool on_host, const Problem& problem, const Choices& choices,
                 std::vector<int> slots, std::vector<std::vector<int64_t>> offsets)
    : executable_(prepare(device, problem, choices)),
      on_host_(on_host),
      slots_(std::move(slots)),
      offsets_(std::move(offsets)) {}

int64_t Product::workspace_bytes() const { return on_host_ ? 0 : executable_->workspace_bytes(); }

void Product::launch(std::span<const uint64_t> values, Address workspace, Stream stream) const {
  TW_CHECK(values.size() == slots_.size());
  if (offsets_.size() > 1) refuse_overlap_across_launches(values);
  std::array<uint64_t, kMaxArguments> storage{};
  const std::span arguments(storage.data(), kFirstInput + executable_->problem().inputs.size());
  arguments[kSlotWorkspace] = workspace;
  for (const std::vector<int64_t>& offsets : offsets_) {
    for (size_t i = 0; i < slots_.size(); ++i) arguments[slots_[i]] = values[i] + offsets[i];
    if (on_host_ && !executable_->device().is_simulator()) {
      launch_on_copies(arguments);
    } else {
      executable_->launch(arguments, stream);
    }
  }
}

// Each launch checks its own operands, but one launch could still write what a later one reads.
void Product::refuse_overlap_across_launches(std::span<const uint64_t> values) const {
  const auto index_of = [&](const Footprint& f) {
    return std::ranges::find(slots_, f.slot) - slots_.begin();
  };
  const auto bounds = [&](const Footprint& f) {
    const auto i = index_of(f);
    const auto [low, high] =
        std::ranges::minmax_element(offsets_, {}, [&](const auto& row) { return row[i]; });
    return std::pair(values[i] + f.lowest + (*low)[i], values[i] + f.lowest + (*high)[i] + f.bytes);
  };
  const std::vector<Footprint> footprints = footprints_of(executable_->problem());
  const Footprint& out = footprints.front();
  const auto [out_begin, out_end] = bounds(out);
  for (const Footprint& other : std::span(footprints).subspan(1)) {
    const auto [begin, end] = bounds(other);
    if (out.bytes == 0 || other.bytes == 0 || end <= out_begin || out_end <= begin) continue;
    const auto i = index_of(other), o = index_of(out);
    const bool in_step = std::ranges::all_of(offsets_, [&](const auto& row) { return row[i] == row[o]; });
    if (other.slot < kFirstInput || values[i] != values[o] || !in_step) {
      throw UserError("the output may overlap {}; give it memory of its own", other.name);
    }
  }
}

void Product::launch_on_copies(std::span<uint64_t> arguments) const {
  Device& gpu = executable_->device();
  const Problem& problem = executable_->problem();
  const std::vector<Footprint> footprints = footprints_of(problem);
  const Footprint& out = footprints.front();
  if (out.bytes == 0) return;
  void* const result = reinterpret_cast<void*>(arguments[kSlotOut] + out.lowest);
  // Gaps in the output, and rows in no group, must come back as they were.
  const bool all_written =
      problem.groups == 0 && out.bytes == problem.batch * problem.m * problem.n * size_of(out.type);
  std::vector<DeviceMemory> copies;
  for (const Footprint& operand : footprints) {
    if (operand.bytes == 0) continue;
    const Address from = arguments[operand.slot] + operand.lowest;
    const Address misalignment = from % 16;  // Kept, since the plan was made for it.
    const Address to = copies.emplace_back(gpu, operand.bytes + misalignment).address() + misalignment;
    if (&operand != &out || !all_written) gpu.upload(to, reinterpret_cast<const void*>(from), operand.bytes);
    arguments[operand.slot] = to - operand.lowest;
  }
  executable_->launch(arguments);
  gpu.download(result, arguments[kSlotOut] + out.lowest, out.bytes);
}

}  // namespace tw::python
