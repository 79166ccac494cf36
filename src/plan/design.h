#pragma once

#include <array>

#include "ir/layout.h"
#include "plan/access.h"
#include "plan/atoms.h"

// What a schedule compiles into a product's kernel. Nothing here changes with the sizes.
namespace tw {

// What happens to an f32 or c64 operand's fragment between its load and the multiply.
enum class Convert { kNone, kRoundToTf32, kSplit };

// One side of the multiply: the operands whose rows are the result's rows, or those whose rows are its
// columns.
struct Feed {
  DType type = DType::kF32;
  int matrices = 1;  // More for products that share the other side.
  bool is_conjugate = false;
  bool presplit = false;  // A repack writes each matrix as a high and a low part.
  Access access;          // Of what the product reads.

  ir::SharedLayout shared;
  int offset = 0;      // Of its first tile in a stage.
  int tile_bytes = 0;  // From one of its tiles to the next.
  int multicast = 1;   // Blocks that each load a share of a tile for all.
  bool async = false;  // Loaded by cp.async.

  bool in_registers = true;  // The multiply takes fragments, not a descriptor.
  Convert convert = Convert::kNone;

  std::optional<Scheme> scheme;
  DType scale_type = DType::kF32;
  int scale_runs = 1;   // The blocks that a step reaches into along k.
  int scale_lines = 1;  // The lines of a thread's sums; or 1, where a tile lies within one block.

  int packing() const { return scheme ? scheme->info().packing : 1; }
  int tiles() const { return presplit ? 2 * matrices : matrices; }  // In a stage.
  int parts() const { return convert == Convert::kSplit ? 2 * matrices : tiles(); }
  bool operator==(const Feed&) const = default;
};

// How a tile's operands become its sums.
struct Mainloop {
  // As in the schedule.
  std::array<int, 3> tile = {0, 0, 0};
  ir::Shape warps = {0, 0};
  ir::Shape cluster = {1, 1};
  int lanes = 0;
  LoaderKind loader = LoaderKind::kCopy;
  int vector = 0;
  int stages = 0;
  bool prefetch = false;
  bool pingpong = false;
  int team = 0;

  const Atom* atom = nullptr;
  std::array<Feed, 2> feeds;     // By the result's axis.
  ir::Shape warp_tile = {0, 0};  // Each thread of a team has sums for all of it.
  int slice = 0;                 // The depth of one multiply instruction, or of one FMA fragment.
  int chains = 1;                // Sets of sums that take a step's slices in turn.
  int stage_bytes = 0;
  bool widens = false;       // The rows' operands are codes, which become the columns' type in registers.
  bool promotes = false;     // Partial sums are added to the accumulators in f32, not by the tensor cores.
  bool scales_sums = false;  // Of each block of codes, where those are fewer than its weights.
  bool leaves_step_in_flight = false;  // The tensor cores still read a stage when the next step starts.
  bool joins_products = false;         // One wgmma computes both of two.
  bool sums_in_cluster = false;        // Its blocks each take a split of k.

  bool is(MultiplyKind kind) const { return atom->kind == kind; }
  // Its operands are the f16 parts of f32 numbers, each line scaled by a power of two.
  bool is_scaled() const { return feeds[kRow].presplit && feeds[kRow].type == DType::kF16; }
  bool is_quantized() const { return feeds[kRow].scheme || feeds[kCol].scheme; }
  bool uses_f64_tensor_cores() const {
    return is(MultiplyKind::kMma) && real_of(feeds[kRow].type) == DType::kF64;
  }
  bool has_producer() const { return loader == LoaderKind::kTma; }
  bool is_plain_mma_behind_tma() const {
    return is(MultiplyKind::kMma) && has_producer() && size_of(feeds[kRow].type) == 2 && !widens && !promotes;
  }
  int products() const { return feeds[kRow].matrices * feeds[kCol].matrices; }
  int sums() const {
    return products() * warp_tile[kRow] * warp_tile[kCol] / (team > 0 ? 1 : 32);
  }  // In a thread.
  int sum_registers() const { return sums() * registers_for(feeds[kRow].type); }
  // A warp's share of a tensor core's result has 16 real rows, and a complex row takes two of those.
  int atom_rows() const { return 16 / reals_in(feeds[kRow].type); }
  int atoms_down() const { return warp_tile[kRow] / atom_rows(); }
  int slices() const { return tile[2] / slice; }
  int tile_warps() const { return warps[kRow] * warps[kCol]; }
  int teams() const { return team > 0 ? 32 * tile_warps() / team : 1; }  // In a block.
  int consumer_warps() const { return pingpong ? 2 * tile_warps() : tile_warps(); }
  bool operator==(const Mainloop&) const = default;
};

// How results leave. Unless the store is direct, a warp passes them through shared memory in chunks of 16
// rows, each output's chunk in a buffer of its own.
struct Finish {
  static constexpr int kBufferBytes = 2048;

  StoreKind store = StoreKind::kDirect;
  bool defer = false;
  int widest = 0;              // Columns in a chunk. What is left of a row takes narrower powers of two.
  int chunks = 0;              // Of a warp, for one output of a tile.
  int buffers = 0;             // Of a warp.
  bool stages_inputs = false;  // TMA brings some inputs into the buffers, where results then replace them.

  bool operator==(const Finish&) const = default;
};

// What a block takes of its SM. Shared memory holds the stages from 0 on, and then these regions.
struct Resources {
  int threads = 0;             // With the producer's.
  int blocks = 1;              // That share the SM.
  int consumer_registers = 0;  // If not 0, the producer gives up registers so that consumers have these.
  int producer_registers = 0;

  int buffers_at = 0;  // Where nothing fills the stages during a store, the buffers reuse them.
  int barriers_at = 0;
  int input_barriers_at = 0;  // One for each warp.
  int shared_bytes = 0;

  bool operator==(const Resources&) const = default;
};

struct Design {
  Mainloop loop;
  Finish finish;
  Resources resources;

  bool operator==(const Design&) const = default;
};

// How an input reaches the epilogue.
enum class Route {
  kLate,    // It loads into registers when the epilogue starts, or streams through them.
  kEarly,   // It loads into registers before the main loop, which hides the latency.
  kStaged,  // TMA brings it during the main loop, and it is handed over in an output's registers.
};

}  // namespace tw
