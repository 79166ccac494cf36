#pragma once

// Runs a few lines of PTX as a kernel. They may use %r0-%r31, %rd0-%rd7, %h0-%h3, %p0-%p3 and:
//   %t, %rank     the thread's index and its block's rank in the cluster
//   %first        whether %t is 0
//   %in, %out     the addresses of the two buffers, and %my_in, %my_out of their word %t
//   %smem, %my    the address of shared memory, and of its word %t
//   %map          a tensor map

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "sim/simulator.h"
#include "sim/tensor_map.h"

namespace tw::sim {

class Snippet : public testing::Test {
 protected:
  static constexpr int kWords = 4096;

  Snippet();

  Result run(const std::string& body);

  // The kind of each hazard, with " here" if its line ends in `// here`.
  std::string hazards(const std::string& body);

  // What the lines leave in %r0, for each thread. They must have no hazard.
  std::vector<uint32_t> results(const std::string& body);
  uint32_t result(const std::string& body) { return results(body).at(0); }

  alignas(256) std::array<uint32_t, kWords> in{};  // Counts from 0 at first.
  alignas(256) std::array<uint32_t, kWords> out{};
  Launch launch{.block = {32, 1, 1}, .dynamic_shared_bytes = 4 * kWords + 64};
  TensorMap map{.type = TensorType::kU32,
                .rank = 2,
                .base = in.data(),
                .dims = {32, 16},
                .strides = {128},
                .box = {32, 8}};
};

// `text` with its first `part` replaced, which must be there.
std::string with(std::string text, const std::string& part, const std::string& replacement = "");

// A loop that ends when the phase of this parity is over.
std::string await(const std::string& barrier, int parity);

}  // namespace tw::sim
