#pragma once

#include <functional>

#include "kernel/epilogue.h"

namespace tw {

// The store: how results reach global memory. Each warp works alone, so it needs no block barrier.
class Store {
 public:
  Store(KernelBuilder& b, const Schedule& schedule, const Product& product);

  // What hides behind a tile's multiply: storing the results that are kept, or fetching the staged input.
  void between_steps(const Tile& tile, const Expr& step);
  // Computes the results and stores them; or, if deferred, keeps them.
  void put(const Tile& tile, TileEpilogue& epilogue);
  // Completes every store, before the block exits.
  void finish();

 private:
  struct Chunk {
    const ChunkRun& run;
    Expr index;  // Among the warp's.
    Elements elements;
    Coord at;  // In the tile.

    Fragment of(const Fragment& results) const;
  };
  void for_each_chunk(const std::function<void(const Chunk&)>& body);
  SharedTile buffer_of(const Chunk& chunk) const;
  Expr input_barrier() const;
  void fetch_input(const Tile& tile);
  void store_deferred(const Expr& chunks_due);
  void await_buffer(const Chunk& chunk);
  void store_chunk(const Chunk& chunk, const Fragment& results, const Tile& tile);

  KernelBuilder& b_;
  const Product& product_;
  const Staging& staging_;
  FragmentFormat format_;

  struct Deferred {
    Fragment results;
    Tile tile;
    Expr next_chunk;
  };
  std::optional<Deferred> deferred_;
  Expr input_phase_;
};

}  // namespace tw
