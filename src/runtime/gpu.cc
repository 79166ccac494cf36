#include "runtime/gpu.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <mutex>
#include <vector>

#include "runtime/driver.h"
#include "runtime/jit.h"
#include "runtime/parameters.h"

namespace tw {
namespace {

constexpr int kOldestSm = 75;
constexpr uint64_t kIdlePoolBytes = 256 << 20;  // Workspace that stays ours between calls.
constexpr int64_t kWidestPitch = 1 << 30;       // The driver's limit is just under twice this.

void encode_tensor_map(const TensorMapShape& shape, void* base, EncodedTensorMap& map) {
  static constexpr uint32_t kElementStrides[] = {1, 1, 1};
  constexpr int kPromoteTo128Bytes = 2;
  // 0, 32, 64 and 128 bytes are 0 to 3.
  const int swizzle = std::bit_width(static_cast<unsigned>(shape.swizzle_bytes / 32));
  TW_CU(cuTensorMapEncodeTiled, &map, data_type_of(shape), 3, base, shape.extents.data(),
        shape.strides.data(), shape.box.data(), kElementStrides, /*interleave=*/0, swizzle,
        kPromoteTo128Bytes, /*oob_fill=*/0);
}

void launch_step(const Step& step, std::span<const uint64_t> arguments, Stream stream) {
  cu::LaunchAttribute attributes[2];
  unsigned count = 0;
  if (step.cluster > 1)
    attributes[count++] = {cu::kClusterDimension, {static_cast<unsigned>(step.cluster), 1, 1}};
  if (step.dependent) attributes[count++] = {cu::kProgrammaticSerialization, {1}};
  const cu::LaunchConfig config{.grid = {static_cast<unsigned>(step.blocks), 1, 1},
                                .block = {static_cast<unsigned>(step.threads), 1, 1},
                                .shared_bytes = static_cast<unsigned>(step.shared_bytes),
                                .stream = stream,
                                .attributes = attributes,
                                .attribute_count = count};
  PackedParameters parameters(step, arguments, encode_tensor_map);
  TW_CU(cuLaunchKernelEx, &config, step.function, parameters.pointers(), nullptr);
}

// A value that the driver makes on first use. A failure is thrown, and tried again next time.
class LazyHandle {
 public:
  cu::Handle get(const auto& make) {
    if (const cu::Handle handle = handle_.load()) return handle;
    const std::lock_guard lock(mutex_);
    if (!handle_) handle_ = make();
    return handle_;
  }

 private:
  std::atomic<cu::Handle> handle_ = nullptr;
  std::mutex mutex_;
};

class Gpu final : public Device {
 public:
  explicit Gpu(int ordinal) : ordinal_(ordinal) {
    TW_CU(cuDeviceGet, &handle_, ordinal);
    char name[256] = {};
    TW_CU(cuDeviceGetName, name, sizeof name - 1, handle_);
    name_ = name;
    target_.sm = attribute(cu::kMajor) * 10 + attribute(cu::kMinor);
    target_.sm_count = attribute(cu::kSmCount);
    target_.shared_bytes = attribute(cu::kSharedBytesOptIn);
  }

  bool is_simulator() const override { return false; }

  void admit(const Problem&) const override {
    if (target_.sm >= kOldestSm) return;
    throw DeviceError(
        "{} is sm_{}, and kernels need sm_{} or later; use another GPU, or the simulator (device 'sim')",
        name_, target_.sm, kOldestSm);
  }

  // A context takes time and memory, so a GPU that is only asked about gets none.
  cu::Handle context() const {
    return context_.get([&] {
      cu::Handle context = nullptr;
      TW_CU(cuDevicePrimaryCtxRetain, &context, handle_);
      return context;
    });
  }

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
    Address address = 0;
    if (const cu::Result result = cu::driver().cuMemAllocFromPoolAsync(&address, bytes, pool(), stream))
      throw DeviceError("cannot allocate {} B of workspace on {}: {}", bytes, name_, cu::describe(result));
    return address;
  }

  void give_back(Address address, Stream stream) noexcept override {
    release([&] { TW_CU(cuMemFreeAsync, address, stream); });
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

  // Ours, since the default pool's threshold belongs to the application.
  cu::Handle pool() {
    return pool_.get([&] {
      cu::Handle pool = nullptr;
      const cu::PoolProperties properties{.ordinal = ordinal_};
      if (const cu::Result result = cu::driver().cuMemPoolCreate(&pool, &properties))
        throw DeviceError("{} offers no memory pool: {}; pass a workspace", name_, cu::describe(result));
      uint64_t threshold = kIdlePoolBytes;
      TW_CU(cuMemPoolSetAttribute, pool, cu::kPoolReleaseThreshold, &threshold);
      return pool;
    });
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

  int ordinal_;
  int handle_ = 0;
  mutable LazyHandle context_;
  LazyHandle pool_;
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

int current_gpu() {
  int ordinal = 0;
  return cu::driver().cuCtxGetDevice(&ordinal) == cu::kSuccess ? ordinal : 0;
}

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

ContextScope::ContextScope(const Device& gpu) {
  TW_CHECK(!gpu.is_simulator());
  const cu::Handle wanted = static_cast<const Gpu&>(gpu).context();
  cu::Handle current = nullptr;
  TW_CU(cuCtxGetCurrent, &current);
  pushed_ = current != wanted;
  if (pushed_) TW_CU(cuCtxPushCurrent, wanted);
}

ContextScope::~ContextScope() {
  cu::Handle popped = nullptr;
  if (pushed_) cu::find_driver().cuCtxPopCurrent(&popped);
}

}  // namespace tw
