#pragma once

// The state behind the stand-in driver's entry points.

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "plan/target.h"
#include "runtime/driver.h"
#include "stand_in/stand_in.h"

namespace tw::stand_in {

// Thrown for a CUresult.
struct Failure {
  cu::Result code;
};

enum : int {
  kInvalidValue = 1,
  kOutOfMemory = 2,
  kNoDevice = 100,
  kInvalidDevice = 101,
  kInvalidContext = 201,
  kInvalidPtx = 218,
  kUnsupportedPtxVersion = 222,
  kInvalidHandle = 400,
  kIllegalAddress = 700,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
  kInvalidClusterSize = 912,
};

inline void require(bool condition, cu::Result code = kInvalidValue) {
  if (!condition) throw Failure{code};
}

// A GPU. Its address serves as the handle of its context and of its pool.
struct Gpu {
  int ordinal;
  Target target;
};

struct Allocation {
  size_t bytes;
  const Gpu* gpu;
};

struct Work {
  std::function<void()> run;
  double ms = 0;
};

struct Queue {
  const Gpu* gpu;
  std::optional<std::vector<Work>> capture;
  bool spoiled = false;
};

struct Machine {
  std::recursive_mutex mutex;  // Held by every entry point.
  std::vector<Gpu> gpus;
  std::map<cu::Pointer, Allocation> allocations;
  double clock_ms = 0;
  StandInCounts counts;
};
inline Machine& machine = *new Machine;

struct Thread {
  std::vector<Gpu*> contexts;
  Queue* capturing = nullptr;
  int capture_mode = 0;
};
inline thread_local Thread this_thread;

inline Gpu& current_gpu() {
  require(!this_thread.contexts.empty(), kInvalidContext);
  return *this_thread.contexts.back();
}

// For a call that a capture on this thread forbids, and does not survive.
inline void forbid_in_capture() {
  if (!this_thread.capturing || this_thread.capture_mode == cu::kCaptureRelaxed) return;
  this_thread.capturing->spoiled = true;
  throw Failure{kCaptureUnsupported};
}

inline void submit(cu::Handle stream, Work work) {
  auto* queue = static_cast<Queue*>(stream);
  require((queue ? queue->gpu : &current_gpu()) == &current_gpu(), kInvalidHandle);
  if (queue && queue->capture) return queue->capture->push_back(std::move(work));
  work.run();
  machine.clock_ms += work.ms;
}

cu::Result guarded(const auto& body) {
  const std::lock_guard lock(machine.mutex);
  try {
    body();
    return cu::kSuccess;
  } catch (const Failure& failure) {
    return failure.code;
  }
}

}  // namespace tw::stand_in

// Defines an entry point, whose body returns nothing and may throw a Failure.
#define TW_ENTRY(name, parameters, ...)                                      \
  extern "C" [[gnu::visibility("default")]] tw::cu::Result name parameters { \
    return tw::stand_in::guarded([&] __VA_ARGS__);                           \
  }
