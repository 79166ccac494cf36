// Devices, contexts, memory, streams, events and graphs.

#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <sstream>
#include <utility>

#include "stand_in/machine.h"

namespace tw::stand_in {

using cu::Handle;
using cu::Pointer;

namespace {

constexpr size_t kMemoryBytes = size_t{16} << 30;
constexpr size_t kMostReplayed = 16;

using Graph = std::vector<Work>;

std::string setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value ? value : otherwise;
}

Gpu& gpu_at(int ordinal) {
  require(ordinal >= 0 && ordinal < std::ssize(machine.gpus), kInvalidDevice);
  return machine.gpus[ordinal];
}

const Allocation& allocation_of(Pointer address, size_t bytes) {
  const auto after = machine.allocations.upper_bound(address);
  require(after != machine.allocations.begin());
  const auto& [base, allocation] = *std::prev(after);
  require(address + bytes <= base + allocation.bytes);
  return allocation;
}

void* host(Pointer address, size_t bytes) {
  allocation_of(address, bytes);
  current_gpu();
  return reinterpret_cast<void*>(address);
}

Pointer allocate(size_t bytes) {
  require(bytes > 0);
  const Allocation allocation{bytes, &current_gpu()};
  void* memory = nullptr;
  require(bytes <= kMemoryBytes && posix_memalign(&memory, 256, bytes) == 0, kOutOfMemory);
  return machine.allocations.emplace(reinterpret_cast<Pointer>(memory), allocation).first->first;
}

void release(Pointer address) {
  require(machine.allocations.erase(address) == 1);
  std::free(reinterpret_cast<void*>(address));
}

void fill(Pointer to, size_t pitch, unsigned char value, size_t bytes, size_t rows, Handle stream) {
  require(pitch >= bytes);
  char* start = static_cast<char*>(host(to, (rows - 1) * pitch + bytes));
  submit(stream, {[=] {
           for (size_t row = 0; row < rows; ++row) std::memset(start + row * pitch, value, bytes);
         }});
}

Queue& queue_of(Handle stream) {
  require(stream != nullptr, kCaptureUnsupported);
  return *static_cast<Queue*>(stream);
}

bool is_capturing(Handle stream) { return stream && queue_of(stream).capture; }

}  // namespace

StandInCounts counts() {
  const std::lock_guard lock(machine.mutex);
  return machine.counts;
}

// clang-format off
TW_ENTRY(cuDriverGetVersion, (int* version), { *version = std::stoi(setting("STAND_IN_VERSION", "13000")); })
TW_ENTRY(cuInit, (unsigned), {
  std::istringstream list(machine.gpus.empty() ? setting("STAND_IN_GPUS", "90") : "");
  for (std::string sm; std::getline(list, sm, ',');)
    machine.gpus.push_back({static_cast<int>(machine.gpus.size()), {std::stoi(sm), 4, sm == "90" ? 232448 : 65536}});
  require(!machine.gpus.empty(), kNoDevice);
})
TW_ENTRY(cuGetErrorName, (cu::Result code, const char** name), {
  static auto& names = *new std::map<cu::Result, std::string>;
  *name = names.emplace(code, fmt::format("CUDA_ERROR_{}", code)).first->second.c_str();
})
TW_ENTRY(cuGetErrorString, (cu::Result, const char** text), { *text = "the stand-in driver refused"; })

TW_ENTRY(cuDeviceGetCount, (int* count), { *count = static_cast<int>(machine.gpus.size()); })
TW_ENTRY(cuDeviceGet, (int* device, int ordinal), { *device = gpu_at(ordinal).ordinal; })
TW_ENTRY(cuDeviceGetName, (char* name, int size, int device), { std::snprintf(name, size, "Stand-in sm_%d", gpu_at(device).target.sm); })
TW_ENTRY(cuDeviceGetAttribute, (int* value, int which, int device), {
  const Target& target = gpu_at(device).target;
  const std::map<int, int> values = {{cu::kSmCount, target.sm_count}, {cu::kMajor, target.sm / 10},
                                     {cu::kMinor, target.sm % 10}, {cu::kSharedBytesOptIn, target.shared_bytes}};
  require(values.contains(which));
  *value = values.at(which);
})

TW_ENTRY(cuDevicePrimaryCtxRetain, (Handle* context, int device), { *context = &gpu_at(device); })
TW_ENTRY(cuCtxGetCurrent, (Handle* context), { *context = this_thread.contexts.empty() ? nullptr : &current_gpu(); })
TW_ENTRY(cuCtxGetDevice, (int* device), { *device = current_gpu().ordinal; })
TW_ENTRY(cuCtxPushCurrent_v2, (Handle context), { this_thread.contexts.push_back(static_cast<Gpu*>(context)); })
TW_ENTRY(cuCtxPopCurrent_v2, (Handle* context), { *context = &current_gpu(); this_thread.contexts.pop_back(); })

