#include "kernel/store.h"

#include "kernel/numbers.h"

namespace tw {
namespace {

// Undoes store_matrices. Only 16-bit results lie in registers as whole matrices.
void load_results(KernelBuilder& b, const Fragment& to, const SharedTile& from) {
  if (size_of(to.type) == 2) return load_matrices(b, to, from);
  load(b, to, from);
}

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
  if (staging_.input) input_phase_ = b.mutable_value("input_phase", 0, {0, 1});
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

void Store::between_steps(const Tile& tile, const Expr& step) {
  // One chunk a step; at the last step, all that are left.
  if (deferred_)
    store_deferred(min(select(equal(step, product_.steps - 1), staging_.chunks, step + 1), staging_.chunks));
  // By then the previous tile's results have left the buffers, and this one's ring is full.
  if (staging_.input) b_.when(equal(step, product_.steps / 4), [&] { fetch_input(tile); });
}

void Store::put(const Tile& tile, TileEpilogue& epilogue) {
  if (deferred_) {
    epilogue.compute(deferred_->results);
    b_.assign(deferred_->tile.out_batch, tile.out_batch);
    for (const Axis axis : {kRow, kCol}) {
      b_.assign(deferred_->tile.origin[axis], tile.origin[axis]);
      b_.assign(deferred_->tile.left[axis], tile.left[axis]);
    }
    return b_.assign(deferred_->next_chunk, 0);
  }
  const Fragment results = Fragment::declare(b_, "results", format_);
  if (product_.tiling.store == StoreKind::kDirect) {
    epilogue.compute(results);
    b_.comment("Store the results.");
    return store(b_, tile.of(b_, product_.output.tensor), results);
  }
  if (staging_.input) {
    b_.emit(isa::kBarrierWait, {input_barrier(), input_phase_});
    b_.assign(input_phase_, input_phase_ ^ 1);
  }
  // Given a whole tile's epilogue at once, the assembler would overlap its elements until it spills.
  b_.comment("Store the results, a chunk at a time.");
  for_each_chunk([&](const Chunk& chunk) {
    if (staging_.input) load_results(b_, chunk.of(results), buffer_of(chunk));
    epilogue.compute(results, chunk.elements);
    store_chunk(chunk, results, tile);
  });
}

void Store::finish() {
  if (deferred_) store_deferred(staging_.chunks);
  if (product_.tiling.store == StoreKind::kTma) b_.emit(isa::tma_wait_read(0));
}

Fragment Store::Chunk::of(const Fragment& results) const {
  return {FragmentFormat::packed(chunk_layout(run.shared.shape[kCol]), results.type), results.registers,
          elements.first / results.per_word};
}

void Store::for_each_chunk(const std::function<void(const Chunk&)>& body) {
  const ir::Shape warp_tile = product_.tiling.warp_tile;
  const int atoms = warp_tile[kRow] / 16;
  b_.unrolled("atom", atoms, [&](const Expr& atom) {
    Expr index = atom * (staging_.chunks / atoms);
    for (const ChunkRun& run : product_.chunks) {
      const int width = run.shared.shape[kCol];
      b_.unrolled("chunk", run.count, [&](const Expr& i) {
        const Expr first = (atom * warp_tile[kCol] + run.first_col + i * width) / 2;
        body({run, index + i, {first, width / 2}, format_.layout.coord(b_.warp() * 32, first)});
      });
      index = index + run.count;
    }
  });
}

SharedTile Store::buffer_of(const Chunk& chunk) const {
  const Expr buffer = b_.warp() * staging_.buffers + chunk.index % staging_.buffers;
  return {chunk.run.shared,
          b_.hint("staging", b_.shared() + staging_.offset + buffer * Staging::kBufferBytes)};
}

Expr Store::input_barrier() const {
  return b_.hint("input_barrier", b_.shared() + staging_.barrier_offset + b_.warp() * 8);
}

void Store::fetch_input(const Tile& tile) {
  const EpilogueInput& input = product_.output.inputs[*staging_.input];
  const ir::Shape warp_tile = product_.tiling.warp_tile;
  b_.comment("Fetch " + input.name + " into the buffers that the results leave through.");
  b_.emit(isa::tma_wait_read(0));
  b_.in_one_lane([&] {
    b_.emit(isa::kBarrierExpect,
            {input_barrier(), warp_tile[kRow] * warp_tile[kCol] * size_of(format_.type)});
    for_each_chunk([&](const Chunk& chunk) {
      const Axis inner = chunk.run.shared.inner;
      const Coord position = tile.origin + chunk.at;
      b_.emit(isa::kTmaLoad, {chunk.run.input_map, position[inner], position[ir::other(inner)],
                              input.tensor.batched ? tile.out_batch : 0, buffer_of(chunk).base,
                              input_barrier(), call(isa::kEvictAsUsual, {})});
    });
  });
}

void Store::store_deferred(const Expr& chunks_due) {
  b_.repeat_while(deferred_->next_chunk < chunks_due, [&] {
    for_each_chunk([&](const Chunk& chunk) {
      b_.when(equal(deferred_->next_chunk, chunk.index),
              [&] { store_chunk(chunk, deferred_->results, deferred_->tile); });
    });
    b_.assign(deferred_->next_chunk, deferred_->next_chunk + 1);
  });
}

// Every lane waits, though only the one that issued has anything to wait for. Where the buffers do not divide
// the chunks, a tile's first chunks reuse them out of turn, so the previous tile's must all have left.
void Store::await_buffer(const Chunk& chunk) {
  b_.when(
      equal(chunk.index, 0) && ir::boolean(staging_.chunks % staging_.buffers != 0),
      [&] { b_.emit(isa::tma_wait_read(0)); }, [&] { b_.emit(isa::tma_wait_read(staging_.buffers - 1)); });
  b_.emit(isa::kSyncWarp);
}

// A chunk goes through shared memory, so that it leaves in whole lines.
void Store::store_chunk(const Chunk& chunk, const Fragment& results, const Tile& tile) {
  const Tensor& out = product_.output.tensor;
  const SharedTile staged = buffer_of(chunk);
  if (product_.tiling.store == StoreKind::kStaged) {
    store_matrices(b_, staged, chunk.of(results));
    b_.emit(isa::kSyncWarp);
    copy_lines(b_, tile.of(b_, out).moved(chunk.at), staged);
    return b_.emit(isa::kSyncWarp);
  }

  if (!staging_.input) await_buffer(chunk);  // Else it was free before the input came.
  store_matrices(b_, staged, chunk.of(results));
  b_.emit(isa::kAsyncProxyFence);
  b_.emit(isa::kSyncWarp);
  b_.in_one_lane([&] {
    const Axis inner = staged.layout.inner;
    const Coord position = tile.origin + chunk.at;
    b_.emit(isa::kTmaStore, {chunk.run.map, position[inner], position[ir::other(inner)],
                             out.batched ? tile.out_batch : 0, staged.base});
    b_.emit(isa::kTmaCommit);
  });
}

}  // namespace tw
