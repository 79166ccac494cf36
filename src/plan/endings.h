#pragma once

#include <map>
#include <vector>

#include "plan/draft.h"
#include "plan/launch_builder.h"

namespace tw {

// A fold that the warps of one kernel start, for another to finish. Both matrices have the kept axis as
// columns.
struct OpenFold {
  Fold::Kind kind;
  HostMatrix partials;
  HostMatrix output;
};

// Plans what becomes of the sums in one kernel, whose threads hold a tile in `layout`.
class EndingPlanner {
 public:
  // With a draft, the kernel is that product's: it may be swapped, and may move matrices by TMA in `chunks`.
  EndingPlanner(Plan& plan, const Matrices& matrices, LaunchBuilder& launch, ir::Layout layout,
                const Draft* draft = nullptr, std::span<const ChunkRun> chunks = {});

  std::vector<Ending> of_formula();
  Ending of_partial_sums(std::span<const HostMatrix> partial_sums);

  std::vector<OpenFold> folds;

 private:
  EpilogueInput input(int slot);
  const EpilogueInput& scales(int slot);
  EpilogueOutput stored(HostMatrix matrix);
  GlobalMatrix in_chunks(const HostMatrix& matrix);
  EpilogueOutput folded(int slot);

  Plan& plan_;
  const Matrices& matrices_;
  LaunchBuilder& launch_;
  ir::Layout layout_;
  const Draft* draft_;
  std::span<const ChunkRun> chunks_;
  bool swap_;
  std::map<int, EpilogueInput> scales_;
};

// Whether an input may be an output itself: it repeats along no axis but one of extent 1.
ir::Expr may_be_in_place(const Problem& problem, const Matrices& matrices);

}  // namespace tw
