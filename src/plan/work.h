#pragma once

#include <array>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/kernel.h"
#include "ir/layout.h"
#include "plan/design.h"

// What each kind of kernel is to do. The expressions here are the kernel's parameters, or constants.
namespace tw {

// x / value == mul_high(4 x, multiplier) for x below 2^31. A constant needs no multiplier.
struct Divisor {
  ir::Expr value = 1;
  ir::Expr multiplier;

  bool operator==(const Divisor&) const = default;
};

inline constexpr int64_t kInverseScale = int64_t{1} << 62;
inline ir::Expr inverse_of(const ir::Expr& value) { return ir::Expr(kInverseScale - 1) / value + 1; }

// A batch of matrices in global memory.
struct GlobalMatrix {
  std::string name;
  DType type = DType::kF32;
  Access access;
  ir::Expr address;  // This and the strides, in elements, are unset where only TMA touches it.
  ir::Coord strides;
  // The i-th matrix is i * batch_stride further on, plus i / period * distance for each outer axis of the
  // batch. For TMA these count along a map's third dimension.
  ir::Expr batch_stride = 0;
  struct Jump {
    Divisor period;
    ir::Expr distance;
    bool operator==(const Jump&) const = default;
  };
  std::vector<Jump> jumps;
  std::vector<ir::Expr> maps;  // For TMA: an operand has one, and the others one for each run of chunks.
  bool is_indirect = false;    // `address` is that of the matrices' addresses.

  bool operator==(const GlobalMatrix&) const = default;
};

// How blocks share out the tiles. The tiles of a cluster's blocks count as one.
struct TileOrder {
  static constexpr int kMostPersistentBlocks = 1 << 15;

  // A run of tiles along an axis, from its own origin of 0: all of them, or one section's.
  struct Span {
    ir::Expr first_tile = 0;
    ir::Expr extent;
    ir::Expr last_origin;  // If set, a tile that would start later moves back to here.
    bool operator==(const Span&) const = default;
  };

  ir::Shape tile = {0, 0};
  ir::Shape cluster = {1, 1};
  bool persistent = false;
  int team = 0;                            // If not 0, each run of this many threads has a tile of its own,
  int teams = 1;                           // and a block has this many.
  std::array<std::vector<Span>, 2> spans;  // At most one axis has several.
  ir::Expr count;                     // Of tiles, in all batches and splits; only a bound unless persistent.
  std::optional<Divisor> per_matrix;  // If there is more than one batch or split.
  Divisor splits;                     // Through workspace.
  Divisor across;                     // Tiles in a row.
  ir::Expr cluster_splits = 1;
  ir::Expr first_block = 0;  // That takes the first tile.

  // Bands of rows are walked column by column, so that the tiles in flight share operands in L2.
  struct Bands {
    Divisor tiles;
    Divisor height;
    Divisor last_height;
    ir::Expr last;
    bool operator==(const Bands&) const = default;
  };
  std::optional<Bands> bands;

  struct Groups {
    Axis axis;  // That they divide. `across` then counts the tiles along the other.
    ir::Expr count;
    ir::Expr ends;
    bool operator==(const Groups&) const = default;
  };
  std::optional<Groups> groups;

  bool operator==(const TileOrder&) const = default;
};

struct EpilogueInput {
  std::string name;
  std::vector<ir::Expr> scalar;  // If it is one: its real part, and any imaginary part.
  GlobalMatrix matrix;
  Route route = Route::kLate;
  bool is_conjugate = false;

  bool operator==(const EpilogueInput&) const = default;
};

struct EpilogueOutput {
  GlobalMatrix matrix;
  // A fold removes this axis. Its matrix is then in workspace, with a line for each warp of each tile along
  // it.
  std::optional<Axis> folded;
  std::optional<int> guest;  // The input that is staged in its buffers and registers.
  // Where lines end within 16 bytes, TMA would write past them. Threads store the chunks that reach there.
  std::optional<GlobalMatrix> ragged_end;

  bool operator==(const EpilogueOutput&) const = default;
};

// What becomes of one section's sums.
struct Ending {
  Epilogue epilogue;
  DType type = DType::kF32;  // In which it computes.
  std::vector<EpilogueInput> inputs;
  std::vector<EpilogueOutput> outputs;  // One for each sink.

  bool operator==(const Ending&) const = default;
};

// The tiles of one step, by side.
template <typename T>
using Stage = std::array<std::vector<T>, 2>;

// One multiply instruction's worth of a product: accumulator += parts of the two sides.
struct Term {
  std::array<int, 2> parts = {0, 0};
  int accumulator = 0;

