#pragma once

#include <optional>

#include "runtime/device.h"

namespace tw {

// 0 if there is no usable driver.
int gpu_count();

// Throws a DeviceError that says why, if there is no such GPU. Work runs in its primary context.
Device& gpu(int ordinal);

// The GPU of the calling thread's current context, else 0.
int current_gpu();

// The GPU that can use this address. Nothing for ordinary host memory.
std::optional<int> gpu_holding(Address address);

// Managed memory, and pinned host memory.
bool is_visible_to_every_gpu(Address address);

// The newest CUDA that the driver supports, such as "13.0". Throws a DeviceError if there is no driver.
std::string driver_version();

bool is_capturing(Stream stream);

// Makes a GPU's context the thread's current one, and at its end restores the one before.
class ContextScope {
 public:
  explicit ContextScope(const Device& gpu);
  ContextScope(const ContextScope&) = delete;
  ~ContextScope();

 private:
  bool pushed_ = false;
};

}  // namespace tw
