#include "kernel/scales.h"

#include "kernel/loader.h"
#include "kernel/numbers.h"

namespace tw {

Scales::Scales(KernelBuilder& b, const ProductKernel& product, const Tile& tile, Axis axis)
    : feed_(&product.loop.feeds[axis]),
      sums_(accumulator_layout(product.loop)),
      axis_(axis),
      depth_(product.loop.tile[2]),
      sm_(b.sm()) {
  if (!feed_->scheme) return;
  const Scheme& scheme = *feed_->scheme;
  boost_ = scale_boost(scheme.format, product.loop.feeds[kCol].type);
  const ir::Layout along = sums_.broadcast(ir::other(axis));
  const ir::Layout runs = {.registers = {{feed_->scale_runs, kCol, 1}}};
  next_k_ = b.mutable_value("next_k", tile.first_k, {0, INT32_MAX, depth_});
  for (const GlobalMatrix& matrix : for_section(b, product.scales, tile, axis)) {
    const FragmentFormat format = FragmentFormat::as_loaded(runs, matrix.type, matrix.access);
    const GlobalTile first =
        GlobalTile::at(b, matrix, tile.batch, {0, 0}, {1, count_blocks(product.k, scheme.depth)});
    lines_.push_back({b.registers(matrix.name + "_lines", Type::kI64, feed_->scale_lines), first,
                      Fragment::declare(b, matrix.name + "_now", format, feed_->scale_lines),
                      Fragment::declare(b, matrix.name + "_next", format, feed_->scale_lines)});
    b.unrolled("i", feed_->scale_lines, [&](const Expr& i) {
      const Expr within = feed_->scale_lines == 1 ? 0 : along.coord(b.thread(), i)[axis];
      const Expr line = b.let("line", tile.origin[axis] + min(within, tile.left[axis] - 1), {0, kMaxExtent});
      b.assign(lines_.back().addresses[i],
               first.moved({scheme.lines == 0 ? 0 : line / scheme.lines, block_of(next_k_)}).origin);
    });
  }
  fetch(b);
}

Expr Scales::block_of(const Expr& k) const {
  return feed_->scheme->depth == 0 ? 0 : k / feed_->scheme->depth;
}

// Past the last block they are zeros.
void Scales::fetch(KernelBuilder& b) const {
  const Expr first_block = b.let("first_block", block_of(next_k_));
  for (const Lines& lines : lines_) {
    b.unrolled("i", feed_->scale_lines, [&](const Expr& i) {
      GlobalTile line = lines.first.moved({0, first_block});
      line.origin = lines.addresses[i];
      line.reads_on = feed_->scheme->depth > 0;  // A step is shorter than a wait for DRAM.
      load(b, lines.next.copy(i), line);
    });
  }
}

void Scales::advance(KernelBuilder& b) const {
  if (!*this) return;
  for (const Lines& lines : lines_)
    b.unrolled("i", lines.next.registers.size(),
               [&](const Expr& i) { b.assign(lines.current.word(i), lines.next.word(i)); });
  if (feed_->scheme->depth == 0) return;
  const Expr blocks = depth_ < feed_->scheme->depth
                          ? b.let("blocks", block_of(next_k_ + depth_) - block_of(next_k_))
                          : feed_->scale_runs;
  for (const Lines& lines : lines_) {
    const Expr bytes = wide(blocks) * lines.first.matrix.strides[kCol] * size_of(lines.first.matrix.type);
    b.unrolled("i", feed_->scale_lines,
               [&](const Expr& i) { b.assign(lines.addresses[i], lines.addresses[i] + bytes); });
  }
  b.assign(next_k_, next_k_ + depth_);
  fetch(b);
}

Expr Scales::value(const Lines& lines, const Expr& sum, const Expr& k) const {
  const Expr line = feed_->scale_lines == 1 ? 0 : sums_.broadcast_index(ir::other(axis_), sum);
  const Fragment runs = lines.current.copy(line);
  const Expr run = k / (depth_ / feed_->scale_runs);
  if (runs.type != DType::kE4M3 || sm_ < 89) return widened(runs.value(run), Type::kF32);
  const Expr pair = call(isa::kShiftRight, {runs.word(run / runs.per_word), run % runs.per_word / 2 * 16});
  return unpack(DType::kF16, call(isa::unpack_e4m3(sm_), {pair}), run % runs.per_word % 2);
}

Expr Scales::scale(int product, const Expr& sum, const Expr& k) const {
  const Expr given = value(lines_[std::min(product, feed_->matrices - 1)], sum, k);
  return boost_ == 1 ? given : times(given, number(Type::kF32, boost_));
}

Expr Scales::zero(int product, const Expr& sum, const Expr& k) const {
  return feed_->scheme->has_zeros ? value(lines_[feed_->matrices + product], sum, k) : Expr();
}

Expr add_scaled(const std::array<Scales, 2>& scales, int product, const Expr& index, const Expr& k,
                const Expr& sum, const Expr& partial) {
  Expr factor;
  for (const Scales& side : scales) {
    if (side)
      factor =
          factor.defined() ? times(factor, side.scale(product, index, k)) : side.scale(product, index, k);
  }
  return factor.defined() ? fma(partial, factor, sum) : add(sum, partial);
}

}  // namespace tw
