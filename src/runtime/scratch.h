#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/executable.h"
#include "runtime/timer.h"

namespace tw {

enum class Data {
  kExact,   // Integers within +-4, whose sums have no rounding error.
  kNormal,  // Normally distributed (i8: over its whole range), which draws the power that real data does.
};

inline constexpr int64_t kRotateBytes = int64_t{512} << 20;  // Ten times an H100's L2.

struct ScratchOptions {
  Data data = Data::kExact;
  int64_t rotate_bytes = 0;         // Copy the inputs, up to 128 times, to fill this much: see kRotateBytes.
  std::vector<int32_t> group_ends;  // By default, uneven groups that cover all rows.
};

enum class Coverage {
  kWhole,   // Every element, every gap between them, and the guard bands.
  kSample,  // A few thousand elements, the edges among them, and the guard bands. Its cost does not grow.
};

struct Verdict {
  std::string failure;  // Empty if the result is right. Else the first fault, with its place and values.
  bool exact = true;    // Every element had to match to the bit, not within a tolerance.
  int64_t elements = 0;
  double relative_error = 0;  // In the Frobenius norm, over those elements, against f64.

  bool ok() const { return failure.empty(); }
};

// Operands for a problem, with the strides and alignments that it states, whose product is known. Gaps, guard
// bands, the output and the workspace hold NaN. Setting up takes milliseconds at any size.
class Scratch {
 public:
  Scratch(Device& device, const Problem& problem, const ScratchOptions& options = {});
  ~Scratch();

  // Each set is a copy of the inputs. They share one output. The workspace slot is 0.
  int sets() const;
  Arguments arguments(int set = 0) const;

  // Poisons the output, runs the product, and verifies it.
  Verdict check(const Executable& executable, Coverage coverage = Coverage::kWhole);

  // The halves of `check`, to put round other work. The caller waits for any stream but the default one.
  void poison();
  Verdict verify(Coverage coverage = Coverage::kWhole);

  // For `race`. It must not outlive this object or the executable.
  Contender contender(const Executable& executable);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tw
