#pragma once

#include "runtime/device.h"

namespace tw::test {

// Passes every call on to another device, so that a test overrides only those that it changes.
class ForwardingDevice : public Device {
 public:
  explicit ForwardingDevice(Device& inner) : inner(inner) { target_ = inner.target(); }

  bool is_simulator() const override { return inner.is_simulator(); }
  void admit(const Problem& problem) const override { inner.admit(problem); }
  Address allocate(int64_t bytes) override { return inner.allocate(bytes); }
  void free(Address address) noexcept override { inner.free(address); }
  void upload(Address to, const void* from, int64_t bytes) override { inner.upload(to, from, bytes); }
  void download(void* to, Address from, int64_t bytes) override { inner.download(to, from, bytes); }
  void copy(Address to, Address from, int64_t bytes) override { inner.copy(to, from, bytes); }
  void fill_rows(Address to, uint8_t value, int64_t bytes, int64_t rows, int64_t pitch) override {
    inner.fill_rows(to, value, bytes, rows, pitch);
  }
  void synchronize(Stream stream) override { inner.synchronize(stream); }
  Address borrow(int64_t bytes, Stream stream) override { return inner.borrow(bytes, stream); }
  void give_back(Address address, Stream stream) noexcept override { inner.give_back(address, stream); }
  Function load(const std::string& ptx, const std::string& kernel) override {
    return inner.load(ptx, kernel);
  }
  void launch(std::span<const Step> steps, std::span<const uint64_t> arguments,
              std::span<const Footprint> operands, int64_t workspace_bytes, Stream stream) override {
    inner.launch(steps, arguments, operands, workspace_bytes, stream);
  }

  Device& inner;
};

}  // namespace tw::test
