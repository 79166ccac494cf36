#include <gmock/gmock.h>

#include <thread>

#include "ir/evaluate.h"
#include "ir/verify.h"
#include "toy_kernel.h"

namespace tw::ir {
namespace {

using test::ToyKernel;
using testing::HasSubstr;

const Expr &base = ToyKernel::base, &lane = ToyKernel::lane, &n = ToyKernel::n, &any = ToyKernel::any;

TEST(Expr, EqualExpressionsAreOneNodeOnAnyThread) {
  const auto build = [] {
    Expr last;
    for (int i = 0; i < 2000; ++i) last = (lane + i % 7) * n;  // The nodes keep dying and coming back.
    return last;
  };
  Expr theirs;
  std::thread other([&] { theirs = build(); });
  const Expr ours = build();
  other.join();
  EXPECT_TRUE(ours == theirs);
  EXPECT_FALSE(ours == lane * n);
}

TEST(Expr, FoldsWhatFactsDecide) {
  EXPECT_EQ(to_string(lane % 32 * 1 + 0), "lane");
  EXPECT_EQ(to_string(lane / 32), "0");
  EXPECT_EQ(to_string(base % 256), "0");
  EXPECT_EQ(to_string(lane < 32 && lane < n), "lane < n");
  EXPECT_EQ(to_string(min(lane, 31)), "lane");
  EXPECT_EQ(to_string(select(n > 0, lane, base)), "lane");
}

TEST(Expr, CarriesARangeAndAnAlignment) {
  EXPECT_EQ((base + lane * 16)->facts, (Facts{0, (1 << 20) + 31 * 16, 16}));
  EXPECT_EQ((lane * 8 % 64)->facts, (Facts{0, 56, 8}));
  EXPECT_EQ(((lane - 9) / 4)->facts, (Facts{-3, 5, 1}));
}

TEST(Expr, DivisionFloors) {
  EXPECT_EQ(evaluate(any / 4, {{any, -1}}), -1);
  EXPECT_EQ(evaluate(any % 4, {{any, -1}}), 3);
}

TEST(Expr, PrintsOnlyTheParenthesesThatAReaderNeeds) {
  EXPECT_EQ(to_string((lane + n) * 4 + any / 2 - 1), "(lane + n) * 4 + any / 2 - 1");
  EXPECT_EQ(to_string(n - (lane + any)), "n - (lane + any)");
  EXPECT_EQ(to_string(any * (n / 3)), "any * (n / 3)");
  EXPECT_EQ(to_string((lane + 1) ^ n), "(lane + 1) ^ n");
  EXPECT_EQ(to_string((lane >= n && any > 2) || equal(n, 5)), "(lane >= n && any > 2) || n == 5");
}

TEST(Builder, MakesNoLoopOrBranchThatConstantsDecide) {
  ToyKernel b;
  b.unrolled("i", 1, [&](const Expr& i) { b.put(base + i); });
  b.loop("never", 4, 4, 1, [&](const Expr& i) { b.put(i); });
  b.when(lane < 0, [&] { b.put(4); }, [&] { b.put(8); });
  EXPECT_EQ(test::body_of(b.done()), R"(
  store_shared_4_i32(base, 0)
  store_shared_4_i32(8, 0)
)");
}

std::string verdict(const std::function<void(ToyKernel&)>& fill) {
  ToyKernel b;
  fill(b);
  try {
    verify(b.done());
  } catch (const std::logic_error& error) {
    return error.what();
  }
  return "sound";
}

TEST(Verify, AcceptsAnIndexThatUnrollingDecides) {
  const auto fill = [](ToyKernel& b) {
    const Registers r = b.registers("r", Type::kI32, 4);
    b.unrolled("i", 2, [&](const Expr& i) { b.assign(r[b.let("j", i * 2)], lane); });
  };
  EXPECT_EQ(verdict(fill), "sound");
}

TEST(Verify, RefusesWhatHasLeftItsScope) {
  const auto leak = [](const std::function<Expr(ToyKernel&)>& make) {
    return verdict([&](ToyKernel& b) {
      Expr inner;
      b.when(lane < n, [&] { b.put(inner = make(b)); });
      b.put(inner);
    });
  };
  EXPECT_THAT(leak([](ToyKernel& b) { return b.let("x", lane + 1) * 4; }), HasSubstr("x is out of scope"));
  EXPECT_THAT(leak([](ToyKernel& b) { return b.mutable_value("r", 0); }), HasSubstr("r[0] is out of scope"));
}

TEST(Verify, RefusesBadUsesOfRegisters) {
  const auto use = [](const std::function<void(ToyKernel&, const Registers&)>& fill) {
    return verdict([&](ToyKernel& b) { fill(b, b.registers("r", Type::kI32, 4)); });
  };
  const auto load = [](Type type) -> isa::Row { return isa::load(isa::Space::kShared, 16, type); };
  EXPECT_THAT(use([](auto& b, auto& r) { b.put(r[4]); }), HasSubstr("r[4] is out of bounds"));
  EXPECT_THAT(use([](auto& b, auto& r) { b.put(r[lane % 4]); }), HasSubstr("does not make a constant"));
  EXPECT_THAT(use([&](auto& b, auto& r) { b.emit(load(Type::kI32), {r[1], base}); }),
              HasSubstr("r[1] is out of bounds"));
  EXPECT_THAT(use([&](auto& b, auto& r) { b.emit(load(Type::kF32), {r[0], base}); }),
              HasSubstr("r[0] cannot be operand value"));
  EXPECT_THAT(use([&](auto& b, auto&) { b.emit(load(Type::kI32), {lane, base}); }),
              HasSubstr("lane cannot be operand value"));
  EXPECT_THAT(use([](auto& b, auto& r) { b.loop("i", 0, r[0], 1, [](const Expr&) {}); }),
              HasSubstr("reads a mutable register"));
}

TEST(Verify, RefusesMisplacedExpressions) {
  EXPECT_THAT(verdict([](ToyKernel& b) { b.emit(isa::kThreadIndex); }),
              HasSubstr("is pure, but is executed"));
  EXPECT_THAT(verdict([](ToyKernel& b) { b.repeat_while(n, [] {}); }), HasSubstr("n is no condition"));
}

}  // namespace
}  // namespace tw::ir
