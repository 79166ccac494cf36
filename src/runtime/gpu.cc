#include "runtime/gpu.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <vector>

#include "runtime/driver.h"
#include "runtime/jit.h"
#include "runtime/parameters.h"
#include "runtime/workspace.h"

namespace tw {
namespace {

constexpr int kOldestSm = 75;
constexpr int64_t kWidestPitch = 1 << 30;  // The driver's limit is just under twice this.

void encode_tensor_map(const TensorMapShape& shape, void* base, EncodedTensorMap& map) {
  static constexpr uint32_t kElementStrides[] = {1, 1, 1};
  constexpr int kPromoteTo128Bytes = 2;
  // 0, 32, 64 and 128 bytes are 0 to 3.
  const int swizzle = std::bit_width(static_cast<unsigned>(shape.swizzle_bytes / 32));
  TW_CU(cuTensorMapEncodeTiled, &map, data_type_of(shape), 3, base, shape.extents.data(),
        shape.strides.data(), shape.box.data(), kElementStrides, /*interleave=*/0, swizzle,
        kPromoteTo128Bytes, /*oob_fill=*/0);
}

bool can_launch_dependent(Stream stream) {
  return cu::driver().version >= cu::kFirstWithProgrammaticEdges || !is_capturing(stream);
}

void launch_step(const Step& step, std::span<const uint64_t> arguments, Stream stream) {
  cu::LaunchAttribute attributes[2];
  unsigned count = 0;
  if (step.cluster > 1)
    attributes[count++] = {cu::kClusterDimension, {static_cast<unsigned>(step.cluster), 1, 1}};
  if (step.dependent && can_launch_dependent(stream))
    attributes[count++] = {cu::kProgrammaticSerialization, {1}};
  const cu::LaunchConfig config{.grid = {static_cast<unsigned>(step.blocks), 1, 1},
                                .block = {static_cast<unsigned>(step.threads), 1, 1},
                                .shared_bytes = static_cast<unsigned>(step.shared_bytes),
                                .stream = stream,
                                .attributes = attributes,
                                .attribute_count = count};
  PackedParameters parameters(step, arguments, encode_tensor_map);
  TW_CU(cuLaunchKernelEx, &config, step.function, parameters.pointers(), nullptr);
}

// A cluster sits in one GPC, and how many SMs each GPC has left differs from one chip to the next.
void ask_where_clusters_fit(Target& target) {
  const Function kernel = jit_compile(
      ".version 7.8\n.target sm_90\n.address_size 64\n.visible .entry idle() { ret; }\n", "idle", target);
  cu::Handle function = nullptr;
  TW_CU(cuKernelGetFunction, &function, kernel);
  for (unsigned blocks = 2; blocks < target.sms_in_clusters.size(); ++blocks) {
    cu::LaunchAttribute cluster{cu::kClusterDimension, {blocks, 1, 1}};
    const cu::LaunchConfig one_block_an_sm{.grid = {blocks, 1, 1},
                                           .block = {32, 1, 1},
                                           .shared_bytes = static_cast<unsigned>(target.shared_bytes),
                                           .attributes = &cluster,
                                           .attribute_count = 1};
    int clusters = 0;
    if (cu::driver().cuOccupancyMaxActiveClusters(&clusters, function, &one_block_an_sm) == cu::kSuccess)
      target.sms_in_clusters[blocks] = clusters * blocks;
  }
}

// Other questions about the current context fail where there is none, and compute-sanitizer reports that.
bool has_context() {
  cu::Handle context = nullptr;
  return cu::driver().cuCtxGetCurrent(&context) == cu::kSuccess && context != nullptr;
}

std::optional<int> device_of_context() {
  int device = 0;
  if (has_context() && cu::driver().cuCtxGetDevice(&device) == cu::kSuccess) return device;
  return std::nullopt;
}

class Gpu final : public Device {
 public:
  explicit Gpu(int ordinal) : workspaces_(ordinal) {
    TW_CU(cuDeviceGet, &handle_, ordinal);
    char name[256] = {};
    TW_CU(cuDeviceGetName, name, sizeof name - 1, handle_);
    name_ = name;
    target_.sm = attribute(cu::kMajor) * 10 + attribute(cu::kMinor);
    target_.sm_count = attribute(cu::kSmCount);
    target_.shared_bytes = attribute(cu::kSharedBytesOptIn);
    const double transfers_per_second = 2e3 * attribute(cu::kMemoryKilohertz);
    target_.gigabytes_per_second =
        static_cast<int>(transfers_per_second * attribute(cu::kMemoryBusBits) / 8e9);
  }

