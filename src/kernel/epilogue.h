#pragma once

#include <optional>
#include <vector>

#include "kernel/order.h"

namespace tw {

// Turns one tile's sums into results.
class TileEpilogue {
 public:
  // Starts the loads of the inputs that the plan wants early. `layout` is that of the sums.
  TileEpilogue(KernelBuilder& b, const Output& output, const Tile& tile, ir::Layout layout);

  // `results` is packed, in the output's type.
  void apply(const std::vector<Fragment>& sums, const Fragment& results);

 private:
  struct Loaded {
    Fragment fragment;
    GlobalTile tile;
  };
  Loaded declare(const EpilogueInput& input);
  Expr value_of(size_t input, const Expr& element);

  KernelBuilder& b_;
  const Output& output_;
  Tile tile_;
  ir::Layout layout_;
  std::vector<std::optional<Loaded>> inputs_;
};

}  // namespace tw
