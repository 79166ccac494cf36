#include <cfloat>
#include <cmath>

#include "cases/array.h"
#include "gpu/gpu_test.h"
#include "search/choose.h"
#include "tilewright/gemm.h"

namespace tw::test {
namespace {

using enum tilewright::Type;
using testing::Each;
using testing::ElementsAre;
using tilewright::matmul;

using Numerics = GpuTest;

Values waves(double speed) {
  return [=](int64_t row, int64_t col) { return std::sin(speed * (row * 31 + col)); };
}

auto splits_of(const std::vector<std::string>& schedules) {
  std::vector<std::pair<std::string, tilewright::Precision>> pairs;
  for (const std::string& schedule : schedules) {
    for (const auto precision : {tilewright::Precision::kSplit, tilewright::Precision::kSplit16})
      pairs.emplace_back(schedule, precision);
  }
  return pairs;
}

TEST_F(Numerics, ZeroAlphaAndZeroBetaHideNaN) {
  const auto gemm = [](float alpha, const Array& a, float beta, const Array& c) {
    EXPECT_EQ(tilewright_gemm(nullptr, TILEWRIGHT_OP_N, TILEWRIGHT_OP_N, 4, 4, 4, &alpha, a.data,
                              TILEWRIGHT_F32, 4, 0, a.data, TILEWRIGHT_F32, 4, 0, &beta,
                              const_cast<void*>(c.data), TILEWRIGHT_F32, 4, 0, 1, TILEWRIGHT_COMPUTE_F32),
              TILEWRIGHT_SUCCESS)
        << tilewright_last_error();
    return c.read();
  };
  const auto square = [](double value) { return Array(kF32, 4, 4, all(value)); };
  EXPECT_THAT(gemm(2, square(1), 0, square(NAN)), Each(8));
  EXPECT_THAT(gemm(0, square(NAN), 3, square(5)), Each(15));
  EXPECT_THAT(gemm(0, square(NAN), 0, square(NAN)), Each(0));
}

TEST_F(Numerics, PartialSumsAreWide) {
  const Array a(kF16, 1, 4096, all(8)),
      b(kF16, 4096, 1, [](int64_t row, int64_t) { return row < 2048 ? 8 : -8; });
  for (const std::string& schedule : {std::string(), families().front() + ",tile=64x32,split=2"}) {
    const Array out(kF16, 1, 1);
    matmul({a, b, out}, {.schedule = schedule});
    EXPECT_THAT(out.read(), ElementsAre(0)) << schedule;
  }
}

TEST_F(Numerics, Fp8SumsArePromoted) {
  const Array a(kE4M3, 64, 32768, all(1)), b(kE4M3, 8, 32768, all(1)), out(kF32, 64, 8);
  matmul({a, b.transposed(), out});
  EXPECT_THAT(out.read(), Each(32768));
}

TEST_F(Numerics, F32IsNeverSilentlyTf32) {
  const Array a(kF32, 1, 1, all(1)), b(kF32, 1, 1, all(2049)), out(kF32, 1, 1);
  matmul({a, b, out});
  EXPECT_THAT(out.read(), ElementsAre(2049));
}

TEST_F(Numerics, Tf32RoundsToNearest) {
  const Array a(kF32, 1, 1, all(1)), b(kF32, 1, 1, all(4099)), out(kF32, 1, 1);
  for (const std::string& schedule : families()) {
    if (schedule == "fma") continue;
    matmul({a, b, out}, {.precision = tilewright::Precision::kTf32, .schedule = schedule});
    EXPECT_THAT(out.read(), ElementsAre(4100)) << schedule;
  }
}

TEST_F(Numerics, SplitKeepsTheRangeOfF32AndItsInfinitiesAndNaNs) {
  const std::vector<float> x = {0, 1, -0.7F, 1 + 0x1p-20F, 3e30F, -7e-31F, FLT_MAX, INFINITY, -INFINITY, NAN};
  const int64_t count = std::ssize(x);
  const Array a(kF32, count, 1, [&](int64_t row, int64_t) { return x[row]; }), out(kF32, count, count);
  for (const auto& [schedule, precision] : splits_of(families())) {
    matmul({a, a.transposed(), out}, {.precision = precision, .schedule = schedule});
    const std::vector<double> products = out.read();
    for (int64_t i = 0; i < count * count; ++i) {
      const float left = x[i / count], right = x[i % count], expected = left * right;
      SCOPED_TRACE(testing::Message() << left << " x " << right << " under " << schedule);
      if (std::isfinite(expected)) {
        EXPECT_NEAR(products[i], expected, 0x1p-20 * std::abs(expected));
      } else if (std::isfinite(left) && std::isfinite(right)) {
        EXPECT_FALSE(std::isfinite(products[i]));  // The parts of an overflow may disagree in sign.
      } else {
        EXPECT_THAT(products[i], testing::NanSensitiveDoubleEq(expected));
      }
    }
  }
}

// The rows span 50 decades and the columns 10, and within each the entries span 2^40.
TEST_F(Numerics, Split16KeepsToItsBound) {
  constexpr int64_t kSide = 24, kDepth = 160;
  const auto spread = [](int64_t line, int64_t i, double decades) {
    return static_cast<float>(std::ldexp(waves(0.7)(line, i), (line + 7 * i) % 41 - 40) *
                              std::pow(10, decades * (1.0 * line / kSide - 0.4)));
  };
  const Values x = [&](int64_t row, int64_t i) { return spread(row, i, 50); };
  const Values y = [&](int64_t i, int64_t col) { return spread(col, kDepth - i, 10); };
  const Array a(kF32, kSide, kDepth, x), b(kF32, kDepth, kSide, y), out(kF32, kSide, kSide);
  for (const std::string& schedule : families()) {
    matmul({a, b, out}, {.precision = tilewright::Precision::kSplit16, .schedule = schedule});
    const std::vector<double> found = out.read();
    for (int64_t row = 0; row < kSide; ++row) {
      for (int64_t col = 0; col < kSide; ++col) {
        double terms = 0, most_x = 0, most_y = 0, all_x = 0, all_y = 0;
        for (int64_t i = 0; i < kDepth; ++i) {
          const double left = std::abs(x(row, i)), right = std::abs(y(i, col));
          terms += left * right, all_x += left, all_y += right;
          most_x = std::max(most_x, left), most_y = std::max(most_y, right);
        }
        const double bound = 0x1p-19 * terms + 0x1p-37 * (most_x * all_y + all_x * most_y);
        ASSERT_NEAR(found[row * kSide + col], product(x, y, kDepth)(row, col), bound) << schedule;
      }
    }
  }
}

TEST_F(Numerics, Split16LetsAnInfinityMeetAnEntryThatItLoses) {
  const Array a(kF32, 1, 2, [](int64_t, int64_t i) { return i == 0 ? -1e-30 : 1e30; }), out(kF32, 1, 1);
  const Array b(kF32, 2, 1, [](int64_t i, int64_t) { return i == 0 ? INFINITY : 1; });
  for (const std::string& schedule : families()) {
    matmul({a, b, out}, {.precision = tilewright::Precision::kSplit16, .schedule = schedule});
    EXPECT_THAT(out.read(), ElementsAre(-INFINITY)) << schedule;
  }
}

TEST_F(Numerics, IntegerProductsAreWide) {
  const Array a(kI8, 1, 1, all(30)), b(kI8, 1, 1, all(5)), out(kI32, 1, 1);
  matmul({a, b, out});
  EXPECT_THAT(out.read(), ElementsAre(150));
}

TEST_F(Numerics, BatchInvariantRowsDoNotDependOnM) {
  const int64_t n = sized(1024, 16), k = sized(4096, 512);
  const Array weights(kF16, n, k, waves(0.37));
  const auto first_row = [&](int64_t m) {
    const Array x(kF16, m, k, waves(0.11)), out(kF32, m, n);
    matmul({x, weights.transposed(), out}, {.batch_invariant = true});
    std::vector<double> values = out.read();
    values.resize(n);
    return values;
  };
  const std::vector<double> alone = first_row(1);
  for (const int m : {2, 17, 128, sized(2000, 130)}) EXPECT_EQ(first_row(m), alone) << "M = " << m;
}

// Which of the two runs depends on what the process has multiplied before.
TEST_F(Numerics, AKernelFittedToMGivesTheSharedOnesBits) {
  const Target& target = device().target();
  int compared = 0;
  for (const Arithmetic& arithmetic : kArithmetics) {
    for (const int64_t m : {sized(900, 130), sized(1300, 200), sized(2600, 270)}) {
      Problem problem = product_of(m, sized(3072, 136), sized(1024, 64), arithmetic, "nt");
      if (m % 3 == 0 && !is_complex(arithmetic.type)) problem = with_epilogue(problem, "gelu(acc)");
      const Schedule own = choose_schedule(problem, target), shared = choose_shared_schedule(problem, target);
      if (own == shared) continue;
      Scratch scratch(device(), problem, {.data = Data::kNormal});
      const auto checksum = [&](const Schedule& s) {
        return scratch.check(Executable(device(), make_plan(problem, s, target))).checksum;
      };
      EXPECT_EQ(checksum(own), checksum(shared))
          << to_string(problem) << ": " << to_string(own) << " and " << to_string(shared);
      ++compared;
    }
  }
  EXPECT_GT(compared, 0);
}

TEST_F(Numerics, BitsRepeatAcrossCallsAndProcesses) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // The other process runs this test from its start.
  const Problem problem = product_of(16, 16, sized(65536, 2048), {DType::kF16});
  Scratch scratch(device(), problem, {.data = Data::kNormal});
  const auto checksum = [&] { return std::to_string(scratch.check(*prepare(device(), problem)).checksum); };
  const std::string first = checksum();
  for (int call = 1; call < sized(100, 2); ++call) ASSERT_EQ(checksum(), first);
  EXPECT_EXIT((std::fputs(first.c_str(), stderr), _exit(0)), testing::ExitedWithCode(0), first);
}

}  // namespace
}  // namespace tw::test
