// Runs other people's kernels, from ../shared/reference, on their first blocks.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <map>

#include "ptx/reader.h"
#include "sim/numbers.h"
#include "sim/simulator.h"

namespace tw::sim {
namespace {

const std::string kFolder = TW_SOURCE_DIR "/../shared/reference/";

std::string output_of(const std::string& command) {
  std::string text;
  FILE* pipe = popen(command.c_str(), "r");
  for (int c = 0; pipe && (c = std::fgetc(pipe)) != EOF;) text += static_cast<char>(c);
  return pipe && pclose(pipe) == 0 ? text : "";
}

std::string compiled(const std::string& file, const std::string& flags = "") {
  return output_of(fmt::format("nvcc -w -arch=sm_80 -ptx {} '{}{}' -o /dev/stdout", flags, kFolder, file));
}

struct Product {
  int m;  // For a kernel of fixed sizes, only as many rows as its first blocks need.

  int n;
  int k;
  Type in = kF32;
  Type out = kF32;
  bool a_transposed = false;
  bool c_first = false;  // Among the parameters, which are otherwise A, B, C, and then any of m, n, k.
};

// Small integers, with a period that no tile shares.
class Operand {
 public:
  static constexpr int kPeriod = 61;

  Operand(size_t count, Type type, int seed)
      : type_(type), chunks_(count * type.bytes() / sizeof(Chunk) + 1), bytes_(count * type.bytes()) {
    for (int i = 0; i < kPeriod; ++i) {
      values_[i] = (i * i * seed + i) % kPeriod % 3 - 1;
      const uint64_t bits = float_bits(seed == 0 ? NAN : values_[i], type);
      std::memcpy(data() + i * type.bytes(), &bits, type.bytes());
    }
    for (size_t done = kPeriod * type.bytes(); done < bytes_; done *= 2)
      std::memcpy(data() + done, data(), std::min(done, bytes_ - done));
  }

  char* data() { return chunks_[0].bytes; }
  Buffer buffer(const char* name, bool writable = false) { return {name, data(), bytes_, writable}; }
  int initial(size_t index) const { return values_[index % kPeriod]; }

  double now(size_t index) {
    uint64_t bits = 0;
    std::memcpy(&bits, data() + index * type_.bytes(), type_.bytes());
    return value_of(bits, type_);
  }

 private:
  struct alignas(256) Chunk {
    char bytes[256];
  };

  Type type_;
  std::vector<Chunk> chunks_;
  size_t bytes_;
  std::array<int, kPeriod> values_{};
};

// Returns the hazards. Without any, `outputs` results must be written, all of them right.
std::vector<Hazard> check(const Program& program, Launch launch, const Product& p, int outputs) {
  Operand a(size_t(p.m) * p.k, p.in, 3);
  Operand b(size_t(p.k) * p.n, p.in, 5);
  Operand c(size_t(p.m) * p.n, p.out, 0);
  std::array addresses = {a.data(), b.data(), c.data()};
  if (p.c_first) addresses = {c.data(), a.data(), b.data()};
  const void* const arguments[] = {&addresses[0], &addresses[1], &addresses[2], &p.m, &p.n, &p.k};
  launch.parameters = program.pack_parameters(arguments);
  launch.buffers = {a.buffer("A"), b.buffer("B"), c.buffer("C", true)};
  const Result result = program.run(launch);
  if (!result.hazards.empty()) return result.hazards;

  std::map<std::pair<size_t, size_t>, int> sums;  // By where the row and the column start in their periods.
  int right = 0;
  int wrong = 0;
  for (size_t i = 0; i < size_t(p.m) * p.n; ++i) {
    const double value = c.now(i);
    if (std::isnan(value)) continue;
    const size_t row = p.a_transposed ? i / p.n : i / p.n * p.k;
    const size_t column = i % p.n;
    const auto [sum, is_new] = sums.try_emplace({row % Operand::kPeriod, column % Operand::kPeriod});
    for (size_t k = 0; is_new && k < size_t(p.k); ++k)
      sum->second += a.initial(row + k * (p.a_transposed ? p.m : 1)) * b.initial(column + k * p.n);
    ++(value == sum->second ? right : wrong);
  }
  EXPECT_EQ(right, outputs);
  EXPECT_EQ(wrong, 0);
  return {};
}

std::string text_of(const std::vector<Hazard>& hazards) {
  std::string text;
  for (const Hazard& hazard : hazards) text += to_string(hazard) + "\n";
  return text;
}

class Reference : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(kFolder)) GTEST_SKIP() << kFolder << " is absent";
  }
};

