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

  // Starts the loads of the other inputs.
  void take(std::vector<Fragment> sums);

  // `results` is packed, in the output's type. Where an input is staged, these elements hold it on entry.
  // Calls go in the order of the elements.
  void compute(const Fragment& results, const Elements& elements = {});

 private:
  struct Loaded {
    Fragment fragment;
    GlobalTile tile;
  };
  Loaded declare(const EpilogueInput& input);
  void load_batch(const Expr& batch);
  Expr value_of(size_t input, const Expr& element, const Fragment& results);

  KernelBuilder& b_;
  const Output& output_;
  Tile tile_;
  ir::Layout layout_;
  int piece_;  // Elements that are computed and packed together.
  int batch_;  // Elements of a streamed input that are loaded together.
  std::vector<Fragment> sums_;
  std::vector<std::optional<Loaded>> inputs_;
  std::vector<size_t> streamed_;  // Full tensors that there is no room to hold whole.
};

}  // namespace tw
