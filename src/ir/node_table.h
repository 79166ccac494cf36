#pragma once

#include "ir/expr.h"

namespace tw::ir {

// The one node equal to this, which lives until its last Expr goes. Fills in the hash, and the depth and
// pinning that follow from the operands.
Expr intern_node(Node node);

}  // namespace tw::ir
