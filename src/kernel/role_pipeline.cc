#include "kernel/loader.h"
#include "kernel/pipeline.h"

namespace tw {
namespace {

// A place in the ring, which a role carries from tile to tile. The phase flips on each lap.
class Cursor {
 public:
  Cursor() = default;
  Cursor(KernelBuilder& b, const Expr& stages, int phase)
      : slot(b.mutable_value("slot", 0, {0, stages->facts.hi - 1})),
        phase(b.mutable_value("phase", phase, {0, 1})),
        stages_(stages) {}

  void advance(KernelBuilder& b) const {
    b.share({nullptr, "advance", "Moves to the ring's next stage. The barriers' phase flips on each lap."},
            {{"slot", slot, slot->facts, true}, {"phase", phase, phase->facts, true}}, [&](const auto& at) {
              const Expr wraps = b.let("wraps", equal(at[0], stages_ - 1));
              b.assign(at[1], select(wraps, at[1] ^ 1, at[1]));
              b.assign(at[0], select(wraps, 0, at[0] + 1));
            });
  }

  void skip(KernelBuilder& b, const Expr& steps) const {
    const Expr position = b.let("position", slot + steps);
    b.assign(phase, phase ^ (position / stages_ % 2));
    b.assign(slot, position % stages_);
  }

  Expr slot;
  Expr phase;

 private:
  Expr stages_;
};

// A stage's `full` barrier counts the bytes that TMA brings. Its `empty` barrier counts the consumer warps of
// every block that the stage's tiles go to. Under ping-pong, two sets of consumers take alternate tiles, and
// a `turn` barrier hands the tensor cores from one to the other.
class RolePipeline : public Pipeline {
 public:
  RolePipeline(KernelBuilder& b, const ProductKernel& product)
      : b_(b), loop_(product.loop), product_(product), peers_(receivers(kRow) * receivers(kCol)) {}

  void run(const Body& consumer) override {
    initialise_barriers();
    b_.when(
        b_.warp() >= consumers(),
        [&] {
          b_.comment("The producer: one thread keeps the ring full.");
          if (product_.resources.producer_registers > 0)
            b_.emit(isa::set_max_registers(product_.resources.producer_registers, false));
          b_.when(equal(b_.warp(), consumers()),
                  [&] { product_.order.groups ? produce() : b_.in_one_lane([&] { produce(); }); });
        },
        [&] {
          b_.comment("The consumers.");
          if (product_.resources.consumer_registers > 0)
            b_.emit(isa::set_max_registers(product_.resources.consumer_registers, true));
          cursor_ = Cursor(b_, stages(), 0);
          if (loop_.pingpong) {
            side_ = b_.let("side", b_.warp() / loop_.tile_warps(), {0, 1});
            tiles_seen_ = b_.mutable_value("tiles_seen", 0, {0, INT32_MAX});
          }
          // Assemblers before 12.9 serialise a wgmma whose sums are unset, even if it overwrites them.
          // Zeroing them for each tile, or before the registers are raised, makes them spill.
          if (loop_.is(MultiplyKind::kWgmma) && !loop_.promotes) for_all_tiles_.emplace(b_, product_);
          b_.wait_for_prior_kernel();
          consumer();
        });
  }

  void take(const Tile& tile, const Body& body) override {
    if (!loop_.pingpong) return body();
    b_.when(equal(tiles_seen_ % 2, side_), body, [&] { cursor_.skip(b_, tile.steps); });
    b_.assign(tiles_seen_, tiles_seen_ + 1);
  }

  std::vector<Fragment> multiply(const Tile& tile, const KernelBuilder::LoopBody& between_steps) override {
    if (loop_.is(MultiplyKind::kWgmma)) return multiply_by_warpgroups(tile, between_steps);
    WarpMultiply multiply(b_, product_, tile);
    for_each_step(tile, [&](const Expr& step) {
      multiply.step(stage_at(b_, loop_, b_.shared() + stage_offset(cursor_)));
      release_after_loads();
      between_steps(step);
    });
    return multiply.sums();
  }

 private:
  int receivers(Axis axis) const { return loop_.feeds[axis].multicast; }
  Expr consumers() const { return b_.named("kConsumerWarps", loop_.consumer_warps()); }
  Expr stages() const { return b_.named("kStages", loop_.stages); }
  Expr stage_offset(const Cursor& cursor) const {
    return cursor.slot * b_.named("kStageBytes", loop_.stage_bytes);
  }
  Expr barrier(const char* kind, int earlier, const Expr& index) const {
    return b_.shared() + b_.named(kind, product_.resources.barriers_at + earlier * 8) + index * 8;
  }
  Expr full(const Expr& slot) const { return b_.hint("full_barriers", barrier("kFullBarriersAt", 0, slot)); }
  Expr empty(const Expr& slot) const {
    return b_.hint("empty_barriers", barrier("kEmptyBarriersAt", loop_.stages, slot));
  }
  Expr turn(const Expr& side) const { return barrier("kTurnBarriersAt", 2 * loop_.stages, side); }

