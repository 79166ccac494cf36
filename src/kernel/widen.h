#pragma once

#include "kernel/scales.h"

// From codes in shared memory to the 16-bit fragments of a tensor core's first operand.
namespace tw {

// What a thread has of `runs` runs of 32 codes, for each of its rows.
Fragment load_codes(KernelBuilder& b, const Mainloop& loop, const std::string& name, const SharedTile& tile,
                    const Expr& first_run, int runs);

// One product's weights for `runs` of those runs, from `first` on, which lies `k` into the step. Each is
// (code - zero) * scale, rounded once, unless the loop scales its sums instead. They go atom by atom, and
// within that in the order of the instructions.
Fragment widen(KernelBuilder& b, const Mainloop& loop, const Fragment& codes, const Scales& scales,
               int product, const Expr& first, int runs, const Expr& k);

}  // namespace tw
