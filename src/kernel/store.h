#pragma once

#include <functional>

#include "kernel/order.h"

namespace tw {

// The store: how results reach global memory. Each warp works alone, so it needs no block barrier.
class Store {
 public:
  Store(KernelBuilder& b, const Schedule& schedule, const Product& product);

  // Stores the results that `compute` puts in the fragment that it is given; or, if deferred, keeps them.
  void put(const Tile& tile, const std::function<void(const Fragment&)>& compute);
  // Stores one chunk of the results that are kept, if any are; at the last step, all that are left.
  void continue_deferred(const Expr& step);
  // Completes every store, before the block exits.
  void finish();

 private:
  void store_deferred(const Expr& chunks_due);
  void store_chunks(const Fragment& results, const Tile& tile, const Expr& only = {});
  void store_chunk(const ChunkRun& run, const Fragment& chunk, const Tile& tile, const Coord& at,
                   const Expr& index);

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
};

}  // namespace tw
