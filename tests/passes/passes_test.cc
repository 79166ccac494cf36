#include "passes/passes.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "refusal.h"
#include "toy_kernel.h"

namespace tw::ir {
namespace {

using test::body_of;
using test::ToyKernel;
using testing::HasSubstr;

const Expr &base = ToyKernel::base, &lane = ToyKernel::lane, &n = ToyKernel::n, &any = ToyKernel::any;
const Expr step = variable("step", Type::kI32, {0, 1000}, 1, /*depth=*/1);

std::string simplified(const Expr& e) { return to_string(simplify(e)); }

TEST(Simplify, OrdersASumByLoopDepthWithItsConstantLast) {
  EXPECT_EQ(simplified((step * 16 + 32 + lane) * 4 + base), "lane * 4 + base + step * 64 + 128");
  EXPECT_EQ(simplified(lane + step - (lane - 3)), "step + 3");
  EXPECT_EQ(simplified((step + lane + 2) * n), "lane * n + n * 2 + step * n");
}

TEST(Simplify, DecidesDivisionByRangeAndAlignment) {
  EXPECT_EQ(simplified((n * 32 + lane) / 32), "n");
  EXPECT_EQ(simplified((n * 32 + lane) % 32), "lane");
  EXPECT_EQ(simplified((n * 32 + lane) / 8), "n * 4 + lane / 8");
  EXPECT_EQ(simplified((n * 32 + lane) / 64), "n / 2");
  EXPECT_EQ(simplified(n / 4 / 3), "n / 12");
  EXPECT_EQ(simplified(n % 24 % 6), "n % 6");
  EXPECT_EQ(simplified(n % 7 + n / 7 * 7), "n");
  EXPECT_EQ(simplified(n % 4 + n / 4 % 8 * 4), "n % 32");
}

TEST(Simplify, KeepsAStepAlongASwizzledRowAnXor) {
  EXPECT_EQ(simplified(((lane / 16 + 2) ^ (lane % 8)) * 16), "((lane / 16 + 2) ^ (lane % 8)) * 16");
  EXPECT_EQ(simplified((lane / 16 + 8) ^ (lane % 8)), "((lane / 16) ^ (lane % 8)) + 8");
  EXPECT_EQ(simplified((lane * 8) ^ (n % 8)), "lane * 8 + n % 8");
}

TEST(Simplify, MovesAConstantOutOfAWideningOnlyIfNothingWraps) {
  EXPECT_EQ(simplified(wide(lane * 4 + 8)), "i64(lane) * 4 + 8");
  EXPECT_EQ(simplified(wide(step / 2 * n + step % 2)), "i64(step / 2 * n) + i64(step % 2)");
  EXPECT_EQ(simplified(wide(any - n + 8)), "i64(any - n + 8)");
}

TEST(Simplify, LetsGuardsThatDifferByAConstantShareTheRest) {
  EXPECT_EQ(simplified(lane + 8 < n), "n - lane > 8");
  EXPECT_EQ(simplified(lane + step * 8 < n), "step * 8 < n - lane");
  EXPECT_EQ(simplified(n + lane < n + 32), "true");
}

TEST(Simplify, LeavesFloatsAlone) {
  const Expr x = variable("x", Type::kF32);
  const Expr sum = call(isa::kAdd, {call(isa::kAdd, {call(isa::kMultiply, {x, f32(1)}), f32(2)}), f32(0)});
  EXPECT_EQ(simplified(sum), "add(add(multiply(x, 1f), 2f), 0f)");
}

TEST(Simplify, RemovesWhatNothingUses) {
  ToyKernel b;
  b.registers("spare", Type::kF32, 8);
  b.mutable_value("written", b.let("for_written", n * 5));
  b.let("unused", b.let("for_unused", n * 3) + 1);
  b.when(n + lane < n, [&] { b.put(base); });
  b.put(b.let("used", lane * 4));
  EXPECT_EQ(body_of(simplify(b.done())), R"(
  let used = lane * 4
  store_shared_4_i32(used, 0)
)");
}

TEST(Unroll, GivesEachCopyItsOwnRegistersAndBranches) {
  ToyKernel b;
  b.unrolled("i", 2, [&](const Expr& i) {
    const Expr r = b.mutable_value("r", i);
    b.when(equal(i, 1), [&] { b.put(base + i * 4, r); });
  });
  EXPECT_EQ(body_of(unroll(b.done())), R"(
  registers r[1]: i32
  r[0] = 0
  registers r.1[1]: i32
  r.1[0] = 1
  store_shared_4_i32(base + 4, r.1[0])
)");
}

TEST(Hoist, LiftsAllOfAnAddressButItsConstant) {
  ToyKernel b;
  b.loop("k", 0, n, 1, [&](const Expr& k) {
    b.unrolled("i", 2, [&](const Expr& i) { b.put(b.hint("a", base + k * 64 + i * 128 + lane * 4)); });
  });
  EXPECT_EQ(body_of(run_passes(b.done(), Backend::kPtx)), R"(
  let a_base = base + lane * 4
  for k from 0 to n {
    store_shared_4_i32(a_base + k * 64, 0)
    store_shared_4_i32(a_base + k * 64 + 128, 0)
  }
)");
}

TEST(Hoist, LeavesTheTileLoopBranchesAndMutableRegistersAlone) {
  ToyKernel b;
  const Expr slot = b.mutable_value("slot", 0);
  b.loop("tile", 0, n, 1, [&](const Expr&) {
    b.loop("k", 0, n, 1, [&](const Expr& k) {
      b.assign(slot, slot * n + 1);
      b.when(equal(k, 3), [&] { b.put(base + lane * 4), b.put(base + lane * 8); });
    });
    b.put(base + lane * 16);
  });
  const Kernel kernel = b.done();
  EXPECT_EQ(body_of(hoist(kernel)), body_of(kernel));
}

// The registers that hoisting holds through a loop that stores to so many rows.
int registers_held(ToyKernel b, const Expr& origin, int rows) {
  b.loop("k", 0, n, 1, [&](const Expr& k) {
    b.unrolled("i", rows, [&](const Expr& i) { b.put(origin + min(lane + i, n) * 1000 + k * 4); });
  });
  int held = 0;
  for (const Statement& statement : run_passes(b.done(), Backend::kPtx).body) {
    if (const Let* let = std::get_if<Let>(&statement)) held += let->value->type == Type::kI64 ? 2 : 1;
  }
  return held;
}

TEST(Hoist, StaysWithinItsBudget) {
  EXPECT_EQ(registers_held(ToyKernel(), base, 10), 10);
  EXPECT_EQ(registers_held(ToyKernel(), base, 100), 40);
  EXPECT_EQ(registers_held(ToyKernel(1024, 2), base, 100), 8);  // A quarter of the 32 that a thread may have.
}

TEST(Hoist, HoldsOffsetsWhereThereIsNoRoomForPointers) {
  EXPECT_EQ(registers_held(ToyKernel(), ToyKernel::tile, 20), 40);
  EXPECT_EQ(registers_held(ToyKernel(), ToyKernel::tile, 30), 30);
}

TEST(NameValues, NamesWhatIsLongAndReusesNamesInScope) {
  ToyKernel b;
  b.let("rank", call(isa::kClusterRank, {}));
  b.put(base + b.let("again", call(isa::kClusterRank, {})) * 64 + lane % 2 * 32 + 8);
  EXPECT_EQ(body_of(name_values(b.done())), R"(
  let rank = cluster_rank()
  let address = base + rank * 64 + lane % 2 * 32 + 8
  store_shared_4_i32(address, 0)
)");
}

TEST(NameValues, DoesNotReuseAValueOnceItsRegisterMayHaveChanged) {
  ToyKernel b;
  const Expr slot = b.mutable_value("slot", 0);
  const Expr next = b.hint("next", (slot * 3 + lane * 5 + n + 1) % 4);
  b.assign(slot, next);
  b.put(next);
  EXPECT_THAT(body_of(name_values(b.done())), HasSubstr("store_shared_4_i32(next.1, 0)"));
}

TEST(Predicate, JoinsAGuardToAGlobalAccessOnly) {
  ToyKernel b;
  b.when(lane < n, [&] { b.put(ToyKernel::tile); });
  b.when(lane < n, [&] { b.put(base); });
  EXPECT_EQ(body_of(predicate_accesses(b.done())), R"(
  store_global_4_i32_if(lane < n, tile, 0)
  if lane < n {
    store_shared_4_i32(base, 0)
  }
)");
}

TEST(LowerDivision, UsesShiftsAndMultiplies) {
  ToyKernel b;
  b.put(any / 8, any % 8);
  b.put(n / 6, any / n);
  EXPECT_EQ(body_of(lower_division(b.done())), R"(
  store_shared_4_i32(any >> 3, any & 7)
  store_shared_4_i32(mul_high(n, 2863311531) >> 2, any / n)
)");
}

TEST(RunPasses, RefusesToDisableWhatItCannot) {
  const auto disable = [](const std::string& name) {
    run_passes(ToyKernel().done(), Backend::kPtx, {&name, 1});
  };
  EXPECT_REFUSED(disable("inline"),
                 "there is no pass 'inline'; the passes that can be disabled are simplify");
  EXPECT_REFUSED(disable("unroll"), "PTX needs the pass 'unroll'");
}

}  // namespace
}  // namespace tw::ir
