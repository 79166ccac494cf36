#include "kernel/store.h"

#include "kernel/numbers.h"

namespace tw {
namespace {

// By one warp. Narrow accesses are many, and unrolled their addresses would spill, so they go in a loop.
void copy_lines(KernelBuilder& b, const GlobalTile& to, const SharedTile& from) {
  constexpr int kAccessesInFlight = 8;
  const Tensor& out = to.tensor;
  const Axis outer = ir::other(from.layout.inner);
  ir::Shape shape = from.layout.shape;
  const int lines = shape[outer];
  shape[outer] = std::min(lines, kAccessesInFlight * 32 * out.access.vector / shape[from.layout.inner]);
  const ir::Layout layout = *ir::Layout::coalesced(shape, from.layout.inner, out.access.vector, 32);
  const auto copy = [&](const Expr& first_line) {
    Coord at = {0, 0};
    at[outer] = first_line;
    const Fragment values =
        Fragment::declare(b, "lines", FragmentFormat::as_loaded(layout, out.type, out.access));
    load(b, values, from.moved(at), out.access.vector * size_of(out.type));
    store(b, to.moved(at), values);
  };
  if (shape[outer] == lines) return copy(0);
  b.loop("part", 0, lines / shape[outer], 1, [&](const Expr& part) { copy(part * shape[outer]); });
}

}  // namespace

Store::Store(KernelBuilder& b, const Schedule& schedule, const Product& product)
    : b_(b),
      product_(product),
      staging_(product.tiling.staging),
      format_(FragmentFormat::packed(accumulator_layout(schedule, product.tiling), product.tiling.out_type)) {
  if (!schedule.defer) return;
  b.comment("A tile's results wait here, and are stored a chunk at a time during the next tile's steps.");
  const auto kept = [&](const char* name) { return b.mutable_value(name, 0, {-1024, kMaxExtent}); };
  const Fragment results = Fragment::declare(b, "results", format_);
  b.unrolled("i", results.words(), [&](const Expr& i) { b.assign(results.word(i), ir::bits(0)); });
  deferred_ = {results,
               {.out_batch = kept("kept_batch"),
                .origin = {kept("kept_row"), kept("kept_col")},
                .left = {kept("kept_rows_left"), kept("kept_cols_left")}},
               b.mutable_value("next_chunk", staging_.chunks, {0, staging_.chunks})};
}

void Store::put(const Tile& tile, const std::function<void(const Fragment&)>& compute) {
  if (deferred_) {
    compute(deferred_->results);
    b_.assign(deferred_->tile.out_batch, tile.out_batch);
    for (const Axis axis : {kRow, kCol}) {
      b_.assign(deferred_->tile.origin[axis], tile.origin[axis]);
      b_.assign(deferred_->tile.left[axis], tile.left[axis]);
    }
    return b_.assign(deferred_->next_chunk, 0);
  }
  const Fragment results = Fragment::declare(b_, "results", format_);
  compute(results);
  b_.comment("Store the results.");
  if (product_.tiling.store == StoreKind::kDirect)
    return store(b_, tile.of(b_, product_.output.tensor), results);
  store_chunks(results, tile);
}

void Store::continue_deferred(const Expr& step) {
  if (deferred_)
    store_deferred(min(select(equal(step, product_.steps - 1), staging_.chunks, step + 1), staging_.chunks));
}

void Store::store_deferred(const Expr& chunks_due) {
  b_.repeat_while(deferred_->next_chunk < chunks_due, [&] {
    store_chunks(deferred_->results, deferred_->tile, deferred_->next_chunk);
    b_.assign(deferred_->next_chunk, deferred_->next_chunk + 1);
  });
}

void Store::finish() {
  if (deferred_) store_deferred(staging_.chunks);
  if (product_.tiling.store == StoreKind::kTma) b_.emit(isa::tma_wait_read(0));
}

void Store::store_chunks(const Fragment& results, const Tile& tile, const Expr& only) {
  const ir::Shape warp_tile = product_.tiling.warp_tile;
  const int atoms = warp_tile[kRow] / 16;
  b_.unrolled("atom", atoms, [&](const Expr& atom) {
    Expr index = atom * (staging_.chunks / atoms);
    for (const ChunkRun& run : product_.chunks) {
      const int width = run.shared.shape[kCol];
      b_.unrolled("chunk", run.count, [&](const Expr& i) {
        const Expr element = (atom * warp_tile[kCol] + run.first_col + i * width) / 2;
        const Fragment chunk = {FragmentFormat::packed(chunk_layout(width), results.type), results.registers,
                                element / results.per_word};
        b_.when(only.defined() ? equal(only, index + i) : ir::boolean(true), [&] {
          store_chunk(run, chunk, tile, results.layout.coord(b_.warp() * 32, element), index + i);
        });
      });
      index = index + run.count;
    }
  });
}

// A chunk goes through shared memory, so that it leaves in whole lines.
void Store::store_chunk(const ChunkRun& run, const Fragment& chunk, const Tile& tile, const Coord& at,
                        const Expr& index) {
  const Tensor& out = product_.output.tensor;
  const Axis inner = run.shared.inner;
  const Expr buffer = b_.warp() * staging_.buffers + index % staging_.buffers;
  const SharedTile staged = {
      run.shared, b_.hint("staging", b_.shared() + staging_.offset + buffer * Staging::kBufferBytes)};
  if (product_.tiling.store == StoreKind::kStaged) {
    store_matrices(b_, staged, chunk);
    b_.emit(isa::kSyncWarp);
    copy_lines(b_, tile.of(b_, out).moved(at), staged);
    return b_.emit(isa::kSyncWarp);
  }

  // Every lane waits, though only the one that issued has anything to wait for. Where the buffers do not
  // divide the chunks, a tile's first chunks reuse them out of turn, so the previous tile's must all have
  // left.
  b_.when(
      equal(index, 0) && ir::boolean(staging_.chunks % staging_.buffers != 0),
      [&] { b_.emit(isa::tma_wait_read(0)); }, [&] { b_.emit(isa::tma_wait_read(staging_.buffers - 1)); });
  b_.emit(isa::kSyncWarp);
  store_matrices(b_, staged, chunk);
  b_.emit(isa::kAsyncProxyFence);
  b_.emit(isa::kSyncWarp);
  b_.in_one_lane([&] {
    const Coord position = tile.origin + at;
    b_.emit(isa::kTmaStore, {run.map, position[inner], position[ir::other(inner)],
                             out.batched ? tile.out_batch : 0, staged.base});
    b_.emit(isa::kTmaCommit);
  });
}

}  // namespace tw
