#pragma once

#include <array>

#include "runtime/dispatch.h"
#include "tilewright/tilewright.h"

namespace tw {

// A call of the public interface, in the runtime's terms. Making one for an epilogue that the thread has seen
// allocates nothing; in return, it lasts only until the thread makes another.
class Call {
 public:
  Call(const tilewright::Operands& operands, const tilewright::Options& options);

  Device& device(Stream stream = nullptr) const;

  Problem& problem;
  std::array<uint64_t, kFirstInput + kMaxEpilogueInputs> arguments = {};
  Choices choices;

 private:
  View view_of(std::string_view name, const tilewright::Matrix& matrix, int slot, int64_t batch);
  void add_inputs(std::span<const tilewright::Input> inputs);

  std::string_view device_name_;
  std::array<Address, kFirstInput + kMaxEpilogueInputs> addresses_ =
      {};  // The output's first. Not the empty ones.
  size_t address_count_ = 0;
};

// Inside a handler, throws the current exception as a tilewright::Error, if it is one of ours.
[[noreturn]] void rethrow_as_public();

}  // namespace tw
