#pragma once

#include <array>
#include <optional>
#include <string>

#include "ir/layout.h"
#include "plan/access.h"
#include "plan/schedule.h"

namespace tw {

// What happens to an f32 operand's fragment between its load and the multiply.
enum class Transform { kNone, kRoundToTf32, kSplit };

// One side of the multiply: the operands whose rows are the result's rows, or those whose rows are its
// columns.
struct Side {
  DType type = DType::kF32;
  int matrices = 1;       // 2 for two products that share the other side.
  bool repacked = false;  // Into padded workspace, by a kernel of its own.
  bool presplit = false;  // The repack writes each matrix as a high and a low part.
  Access source;          // Of the caller's matrices.
  Access access;          // Of what the product reads.

  ir::SharedLayout shared;
  int offset = 0;      // Of its first tile in a stage.
  int tile_bytes = 0;  // From one of its tiles to the next.
  int multicast = 1;   // Blocks that each load a share of a tile for all.
  bool async = false;  // Loaded by cp.async.

  bool in_registers = true;  // The multiply takes fragments, not a descriptor.
  Transform transform = Transform::kNone;

  int tiles() const { return presplit ? 2 * matrices : matrices; }  // In a stage.
  int parts() const { return transform == Transform::kSplit ? 2 * matrices : tiles(); }
};

// A warp stores its results through shared memory in chunks of 16 rows.
struct Staging {
  static constexpr int kBufferBytes = 2048;
  int widest = 0;   // Columns in a chunk. What is left of a row takes narrower powers of two.
  int chunks = 0;   // Of a warp in a tile.
  int buffers = 0;  // Of a warp.
  int offset = 0;
  // A full input of the epilogue that TMA brings into the buffers, where the results then replace it.
  std::optional<int> input;
  int barrier_offset = 0;  // Each warp has one, for that input.
};

// The integers that follow from a schedule. They are cheap to derive, so the cost model tries hundreds.
struct Tiling {
  std::string refusal;  // Why the schedule cannot run, if it cannot. The rest may then be unset.

  Extents extents = {0, 0};   // Of the result as the kernel sees it.
  std::array<Side, 2> sides;  // By the result's axis.
  Extents tiles = {0, 0};     // Along each axis, counting a cluster's as one.
  int64_t steps = 0;          // Along k, in one split.
  int splits = 1;
  bool sums_in_cluster = false;
  bool sums_in_workspace = false;
  int cluster_blocks = 1;
  // TMA is slow to write zeros, so a tile at the edge moves back inside the matrix, to a multiple of this
  // (0: it stays). It then overlaps its neighbour, and both store the same bits there.
  std::array<int, 2> edge_alignment = {0, 0};

  int tile_warps = 0;      // That work on one tile.
  int consumer_warps = 0;  // Twice that under ping-pong.
  int threads = 0;         // With the producer's.
  ir::Shape warp_tile = {0, 0};
  int slice = 0;          // The depth of one multiply instruction, or of one FMA fragment.
  bool promotes = false;  // Partial sums are added to the accumulators in f32, not by the tensor cores.
  bool leaves_step_in_flight = false;  // The tensor cores still read a stage when the next step starts.
  bool joins_products = false;         // One wgmma computes both.
  int sums = 0;                        // Accumulator registers in a thread.
  int spare_registers = 0;
  int consumer_registers = 0;  // If not 0, the producer gives up registers so that consumers have these.
  int producer_registers = 0;

  Access out;
  DType out_type = DType::kF32;  // Of the partial sums, if they go to workspace.
  StoreKind store = StoreKind::kDirect;
  Staging staging;

  int stage_bytes = 0;
  int stages_that_fit = 0;
  int barrier_offset = 0;
  int shared_bytes = 0;
};

Tiling make_tiling(const Problem& problem, const Schedule& schedule, const Target& target);

// How many blocks, in clusters of this size, run at once.
int resident_blocks(const Target& target, int blocks_per_sm, int cluster_blocks);

}  // namespace tw
