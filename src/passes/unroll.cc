// Replaces each unrolled loop with copies of its body, so that register indices are constants.
//
//   unrolled i from 0 to 2 {            load(x[0], base)
//     load(x[i], base + i * 4)    =>    load(x[1], base + 4)
//   }

#include "passes/passes.h"
#include "passes/rewriter.h"
#include "support/error.h"

namespace tw::ir {
namespace {

class Unroller : public Rewriter {
  void append(const For& loop, Block& out) override {
    if (loop.kind == For::Kind::kRolled) return Rewriter::append(loop, out);
    const auto begin = rewrite(loop.begin).as_constant();
    const auto end = rewrite(loop.end).as_constant();
    const auto step = rewrite(loop.step).as_constant();
    TW_CHECK(begin && end && step);
    for (int64_t i = *begin; i < *end; i += *step) {
      rebind(loop.variable, constant(loop.variable->type, i));
      rewrite(loop.body, out);
    }
  }
};

}  // namespace

Kernel unroll(Kernel kernel) { return Unroller().run(std::move(kernel)); }

}  // namespace tw::ir