class CompiledReference : public Reference {
 protected:
  void SetUp() override {
    Reference::SetUp();
    if (!IsSkipped() && output_of("command -v nvcc").empty()) GTEST_SKIP() << "nvcc is not on PATH";
  }
};

TEST_F(Reference, Iree) {
  for (const char* file : {"iree_before.ptx", "iree_after.ptx"}) {
    const Program program(ptx::read_module(output_of(fmt::format("cat '{}{}'", kFolder, file)), file));
    const Launch launch{
        .grid = {4, 27, 1}, .block = {128, 2, 1}, .dynamic_shared_bytes = 131072, .max_blocks = 2};
    EXPECT_EQ(text_of(check(program, launch, {128, 1024, 2048}, 2 * 128 * 256)), "") << file;
  }
}

TEST_F(CompiledReference, Ladder) {
  const ptx::Module module = ptx::read_module(compiled("ladder_entry.cu"));
  const Product ragged{200, 250, 70};
  const Product even{128, 256, 64};
  const std::tuple<Dim3, Dim3, Product> rungs[] = {
      {{8, 7, 1}, {32, 32, 1}, ragged}, {{8, 7, 1}, {32, 32, 1}, ragged}, {{4, 1, 1}, {256, 1, 1}, ragged},
      {{4, 1, 1}, {256, 1, 1}, ragged}, {{8, 1, 1}, {256, 1, 1}, ragged}, {{2, 1, 1}, {128, 1, 1}, even},
      {{4, 1, 1}, {64, 1, 1}, even}};
  ASSERT_EQ(module.kernels.size(), std::size(rungs));
  for (size_t i = 0; i < std::size(rungs); ++i) {
    const auto& [grid, block, product] = rungs[i];
    SCOPED_TRACE(module.kernels[i].name);
    EXPECT_EQ(text_of(check(Program(module, module.kernels[i].name), {grid, block}, product,
                            product.m * product.n)),
              "");
  }
}

TEST_F(CompiledReference, Hidet) {
  const Program program(ptx::read_module(compiled("hidet_softpipe.cu")));
  EXPECT_EQ(text_of(check(program, {.grid = {78, 1, 1}, .block = {256, 1, 1}, .max_blocks = 2},
                          {256, 768, 2304}, 2 * 128 * 128)),
            "");
}

TEST_F(CompiledReference, Tinygrad) {
  const Program program(ptx::read_module(compiled("tinygrad_hcopt.cu")));
  const Product product{128, 4096, 4096, kF16, kF16, false, true};
  EXPECT_EQ(text_of(check(program, {.grid = {32, 64, 1}, .block = {16, 2, 4}, .max_blocks = 2}, product,
                          2 * 64 * 128)),
            "");
}

// The main loop commits its copies after its wait, not before. So `cp.async.wait_group 2` leaves in flight
// the very stage that the next step reads. With one group fewer pending, the product is right.
TEST_F(CompiledReference, NvfuserReadsAStageThatMayStillBeInFlight) {
  const Launch launch{.grid = {1, 2, 1}, .block = {32, 2, 4}, .dynamic_shared_bytes = 98304};
  const Product product{256, 256, 200, kF16, kF32, true};
  for (const char* body : {"nvfuser_before.cu", "nvfuser_after.cu"}) {
    SCOPED_TRACE(body);
    std::string text = compiled("nvfuser_entry.cu", fmt::format("-DBODY='\"{}\"'", body));
    const std::vector<Hazard> hazards = check(Program(ptx::read_module(text)), launch, product, 256 * 256);
    ASSERT_FALSE(hazards.empty());
    EXPECT_THAT(hazards, testing::Each(testing::Field(&Hazard::kind, HazardKind::kMissingWait)))
        << text_of(hazards);
    text.replace(text.rfind("wait_group 2"), 12, "wait_group 1");
    EXPECT_EQ(text_of(check(Program(ptx::read_module(text)), launch, product, 256 * 256)), "");
  }
}

}  // namespace
}  // namespace tw::sim
