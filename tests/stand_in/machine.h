#pragma once

// The state behind the stand-in driver's entry points.

#include <deque>
#include <functional>
#include <map>
#include <memory>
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
  kContextIsDestroyed = 709,
  kNotSupported = 801,
  kCaptureUnsupported = 900,
  kCaptureInvalidated = 901,
  kInvalidClusterSize = 912,
};

inline void require(bool condition, cu::Result code = kInvalidValue) {
  if (!condition) throw Failure{code};
}

struct Gpu;

struct Context {
  Gpu* gpu;
  uint64_t id = 0;  // 0 while it is destroyed.
};

struct Gpu {
  int ordinal;
  Target target;
  std::vector<int> gpcs;  // The SMs of each.
  Context primary{this};
};

struct Pool {
  const Gpu* gpu;
  uint64_t primary_id;  // It does not serve after a reset.
};

struct Allocation {
  size_t bytes;
  const Gpu* gpu;
  bool is_pooled = false;  // Such memory outlives a reset.
};

struct Work {
  std::function<void()> run;
  double ms = 0;
};

struct Graph {
  uint64_t id;
  std::vector<Work> works;
  std::vector<std::shared_ptr<void>> user_objects;
  bool allocates = false;
};

struct Queue {
  const Context* context;
  std::optional<Graph> capture;
  bool spoiled = false;
};

struct Machine {
  std::recursive_mutex mutex;  // Held by every entry point.
  std::deque<Gpu> gpus;
  uint64_t last_id = 0;  // Of contexts and captures.
  std::map<cu::Pointer, Allocation> allocations;
  double clock_ms = 0;
  StandInCounts counts;
};
inline Machine& machine = *new Machine;

struct Thread {
  std::vector<Context*> contexts;
  Queue* capturing = nullptr;
  int capture_mode = 0;
};
inline thread_local Thread this_thread;

inline Context& current_context() {
  require(!this_thread.contexts.empty(), kInvalidContext);
  require(this_thread.contexts.back()->id != 0, kContextIsDestroyed);
  return *this_thread.contexts.back();
}

inline Gpu& current_gpu() { return *current_context().gpu; }

inline const Context& context_of(cu::Handle stream) {
  return stream ? *static_cast<Queue*>(stream)->context : current_context();
}

inline bool is_capturing(cu::Handle stream) { return stream && static_cast<Queue*>(stream)->capture; }

// For a call that a capture on this thread forbids, and does not survive.
inline void forbid_in_capture() {
  if (!this_thread.capturing || this_thread.capture_mode == cu::kCaptureRelaxed) return;
  this_thread.capturing->spoiled = true;
  throw Failure{kCaptureUnsupported};
}

inline void submit(cu::Handle stream, Work work) {
  auto* queue = static_cast<Queue*>(stream);
  require(context_of(stream).gpu == &current_gpu(), kInvalidHandle);
  if (queue && queue->capture) return queue->capture->works.push_back(std::move(work));
  work.run();
  machine.clock_ms += work.ms;
}

cu::Result guarded(const auto& body) {
  const std::lock_guard lock(machine.mutex);
  try {
    body();
    return cu::kSuccess;
  } catch (const Failure& failure) {
    ++machine.counts.failed_calls;
    return failure.code;
  }
}

}  // namespace tw::stand_in

// Defines an entry point, whose body returns nothing and may throw a Failure.
#define TW_ENTRY(name, parameters, ...)                                      \
  extern "C" [[gnu::visibility("default")]] tw::cu::Result name parameters { \
    return tw::stand_in::guarded([&] __VA_ARGS__);                           \
  }