  void initialise_barriers() {
    if (product_.finish.stages_inputs) {
      b_.when(b_.thread() < consumers(), [&] {
        b_.emit(
            isa::kBarrierInit,
            {b_.shared() + b_.named("kInputBarriersAt", product_.resources.input_barriers_at) + b_.lane() * 8,
             1});
        b_.emit(isa::kBarrierInitFence);
      });
    }
    b_.comment("The producer arrives at a full barrier, and each warp that reads the stage at an empty one.");
    b_.when(b_.thread() < stages(), [&] {
      b_.emit(isa::kBarrierInit, {full(b_.lane()), 1});
      b_.emit(isa::kBarrierInit,
              {empty(b_.lane()), loop_.tile_warps() * (receivers(kRow) + receivers(kCol) - 1)});
      if (loop_.pingpong)
        b_.when(b_.lane() < 2, [&] { b_.emit(isa::kBarrierInit, {turn(b_.lane()), loop_.tile_warps()}); });
      b_.emit(isa::kBarrierInitFence);
    });
    b_.emit(peers_ > 1 ? isa::kMeetCluster : isa::kSyncBlock);
  }

  // It takes a whole warp to find a group's tiles. The lane that is elected is always the same.
  void produce() {
    const auto alone = [&](const Body& body) { product_.order.groups ? b_.in_one_lane(body) : body(); };
    TmaLoader loader(b_, product_);
    if (product_.lookahead) loader.prefetch_to_l2(first_tile(b_, product_), *product_.lookahead);
    b_.wait_for_prior_kernel();
    if (product_.steps.defined()) b_.when(product_.steps <= stages(), [&] { b_.let_next_kernel_start(); });
    const Cursor cursor(b_, stages(), 1);  // On the first lap every stage counts as released.
    for_each_tile(b_, product_, [&](const Tile& tile) {
      alone([&] {
        b_.loop("step", 0, tile.steps, 1, [&](const Expr& step) {
          b_.emit(isa::kBarrierWait, {empty(cursor.slot), cursor.phase});
          loader.load(tile, step, b_.shared() + stage_offset(cursor), full(cursor.slot));
          cursor.advance(b_);
        });
      });
    });
    b_.comment("From here the next kernel's prefetch keeps memory busy. Any sooner, L2 would lose it again.");
    b_.let_next_kernel_start();
    if (peers_ == 1) return;
    b_.comment("Stay until the other block's last arrivals are in.");
    alone([&] {
      b_.loop("stage", 0, stages(), 1, [&](const Expr&) {
        b_.emit(isa::kBarrierWait, {empty(cursor.slot), cursor.phase});
        cursor.advance(b_);
      });
    });
  }

  void for_each_step(const Tile& tile, const KernelBuilder::LoopBody& body) {
    // The first side starts at once, as if the second had just handed over.
    if (loop_.pingpong) b_.emit(isa::kBarrierWait, {turn(side_), (tiles_seen_ + 3) / 2 % 2});
    b_.comment("The main loop.");
    b_.loop("step", 0, tile.steps, 1, [&](const Expr& step) {
      b_.emit(isa::kBarrierWait, {full(cursor_.slot), cursor_.phase});
      body(step);
      cursor_.advance(b_);
    });
    if (loop_.pingpong)
      b_.when(equal(b_.lane(), 0), [&] { b_.emit(isa::kBarrierArrive, {turn(side_ ^ 1)}); });
  }

  void release(const Expr& slot, const Expr& wanted = ir::boolean(true)) {
    Expr is_sender = b_.lane() < peers_;
    // The block that lies diagonally across the cluster sends this one nothing.
    if (loop_.cluster == ir::Shape{2, 2})
      is_sender = is_sender && !equal(b_.lane() + b_.let("rank", call(isa::kClusterRank, {}), {0, 3}), 3);
    b_.when(wanted && is_sender, [&] {
      if (peers_ == 1) return b_.emit(isa::kBarrierArrive, {empty(slot)});
      b_.emit(isa::kBarrierArriveRemote, {call(isa::kAddressInBlock, {empty(slot), b_.lane()})});
    });
  }

  // One lane speaks for its warp, so the others' loads must be done. An arrival does not wait for a load
  // in flight, and without the fence TMA can overwrite what it reads.
  void finish_loads() {
    b_.emit(isa::kAsyncProxyFence);
    b_.emit(isa::kSyncWarp);
  }

  void release_after_loads() {
    finish_loads();
    release(cursor_.slot);
  }

  std::vector<Fragment> multiply_by_warpgroups(const Tile& tile,
                                               const KernelBuilder::LoopBody& between_steps) {
    WarpgroupMultiply multiply = for_all_tiles_ ? *for_all_tiles_ : WarpgroupMultiply(b_, product_);
    multiply.start(tile);
    const bool delayed = loop_.leaves_step_in_flight;
    const Expr previous = delayed ? b_.mutable_value("previous_slot", 0, cursor_.slot->facts) : Expr();
    for_each_step(tile, [&](const Expr& step) {
      multiply.step(stage_offset(cursor_), equal(step, 0));
      if (delayed) {
        multiply.wait(1);
        if (loop_.widens) finish_loads();
        release(previous, step > 0);
        b_.assign(previous, cursor_.slot);
      } else if (loop_.feeds[kRow].in_registers) {
        release_after_loads();
      } else {
        release(cursor_.slot);
      }
      between_steps(step);
    });
    if (delayed) {
      multiply.wait(0);
      release(previous);
    }
    return multiply.sums();
  }

  KernelBuilder& b_;
  const Mainloop& loop_;
  const ProductKernel& product_;
  int peers_;
  Cursor cursor_;
  std::optional<WarpgroupMultiply> for_all_tiles_;
  Expr side_;
  Expr tiles_seen_;
};

}  // namespace

std::unique_ptr<Pipeline> make_role_pipeline(KernelBuilder& b, const ProductKernel& product) {
  return std::make_unique<RolePipeline>(b, product);
}

}  // namespace tw