  bool operator==(const Term&) const = default;
};

// Chunks of one width in a row of a warp's results.
struct ChunkRun {
  int first_col = 0;
  int width = 0;
  int count = 0;

  bool operator==(const ChunkRun&) const = default;
};

// The first steps go to L2 while the previous kernel ends. Blocks that read the same tiles take turns.
struct Lookahead {
  ir::Expr steps;
  ir::Coord sharers;  // By side.

  bool operator==(const Lookahead&) const = default;
};

struct ProductKernel : Design {
  TileOrder order;
  std::vector<Stage<GlobalMatrix>> operands;  // By section, as are the next two.
  std::vector<Stage<GlobalMatrix>>
      scales;  // A side's scales, and then its zeros, with blocks of k as columns.
  std::vector<Ending> endings;
  std::vector<Term> terms;
  ir::Expr k;
  ir::Expr steps;       // Of a split. Unset where groups divide k.
  ir::Expr group_ends;  // Set where they do.
  std::optional<Lookahead> lookahead;
  std::vector<ChunkRun> chunks;

  bool operator==(const ProductKernel&) const = default;
};

// Turns a 16-bit operand into e4m3 codes, with a scale for each block of a row.
struct QuantizeKernel {
  TileOrder order;
  ir::Layout layout;
  GlobalMatrix source, codes, scales;

  bool operator==(const QuantizeKernel&) const = default;
};

// Finds for each row of an f32 operand the power of 4 that brings its largest finite entry near the top of
// f16's range, and writes the square root of that power's inverse.
struct ScaleKernel {
  static constexpr int kLines = 16;  // Of a block, which has a warp for each.

  struct Job {
    TileOrder order;
    GlobalMatrix source;
    GlobalMatrix scales;
    ir::Layout load;

    bool operator==(const Job&) const = default;
  };

  ir::Expr k;
  std::vector<Job> jobs;

  bool operator==(const ScaleKernel&) const = default;
};

// Copies into padded workspace, perhaps transposed, perhaps split into high and low parts.
struct RepackKernel {
  struct Copy {
    TileOrder order;
    GlobalMatrix source;
    std::vector<GlobalMatrix> parts;
    ir::Layout load;
    ir::SharedLayout shared;
    ir::Layout store;
    std::optional<GlobalMatrix> scales;  // Where the parts are f16.
    bool operator==(const Copy&) const = default;
  };
  std::vector<Copy> copies;

  bool operator==(const RepackKernel&) const = default;
};

// The sum of the splits' partial sums, in order, and the epilogue. With no splits, the epilogue of zero.
struct ReductionKernel {
  TileOrder order;
  ir::Layout layout;
  DType sum_type = DType::kF32;
  ir::Expr splits = 0;
  std::vector<std::vector<GlobalMatrix>> partial_sums;  // By section and product.
  std::vector<Ending> endings;

  bool operator==(const ReductionKernel&) const = default;
};

// Folds the lines that the warps of earlier kernels left, in a fixed order.
struct FoldKernel {
  static constexpr int kWarps = 16;

  struct Job {
    Fold::Kind kind;
    TileOrder order;  // Of the output, as one row.
    ir::Expr lines;
    GlobalMatrix partials;
    GlobalMatrix output;
    bool operator==(const Job&) const = default;
  };
  std::vector<Job> jobs;

  bool operator==(const FoldKernel&) const = default;
};

// All that a kernel is built from, and so its key: equal specifications give the same code.
struct KernelSpec {
  std::string name;  // A C identifier, unique in its Plan.
  int sm = 0;
  int threads = 0;
  std::vector<ir::Parameter> parameters;
  std::variant<ProductKernel, RepackKernel, ReductionKernel, FoldKernel, ScaleKernel, QuantizeKernel> work;

  bool operator==(const KernelSpec&) const = default;
};

}  // namespace tw

template <>
struct std::hash<tw::KernelSpec> {
  size_t operator()(const tw::KernelSpec& spec) const noexcept {
    size_t mixed = spec.threads;
    const auto mix = [&](size_t value) { mixed = mixed * 1000003 + value; };
    for (const tw::ir::Parameter& parameter : spec.parameters) mix(parameter.variable->hash);
    if (const auto* product = std::get_if<tw::ProductKernel>(&spec.work)) {
      for (const int extent : product->loop.tile) mix(extent);
      mix(std::hash<std::string>()(product->endings[0].epilogue.text));
    }
    return mixed;
  }
};