  const Target& target() const override {
    if (target_.sm != 90) return target_;  // Only there do kernels have clusters.
    const std::lock_guard lock(asking_);
    if (asked_) return *asked_;
    const cu::RelaxedCapture relaxed;
    const ContextScope scope(*this, /*whole_gpu=*/true);
    Target whole = target_;
    ask_where_clusters_fit(whole);
    return asked_.emplace(whole);
  }

  bool is_simulator() const override { return false; }

  void admit(const Problem&) const override {
    if (target_.sm >= kOldestSm) return;
    throw DeviceError(
        "{} is sm_{}, and kernels need sm_{} or later; use another GPU, or the simulator (device 'sim')",
        name_, target_.sm, kOldestSm);
  }

  // A context takes time and memory, so a GPU that is only asked about gets none. A reset of the device
  // leaves the handle dead until someone retains it again, and then gives it a new id.
  cu::Handle primary_context() const {
    const auto is_as_we_left_it = [&] {
      uint64_t id = 0;
      return primary_ && cu::driver().cuCtxGetId(primary_, &id) == cu::kSuccess && id == primary_id_;
    };
    if (is_as_we_left_it()) return primary_;
    const std::lock_guard lock(retaining_);
    if (is_as_we_left_it()) return primary_;
    const cu::RelaxedCapture relaxed;
    cu::Handle context = nullptr;
    uint64_t id = 0;
    TW_CU(cuDevicePrimaryCtxRetain, &context, handle_);
    TW_CU(cuCtxGetId, context, &id);
    workspaces_.drop_pool();
    primary_id_ = id;
    return primary_ = context;
  }

  bool primary_is_current() const {
    uint64_t id = 0;
    return primary_ && has_context() && cu::driver().cuCtxGetId(nullptr, &id) == cu::kSuccess &&
           id == primary_id_;
  }

  bool owns_current_context() const { return device_of_context() == handle_; }

  Address allocate(int64_t bytes) override {
    const ContextScope scope(*this);
    Address address = 0;
    if (const cu::Result result = cu::driver().cuMemAlloc(&address, std::max<int64_t>(bytes, 1)))
      throw DeviceError("cannot allocate {} B on {}: {}", bytes, name_, cu::describe(result));
    return address;
  }

  void free(Address address) noexcept override {
    release([&] { TW_CU(cuMemFree, address); });
  }

  void upload(Address to, const void* from, int64_t bytes) override {
    const ContextScope scope(*this);
    if (bytes > 0) TW_CU(cuMemcpyHtoD, to, from, bytes);
    TW_CU(cuStreamSynchronize, nullptr);  // The copy returns as soon as it has read `from`.
  }

  void download(void* to, Address from, int64_t bytes) override {
    const ContextScope scope(*this);
    if (bytes > 0) TW_CU(cuMemcpyDtoH, to, from, bytes);
  }

  void copy(Address to, Address from, int64_t bytes) override {
    const ContextScope scope(*this);
    if (bytes > 0) TW_CU(cuMemcpyDtoDAsync, to, from, bytes, nullptr);
  }

  void fill_rows(Address to, uint8_t value, int64_t bytes, int64_t rows, int64_t pitch) override {
    const ContextScope scope(*this);
    if (bytes == 0) return;
    if (rows > 1 && pitch <= kWidestPitch)
      return TW_CU(cuMemsetD2D8Async, to, pitch, value, bytes, rows, nullptr);
    for (int64_t row = 0; row < rows; ++row) TW_CU(cuMemsetD8Async, to + row * pitch, value, bytes, nullptr);
  }

