#include "kernel/store.h"

#include <algorithm>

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
  const GlobalMatrix& out = to.matrix;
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

int stores_among(std::span<const EpilogueOutput> outputs) {
  return static_cast<int>(
      std::ranges::count_if(outputs, [](const EpilogueOutput& out) { return !out.folded; }));
}

}  // namespace

Store::Store(KernelBuilder& b, const ProductKernel& product)
    : b_(b), product_(product), finish_(product.finish), layout_(accumulator_layout(product.loop)) {
  if (finish_.stages_inputs) input_phase_ = b.mutable_value("input_phase", 0, {0, 1});
  if (!finish_.defer) return;
  b.comment("A tile's results wait here, and are stored a chunk at a time during the next tile's steps.");
  const auto kept = [&](const char* name) { return b.mutable_value(name, 0, {-1024, kMaxExtent}); };
  std::vector<Result> results = declare_results(b, product.endings[0], layout_);
  const Fragment values = results[0].values;
  b.unrolled("i", values.words(), [&](const Expr& i) { b.assign(values.word(i), ir::bits(0)); });
  deferred_ = {std::move(results),
               {.out_batch = kept("kept_batch"),
                .origin = {kept("kept_row"), kept("kept_col")},
                .left = {kept("kept_rows_left"), kept("kept_cols_left")}},
               b.mutable_value("next_chunk", finish_.chunks, {0, finish_.chunks})};
}

void Store::between_steps(const Tile& tile, const Expr& step) {
  // One chunk a step; at the last step, all that are left.
  if (deferred_)
    store_deferred(min(select(equal(step, tile.steps - 1), finish_.chunks, step + 1), finish_.chunks));
  // By then the previous tile's results have left the buffers, and this one's ring is full.
  if (finish_.stages_inputs) b_.when(equal(step, tile.steps / 4), [&] { fetch_inputs(tile); });
}

void Store::put(const Tile& tile, TileEpilogue& epilogue) {
  if (finish_.store == StoreKind::kDirect) return epilogue.store_directly();
  if (deferred_) {
    epilogue.compute(deferred_->results);
    b_.assign(deferred_->tile.out_batch, tile.out_batch);
    for (const Axis axis : {kRow, kCol}) {
      b_.assign(deferred_->tile.origin[axis], tile.origin[axis]);
      b_.assign(deferred_->tile.left[axis], tile.left[axis]);
    }
    return b_.assign(deferred_->next_chunk, 0);
  }
  const Ending& ending = epilogue.ending();
  const std::vector<Result> results = declare_results(b_, ending, layout_);
  if (finish_.stages_inputs) {
    b_.emit(isa::kBarrierWait, {input_barrier(), input_phase_});
    b_.assign(input_phase_, input_phase_ ^ 1);
  }
  // Given a whole tile's epilogue at once, the assembler would overlap its elements until it spills.
  b_.comment("Store the results, a chunk at a time.");
  for_each_chunk([&](const Chunk& chunk) {
    for (const Result& result : results) {
      if (result.output.guest)
        load_results(b_, chunk.of(result.values), buffer_of(chunk, ending, result.output));
    }
    epilogue.compute(results, chunk.elements);
    for (const Result& result : results) store_chunk(chunk, ending, result, tile);
  });
}

void Store::finish() {
  if (deferred_) store_deferred(finish_.chunks);
  if (finish_.store == StoreKind::kTma) b_.emit(isa::tma_wait_read(0));
}

Fragment Store::Chunk::of(const Fragment& values) const {
  return {FragmentFormat::of_results(chunk_layout(width), values.type), values.registers,
          elements.first / values.per_word};
}

Expr Store::Chunk::turn(const Ending& ending, const EpilogueOutput& output) const {
  return index * stores_among(ending.outputs) + stores_among({ending.outputs.data(), &output});
}

std::vector<Expr> Store::Chunk::box(const GlobalMatrix& matrix, const Tile& tile) const {
  const Axis inner = matrix.access.inner;
  const Coord position = tile.origin + at;
  return {matrix.maps[run], position[inner], position[ir::other(inner)],
          batch_coordinate(matrix, tile.out_batch)};
}

void Store::for_each_chunk(const std::function<void(const Chunk&)>& body) {
  const ir::Shape warp_tile = product_.loop.warp_tile;
  const int atoms = warp_tile[kRow] / 16;
  // Down before across, so that what an input holds for a column is needed only briefly. But a streamed input
  // arrives in the order of the elements.
  const int together = std::ranges::any_of(product_.endings, streams_an_input) ? 1 : atoms;
  b_.unrolled("atoms", atoms / together, [&](const Expr& first_atom) {
    Expr index = first_atom * (finish_.chunks / atoms);
    for (size_t run = 0; run < product_.chunks.size(); ++run) {
      const auto [first_col, width, count] = product_.chunks[run];
      b_.unrolled("chunk", count, [&](const Expr& i) {
        b_.unrolled("atom", together, [&](const Expr& atom) {
          const Expr first = ((first_atom + atom) * warp_tile[kCol] + first_col + i * width) / 2;
          body({run,
                width,
                index + i * together + atom,
                {first, width / 2},
                layout_.coord(b_.warp() * 32, first)});
        });
      });
      index = index + count * together;
    }
  });
}

