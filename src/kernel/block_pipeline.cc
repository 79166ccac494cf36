#include "kernel/loader.h"
#include "kernel/pipeline.h"

namespace tw {
namespace {

class BlockPipeline : public Pipeline {
 public:
  BlockPipeline(KernelBuilder& b, const ProductKernel& product)
      : b_(b), loop_(product.loop), product_(product) {}

  void run(const Body& consumer) override {
    b_.wait_for_prior_kernel();
    b_.let_next_kernel_start();
    consumer();
  }

  std::vector<Fragment> multiply(const Tile& tile,
                                 const KernelBuilder::LoopBody& /*between_steps*/) override {
    const bool direct = loop_.loader == LoaderKind::kDirect;
    const bool even_slices = loop_.slices() % 2 == 0;
    const bool prefetch = loop_.prefetch && loop_.stages > 1 && even_slices && !direct;
    WarpMultiply multiply(b_, product_, tile, prefetch ? 2 : 1);
    if (direct) {
      from_global_memory(tile, multiply);
      return multiply.sums();
    }
    const bool staged = product_.finish.store != StoreKind::kDirect;
    if (product_.order.persistent && staged)
      b_.emit(isa::kSyncBlock);  // The last tile's store used the stages.
    ThreadLoader loader(b_, product_, tile);
    if (loop_.stages == 1) {
      through_one_stage(tile, loader, multiply);
    } else {
      through_ring(tile, loader, multiply, prefetch);
      if (staged || product_.order.persistent) loader.wait(0);  // Copies of zeros are still on their way.
    }
    return multiply.sums();
  }

 private:
  Stage<SharedTile> stage(const Expr& offset) const { return stage_at(b_, loop_, b_.shared() + offset); }

  void from_global_memory(const Tile& tile, WarpMultiply& multiply) {
    const int depth = loop_.tile[2];
    const Stage<GlobalTile> guarded = operands_of(b_, product_, tile);
    Stage<GlobalTile> inside = guarded;
    for (std::vector<GlobalTile>& side : inside) {
      for (GlobalTile& operand : side) operand.edges[kCol] = GlobalTile::Edge::kNone;
    }
    const Expr k_left = guarded[kRow][0].left[kCol];
    const Expr whole = b_.let("whole_k", k_left / depth * depth);
    b_.comment("Whole steps need no predicates.");
    b_.loop("k", 0, whole, depth, [&](const Expr& k) { multiply.step(at_depth(loop_, inside, k)); });
    b_.when(whole < k_left, [&] { multiply.step(at_depth(loop_, guarded, whole)); });
  }

  void through_one_stage(const Tile& tile, ThreadLoader& loader, WarpMultiply& multiply) {
    b_.comment("Each step copies its tiles to shared memory, then multiplies them.");
    b_.loop("step", 0, tile.steps, 1, [&](const Expr& step) {
      loader.start(step, stage(0));
      loader.finish(stage(0));
      loader.wait(0);
      multiply.step(stage(0));
      b_.emit(isa::kSyncBlock);
    });
  }

  // Each step refills the stage that the step before it read. One barrier a step serves both ways: it
  // publishes the next stage, and shows that this one has been read.
  void through_ring(const Tile& tile, ThreadLoader& loader, WarpMultiply& multiply, bool prefetch) {
    const int ahead = loop_.stages - 1;
    const Expr bytes = b_.named("kStageBytes", loop_.stage_bytes);
    const Expr last_stage = (b_.named("kStages", loop_.stages) - 1) * bytes;
    const ir::Facts offsets = {0, int64_t{ahead} * loop_.stage_bytes, 128};
    const auto start_copy = [&](const Expr& step, const Expr& offset) {
      b_.share({this, "start_copy",
                "Starts to copy a step's tiles to the stage at that offset. Past k they are zeros."},
               {{"step", step, {0, tile.steps->facts.hi + ahead}}, {"stage", offset, offsets}},
               [&](const auto& given) { loader.start(given[0], stage(given[1])); });
    };
    const auto finish_copy = [&](const Expr& offset) {
      b_.share({this, "finish_copy", "Stores what start_copy brought into registers."},
               {{"stage", offset, offsets}}, [&](const auto& given) { loader.finish(stage(given[0])); });
    };
    const auto load_slice = [&](const Expr& offset, const Expr& slice) {
      b_.share({this, "load_slice", "Loads a slice of a stage into the fragments, whose halves take turns."},
               {{"stage", offset, offsets}, {"slice", slice, {0, loop_.slices() - 1}}},
               [&](const auto& given) { multiply.load(stage(given[0]), given[1], given[1] % 2); });
    };
    b_.comment("Fill all stages but one.");
    b_.unrolled("step", ahead, [&](const Expr& step) {
      start_copy(step, step * bytes);
      finish_copy(step * bytes);
    });
    loader.wait(ahead - 1);
    const Expr reading = b_.mutable_value("reading", 0, offsets);
    const Expr writing = b_.mutable_value("writing", last_stage, offsets);
    const auto advance = [&] {
      finish_copy(writing);
      loader.wait(ahead - 1);
      b_.assign(writing, reading);
      b_.assign(reading, select(equal(reading, last_stage), 0, reading + bytes));
    };
    if (prefetch) load_slice(reading, 0);

    b_.comment("Multiply one stage while the others fill.");
    b_.loop("step", 0, tile.steps, 1, [&](const Expr& step) {
      start_copy(step + ahead, writing);
      if (!prefetch) {
        multiply.step(stage(reading));
        return advance();
      }
      const int slices = loop_.slices();
      b_.unrolled("slice", slices, [&](const Expr& slice) {
        b_.when(equal(slice, slices - 1), advance);
        load_slice(reading, (slice + 1) % slices);
        multiply.multiply(slice % 2);
      });
    });
  }

  KernelBuilder& b_;
  const Mainloop& loop_;
  const ProductKernel& product_;
};

}  // namespace

std::unique_ptr<Pipeline> make_block_pipeline(KernelBuilder& b, const ProductKernel& product) {
  return std::make_unique<BlockPipeline>(b, product);
}

}  // namespace tw