TW_ENTRY(cuPointerGetAttribute, (void* value, int which, Pointer address), {
  require(which == cu::kPointerOrdinal);
  *static_cast<int*>(value) = allocation_of(address, 1).gpu->ordinal;
})
TW_ENTRY(cuMemAlloc_v2, (Pointer* address, size_t bytes), { forbid_in_capture(); *address = allocate(bytes); })
TW_ENTRY(cuMemFree_v2, (Pointer address), { forbid_in_capture(); release(address); })
TW_ENTRY(cuMemGetInfo_v2, (size_t* free, size_t* total), {
  *free = *total = kMemoryBytes;
  for (const auto& [base, allocation] : machine.allocations) *free -= allocation.gpu == &current_gpu() ? allocation.bytes : 0;
})
TW_ENTRY(cuMemcpyHtoD_v2, (Pointer to, const void* from, size_t bytes), { forbid_in_capture(); std::memcpy(host(to, bytes), from, bytes); })
TW_ENTRY(cuMemcpyDtoH_v2, (void* to, Pointer from, size_t bytes), { forbid_in_capture(); std::memcpy(to, host(from, bytes), bytes); })
TW_ENTRY(cuMemcpyDtoDAsync_v2, (Pointer to, Pointer from, size_t bytes, Handle stream), {
  submit(stream, {[=] { std::memcpy(host(to, bytes), host(from, bytes), bytes); }});
})
TW_ENTRY(cuMemsetD8Async, (Pointer to, unsigned char value, size_t bytes, Handle stream), { fill(to, bytes, value, bytes, 1, stream); })
TW_ENTRY(cuMemsetD2D8Async, (Pointer to, size_t pitch, unsigned char value, size_t bytes, size_t rows, Handle stream), {
  fill(to, pitch, value, bytes, rows, stream);
})

TW_ENTRY(cuMemPoolCreate, (Handle* pool, const cu::PoolProperties* properties), { forbid_in_capture(); *pool = &gpu_at(properties->ordinal); })
TW_ENTRY(cuMemPoolSetAttribute, (Handle, int which, void*), { require(which == cu::kPoolReleaseThreshold); })
TW_ENTRY(cuMemAllocFromPoolAsync, (Pointer* address, size_t bytes, Handle pool, Handle), {
  require(pool == &current_gpu());
  *address = allocate(bytes);
})
TW_ENTRY(cuMemFreeAsync, (Pointer address, Handle stream), {
  const std::shared_ptr<void> owner(nullptr, [=](void*) { release(address); });  // A graph keeps its memory.
  submit(stream, {[owner] {}});
})

TW_ENTRY(cuStreamCreate, (Handle* stream, unsigned), { *stream = new Queue{&current_gpu()}; })
TW_ENTRY(cuStreamDestroy_v2, (Handle stream), { delete &queue_of(stream); })
TW_ENTRY(cuStreamSynchronize, (Handle stream), { current_gpu(); require(!is_capturing(stream), kCaptureUnsupported); })
TW_ENTRY(cuStreamIsCapturing, (Handle stream, int* status), { *status = is_capturing(stream); })
TW_ENTRY(cuThreadExchangeStreamCaptureMode, (int* mode), { std::swap(*mode, this_thread.capture_mode); })
TW_ENTRY(cuStreamBeginCapture_v2, (Handle stream, int), { (this_thread.capturing = &queue_of(stream))->capture.emplace(); })
TW_ENTRY(cuStreamEndCapture, (Handle stream, Handle* graph), {
  require(is_capturing(stream));
  Queue& queue = *std::exchange(this_thread.capturing, nullptr);
  Graph captured = *std::exchange(queue.capture, std::nullopt);
  require(!std::exchange(queue.spoiled, false), kCaptureInvalidated);
  *graph = new Graph(std::move(captured));
})

TW_ENTRY(cuGraphInstantiateWithFlags, (Handle* copy, Handle graph, unsigned long long), { *copy = new Graph(*static_cast<Graph*>(graph)); })
TW_ENTRY(cuGraphUpload, (Handle, Handle stream), { submit(stream, {[] {}}); })
TW_ENTRY(cuGraphDestroy, (Handle graph), { delete static_cast<Graph*>(graph); })
TW_ENTRY(cuGraphExecDestroy, (Handle graph), { delete static_cast<Graph*>(graph); })
TW_ENTRY(cuGraphLaunch, (Handle handle, Handle stream), {
  const Graph& graph = *static_cast<Graph*>(handle);
  for (const Work& work : graph) submit(stream, graph.size() <= kMostReplayed ? work : Work{[] {}, work.ms});
})

TW_ENTRY(cuEventCreate, (Handle* event, unsigned), { current_gpu(); *event = new double(); })
TW_ENTRY(cuEventDestroy_v2, (Handle event), { delete static_cast<double*>(event); })
TW_ENTRY(cuEventRecord, (Handle event, Handle stream), { submit(stream, {[=] { *static_cast<double*>(event) = machine.clock_ms; }}); })
TW_ENTRY(cuEventElapsedTime, (float* ms, Handle first, Handle second), {
  *ms = static_cast<float>(*static_cast<double*>(second) - *static_cast<double*>(first));
})
// clang-format on

}  // namespace tw::stand_in

StandInCounts stand_in_counts() { return tw::stand_in::counts(); }
