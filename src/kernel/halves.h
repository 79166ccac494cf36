#pragma once

// f32 operands as two f16 parts. Each line is first scaled by a power of two, which the epilogue undoes. What
// is kept is the square root of that, so that a row's times a column's stays within f32's range.

#include "kernel/memory.h"

namespace tw {

void build_scales(KernelBuilder& b, const ScaleKernel& kernel);

// The high parts, and as a second copy the low ones.
Fragment split_to_halves(KernelBuilder& b, const Fragment& whole, const Fragment& roots);

// The scales of the lines that a thread has in this layout.
Fragment load_roots(KernelBuilder& b, const ir::Layout& layout, const GlobalTile& scales);

}  // namespace tw
