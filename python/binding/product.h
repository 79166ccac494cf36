#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/dispatch.h"

namespace tw::python {

// One Python call, compiled. Batch dimensions that no single stride describes become a loop over launches.
class Product {
 public:
  // A call's values are its addresses and scalars in the caller's order. `slots` says where each goes, and
  // each row of `offsets` is a launch: the bytes to add to each value.
  Product(Device& device, bool on_host, const Problem& problem, const Choices& choices,
          std::vector<int> slots, std::vector<std::vector<int64_t>> offsets);

  // What the caller should allocate for `launch`.
  int64_t workspace_bytes() const;

  // Host arrays are copied to the GPU and back before this returns.
  void launch(std::span<const uint64_t> values, Address workspace, Stream stream) const;

 private:
  void refuse_overlap_across_launches(std::span<const uint64_t> values) const;
  void launch_on_copies(std::span<uint64_t> arguments) const;

  std::shared_ptr<const Executable> executable_;
  bool on_host_;
  std::vector<int> slots_;
  std::vector<std::vector<int64_t>> offsets_;
};

}  // namespace tw::python
