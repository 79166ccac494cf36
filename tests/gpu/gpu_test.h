#pragma once

// These tests run on a GPU, and skip where there is none. Most also run, smaller, on the stand-in driver.

#include <gmock/gmock.h>

#include "cases/case.h"
#include "runtime/driver.h"
#include "runtime/gpu.h"

namespace tw::test {

class GpuTest : public testing::Test {
 protected:
  void SetUp() override {
    if (gpu_count() == 0) GTEST_SKIP() << cu::find_driver().failure;
  }

  static Device& device() { return gpu(0); }

  // The presets for each kind of multiplier that the GPU has for this type, the fastest first.
  static std::vector<std::string> families(DType type = DType::kF16) {
    std::vector<std::string> presets = {"wgmma", "mma-pipelined", "fma"};
    std::erase_if(presets, [&](const std::string& preset) {
      return !is_legal({product_of(64, 64, 64, {type}), preset}, device().target());
    });
    return presets;
  }

  static int sized(int on_a_gpu, int on_the_stand_in) {
    return device().name().starts_with("Stand-in") ? on_the_stand_in : on_a_gpu;
  }
};

}  // namespace tw::test