SharedTile Store::buffer_of(const Chunk& chunk, const Ending& ending, const EpilogueOutput& output) const {
  const Expr buffer =
      b_.warp() * b_.named("kBuffers", finish_.buffers) + chunk.turn(ending, output) % finish_.buffers;
  return {chunk_in_shared(chunk.width, output.matrix.type, output.matrix.access.inner),
          b_.hint("staging", b_.shared() + b_.named("kBuffersAt", product_.resources.buffers_at) +
                                 buffer * b_.named("kBufferBytes", Finish::kBufferBytes))};
}

Expr Store::input_barrier() const {
  return b_.hint(
      "input_barrier",
      b_.shared() + b_.named("kInputBarriersAt", product_.resources.input_barriers_at) + b_.warp() * 8);
}

void Store::fetch_inputs(const Tile& tile) {
  const Ending& ending = product_.endings[0];
  const auto [rows, cols] = product_.loop.warp_tile;
  int bytes = 0;
  for (const EpilogueOutput& host : ending.outputs) {
    if (!host.guest) continue;
    b_.comment("Fetch " + ending.inputs[*host.guest].name + " into the buffers that results leave through.");
    bytes += rows * cols * size_of(host.matrix.type);
  }
  b_.emit(isa::tma_wait_read(0));
  b_.in_one_lane([&] {
    b_.emit(isa::kBarrierExpect, {input_barrier(), bytes});
    for_each_chunk([&](const Chunk& chunk) {
      for (const EpilogueOutput& host : ending.outputs) {
        if (!host.guest) continue;
        std::vector<Expr> operands = chunk.box(ending.inputs[*host.guest].matrix, tile);
        operands.insert(operands.end(),
                        {buffer_of(chunk, ending, host).base, input_barrier(), call(isa::kEvictAsUsual, {})});
        b_.emit(isa::kTmaLoad, std::move(operands));
      }
    });
  });
}

void Store::store_deferred(const Expr& chunks_due) {
  b_.repeat_while(deferred_->next_chunk < chunks_due, [&] {
    b_.share({this, "store_next_chunk", "Stores one more chunk of the results that are kept."}, {},
             [&](const auto&) {
               for_each_chunk([&](const Chunk& chunk) {
                 b_.when(equal(deferred_->next_chunk, chunk.index), [&] {
                   store_chunk(chunk, product_.endings[0], deferred_->results[0], deferred_->tile);
                 });
               });
               b_.assign(deferred_->next_chunk, deferred_->next_chunk + 1);
             });
  });
}

// Every lane waits, though only the one that issued has anything to wait for. Where the buffers do not divide
// the turns, a tile's first chunks reuse them out of order, so the previous tile's must all have left.
void Store::await_buffer(const Expr& turn) {
  const bool is_uneven = std::ranges::any_of(product_.endings, [&](const Ending& ending) {
    return finish_.chunks * stores_among(ending.outputs) % finish_.buffers != 0;
  });
  b_.when(
      equal(turn, 0) && ir::boolean(is_uneven), [&] { b_.emit(isa::tma_wait_read(0)); },
      [&] { b_.emit(isa::tma_wait_read(finish_.buffers - 1)); });
  b_.emit(isa::kSyncWarp);
}

// A chunk goes through shared memory, so that it leaves in whole lines.
void Store::store_chunk(const Chunk& chunk, const Ending& ending, const Result& result, const Tile& tile) {
  const GlobalMatrix& out = result.output.matrix;
  const SharedTile staged = buffer_of(chunk, ending, result.output);
  if (finish_.store == StoreKind::kStaged) {
    store_matrices(b_, staged, chunk.of(result.values));
    b_.emit(isa::kSyncWarp);
    copy_lines(b_, tile.of(b_, out).moved(chunk.at), staged);
    return b_.emit(isa::kSyncWarp);
  }

  if (!finish_.stages_inputs) await_buffer(chunk.turn(ending, result.output));  // Else all were free before.
  store_matrices(b_, staged, chunk.of(result.values));
  Expr fits = ir::boolean(true);
  if (const std::optional<GlobalMatrix>& end = result.output.ragged_end) {
    const Axis inner = out.access.inner;
    fits = b_.let("fits", chunk.at[inner] + staged.layout.shape[inner] <= tile.left[inner]);
    b_.when(!fits, [&] {
      b_.comment("TMA would write past the ends of these lines.");
      b_.emit(isa::kSyncWarp);
      copy_lines(b_, tile.of(b_, *end).moved(chunk.at), staged);
    });
  }
  b_.emit(isa::kAsyncProxyFence);
  b_.emit(isa::kSyncWarp);
  b_.in_one_lane([&] {
    std::vector<Expr> operands = chunk.box(out, tile);
    operands.push_back(staged.base);
    b_.when(fits, [&] { b_.emit(isa::kTmaStore, std::move(operands)); });
    b_.emit(isa::kTmaCommit);
  });
}

}  // namespace tw
