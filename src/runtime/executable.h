#pragma once

#include <span>
#include <string>
#include <vector>

#include "plan/plan.h"
#include "runtime/device.h"
#include "runtime/footprint.h"

namespace tw {

// A call's addresses and scalars, indexed by Slot: kFirstInput + problem.inputs.size() of them. An address is
// that of element (0, 0) of the first matrix. A scalar is the bits of an f32. Unused slots are 0.
using Arguments = std::span<const uint64_t>;

inline constexpr size_t kMaxArguments = 64;
inline constexpr int kWorkspaceAlignment = 256;

// A plan, compiled for a device, with all that does not depend on addresses worked out.
class Executable {
 public:
  Executable(Device& device, const Plan& plan, std::span<const std::string> disabled_passes = {});

  Device& device() const { return *device_; }
  const Problem& problem() const { return problem_; }
  const Schedule& schedule() const { return schedule_; }
  int64_t workspace_bytes() const { return workspace_bytes_; }

  // Puts the product in `stream`, from any thread, allocating nothing on the host. If workspace is needed and
  // its slot is 0, it is borrowed from the device. Throws a UserError for an address that is null or less
  // aligned than planned, and for an output that overlaps an operand (other than being exactly an input).
  void launch(Arguments arguments, Stream stream = nullptr) const;

 private:
  void check_addresses(Arguments arguments) const;

  Device* device_;
  Problem problem_;
  Schedule schedule_;
  int64_t workspace_bytes_ = 0;
  std::vector<Footprint> footprints_;  // The output's is first.
  std::vector<Step> steps_;
};

}  // namespace tw
