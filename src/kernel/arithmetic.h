#pragma once

#include <span>

#include "ir/builder.h"
#include "problem/epilogue.h"

namespace tw {

// The epilogue of one element, in f32.
ir::Expr compute(ir::Builder& b, const Epilogue& epilogue, std::span<const ir::Expr> sums,
                 std::span<const ir::Expr> inputs);

}  // namespace tw