  void synchronize(Stream stream) override {
    const ContextScope scope(*this);
    TW_CU(cuStreamSynchronize, stream);
  }

  Address borrow(int64_t bytes, Stream stream) override {
    const ContextScope scope(*this);
    const cu::RelaxedCapture relaxed;
    return workspaces_.borrow(bytes, stream);
  }

  void give_back(Address address, Stream stream) noexcept override {
    release([&] { workspaces_.give_back(address, stream); });
  }

  Function load(const std::string& ptx, const std::string& kernel) override {
    const ContextScope scope(*this);
    const cu::RelaxedCapture relaxed;
    return jit_compile(ptx, kernel, target_);
  }

  void launch(std::span<const Step> steps, std::span<const uint64_t> arguments, std::span<const Footprint>,
              int64_t, Stream stream) override {
    const ContextScope scope(*this);
    for (const Step& step : steps) launch_step(step, arguments, stream);
  }

 private:
  int attribute(int which) const {
    int value = 0;
    TW_CU(cuDeviceGetAttribute, &value, which, handle_);
    return value;
  }

  // Freeing fails only when the context is lost or the process is ending, and then the memory goes with it.
  void release(const auto& free) const noexcept {
    try {
      const ContextScope scope(*this);
      const cu::RelaxedCapture relaxed;
      free();
    } catch (const DeviceError&) {  // NOLINT(bugprone-empty-catch)
    }
  }

  int handle_ = 0;
  mutable std::mutex retaining_, asking_;
  mutable std::atomic<cu::Handle> primary_ = nullptr;
  mutable std::atomic<uint64_t> primary_id_ = 0;
  mutable std::optional<Target> asked_;
  mutable Workspaces workspaces_;
};

}  // namespace

int gpu_count() { return cu::find_driver().gpus; }

Device& gpu(int ordinal) {
  static const auto& gpus = *[] {
    std::vector<std::unique_ptr<Gpu>> all(cu::driver().gpus);
    for (size_t i = 0; i < all.size(); ++i) all[i] = std::make_unique<Gpu>(i);
    return new auto(std::move(all));
  }();
  if (ordinal < 0 || ordinal >= std::ssize(gpus))
    throw DeviceError("there is no GPU {}; they are numbered from 0 to {}", ordinal, gpus.size() - 1);
  return *gpus[ordinal];
}

int current_gpu() { return device_of_context().value_or(0); }

std::optional<int> gpu_holding(Address address) {
  int ordinal = -1;
  const cu::Result result = cu::driver().cuPointerGetAttribute(&ordinal, cu::kPointerOrdinal, address);
  return result == cu::kSuccess && ordinal >= 0 ? std::optional(ordinal) : std::nullopt;
}

bool is_visible_to_every_gpu(Address address) {
  const auto attribute = [&](int which) {
    unsigned value = 0;
    cu::driver().cuPointerGetAttribute(&value, which, address);
    return value;
  };
  return attribute(cu::kPointerIsManaged) != 0 || attribute(cu::kPointerMemoryType) == cu::kHostMemory;
}

std::string driver_version() { return cu::version_text(cu::driver().version); }

bool is_capturing(Stream stream) {
  int status = 0;
  return cu::driver().cuStreamIsCapturing(stream, &status) == cu::kSuccess && status != 0;
}

ContextScope::ContextScope(const Device& device, bool whole_gpu) {
  TW_CHECK(!device.is_simulator());
  const auto& gpu = static_cast<const Gpu&>(device);
  if (gpu.primary_is_current()) return;
  const cu::Handle primary = gpu.primary_context();
  pushed_ = whole_gpu || !gpu.owns_current_context();
  if (pushed_) TW_CU(cuCtxPushCurrent, primary);
}

ContextScope::~ContextScope() {
  cu::Handle popped = nullptr;
  if (pushed_) cu::find_driver().cuCtxPopCurrent(&popped);
}

}  // namespace tw
