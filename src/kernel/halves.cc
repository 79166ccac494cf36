#include "kernel/halves.h"

#include <cmath>

#include "ir/instructions.h"
#include "kernel/numbers.h"
#include "kernel/order.h"
#include "kernel/sums.h"

namespace tw {
namespace {

constexpr int kBias = 127, kExponentUnit = 1 << 23;  // Of an f32's bits.

// A line's largest entry becomes at least 2^13 and less than 2^15, unless it is very small.
Expr scale_for(const Expr& largest_bits) {
  const Expr exponent = max((largest_bits / kExponentUnit - kBias - 13) / 2, -63);
  return cast(Type::kF32, (exponent + kBias) * kExponentUnit);
}

// Magnitudes are ordered as their bits are.
ir::Registers largest_in_thread(KernelBuilder& b, const ScaleKernel::Job& job, const Expr& k,
                                const Tile& tile) {
  const ir::Registers largest =
      b.registers("largest", Type::kI32, job.load.broadcast(kCol).size(), {0, INT32_MAX});
  b.unrolled("i", largest.size(), [&](const Expr& i) { b.assign(largest[i], 0); });
  b.loop("first_k", 0, k, job.load.extent(kCol), [&](const Expr& first) {
    const Fragment read = Fragment::declare(b, "read", {job.load});
    load(b, read,
         GlobalTile::at(b, job.source, tile.batch, {tile.origin[kRow], first}, {tile.left[kRow], k - first}));
    b.unrolled("i", read.words(), [&](const Expr& i) {
      const Expr magnitude = absolute(read.word(i)), so_far = largest[job.load.broadcast_index(kCol, i)];
      b.assign(so_far,
               max(so_far, select(less(magnitude, ir::f32(INFINITY)), cast(Type::kI32, magnitude), 0)));
    });
  });
  return largest;
}

// Leaves a line's values in the first registers of a warp.
void gather_lines(KernelBuilder& b, const ScaleKernel::Job& job, const ir::Registers& largest) {
  b.comment("Hand each line to a warp of its own.");
  const int sharers = 32 * largest.size();
  const auto mailbox = [&](const Expr& line, const Expr& sharer) {
    return b.shared() + (line * sharers + sharer) * 4;
  };
  const Expr sharer = job.load.coord(b.thread(), 0)[kCol];
  b.unrolled("i", largest.size(), [&](const Expr& i) {
    b.emit(isa::store(isa::Space::kShared, 4, Type::kI32),
           {mailbox(job.load.broadcast(kCol).coord(b.thread(), i)[kRow], sharer), largest[i]});
  });
  b.emit(isa::kSyncBlock);
  b.unrolled("i", largest.size(), [&](const Expr& i) {
    b.emit(isa::load(isa::Space::kShared, 4, Type::kI32), {largest[i], mailbox(b.warp(), i * 32 + b.lane())});
    b.assign(largest[0], max(largest[0], largest[i]));
  });
  if (job.order.persistent) b.emit(isa::kSyncBlock);
}

void find_scales(KernelBuilder& b, const ScaleKernel::Job& job, const Expr& k, const Tile& tile) {
  const ir::Registers largest = largest_in_thread(b, job, k, tile);
  if (job.source.access.inner == kRow) gather_lines(b, job, largest);
  for (int distance = 1; distance < 32; distance *= 2)
    b.assign(largest[0], max(largest[0], exchanged(b, largest[0], distance)));
  const GlobalTile scales = tile.of(b, job.scales);
  b.when(equal(b.lane(), 0) && scales.contains({b.warp(), 0}), [&] {
    b.emit(isa::store(isa::Space::kGlobal, 4, Type::kF32),
           {scales.address({b.warp(), 0}), scale_for(largest[0])});
  });
}

// An infinity goes into the low part, as in split_to_tf32. What is not zero keeps a high part that is not, or
// it would turn the other side's infinity into a NaN.
Expr high_part(const Expr& x, const Expr& scaled) {
  const Expr magnitude = absolute(scaled), least = select(same(x, ir::f32(0)), ir::f32(0), ir::f32(0x1p-24F));
  return with_sign_of(select(less(magnitude, ir::f32(INFINITY)),
                             select(less(magnitude, least), least, magnitude), ir::f32(1)),
                      x);
}

}  // namespace

void build_scales(KernelBuilder& b, const ScaleKernel& kernel) {
  b.wait_for_prior_kernel();
  b.let_next_kernel_start();
  for (const ScaleKernel::Job& job : kernel.jobs)
    for_each_tile(b, job.order, [&](const Tile& tile) { find_scales(b, job, kernel.k, tile); });
}

Fragment load_roots(KernelBuilder& b, const ir::Layout& layout, const GlobalTile& scales) {
  Fragment roots = Fragment::declare(b, "roots", {layout.broadcast(kCol)});
  load(b, roots, scales);
  return roots;
}

Fragment split_to_halves(KernelBuilder& b, const Fragment& whole, const Fragment& roots) {
  Fragment halves = Fragment::declare(b, "halves", FragmentFormat::packed(whole.layout, DType::kF16), 2);
  b.unrolled("pair", halves.words(), [&](const Expr& pair) {
    std::array<Expr, 2> scaled, high;
    for (const int i : {0, 1}) {
      const Expr x = whole.word(2 * pair + i),
                 root = roots.word(whole.layout.broadcast_index(kCol, 2 * pair + i));
      const Expr inverse =
          b.let("inverse_root", cast(Type::kF32, 2 * kBias * kExponentUnit - cast(Type::kI32, root)));
      scaled[i] = b.let("scaled", times(times(x, inverse), inverse));
      high[i] = high_part(x, scaled[i]);
    }
    b.assign(halves.word(pair), pack(DType::kF16, high[0], high[1], b.sm()));
    const auto low = [&](int i) { return subtract(scaled[i], halves.value(2 * pair + i)); };
    b.assign(halves.copy(1).word(pair), pack(DType::kF16, low(0), low(1), b.sm()));
  });
  return halves;
}

}  // namespace tw
