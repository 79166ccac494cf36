// The emitters on whole products: under the simulator, and under nvcc where it is installed.

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <deque>
#include <fstream>
#include <sstream>

#include "cases/case.h"
#include "cases/forwarding_device.h"
#include "cases/random_cases.h"
#include "cases/temporary_folder.h"
#include "kernel/build.h"
#include "measure/scratch.h"
#include "runtime/compile.h"
#include "runtime/simulated_device.h"
#include "search/choose.h"

namespace tw {
namespace {

Problem problem_of(DType type, const char* layout, int64_t m, int64_t n, int64_t k,
                   const char* epilogue = "acc") {
  return test::with_epilogue(test::product_of(m, n, k, {type}, layout), epilogue);
}

Plan plan_of(const Problem& problem, std::string_view schedule) {
  return make_plan(problem, parse_schedule(schedule, problem, Target{}), Target{});
}

// One of each family, and one with a staged input. The last has two repacks, a split and a reduction.
std::vector<Plan> family_plans() {
  return {
      plan_of(problem_of(DType::kF32, "nn", 70, 68, 44), "fma"),
      plan_of(problem_of(DType::kF16, "nt", 70, 72, 136, "max(acc, int) + NAN"), "mma-pipelined,tile=128x64"),
      plan_of(problem_of(DType::kBF16, "nt", 70, 72, 136, "acc + residual"), "wgmma,tile=64x48"),
      plan_of(problem_of(DType::kBF16, "nn", 70, 67, 333), "wgmma,split=2,reduce=workspace")};
}

std::string failure_of(Device& device, const Plan& plan, std::span<const std::string> disabled = {}) {
  return Scratch(device, plan.problem).check(Executable(device, plan, disabled)).failure;
}

TEST(Ptx, IsRightWithoutEachPassThatCanBeDisabled) {
  const std::vector<std::string> choices[] = {
      {"simplify"}, {"hoist"}, {"lower-division"}, {"simplify", "hoist", "lower-division"}};
  for (const Plan& plan : family_plans()) {
    for (const std::vector<std::string>& disabled : choices) {
      SCOPED_TRACE(fmt::format("{} without {}", plan.schedule.preset, fmt::join(disabled, ",")));
      EXPECT_NE(compile_to_text(plan, Emit::kPtx, disabled), compile_to_text(plan, Emit::kPtx));
      EXPECT_EQ(failure_of(simulated_device(plan.target), plan, disabled), "");
    }
  }
}

size_t count_of(const std::string& text, std::string_view part) {
  size_t count = 0;
  for (size_t at = 0; (at = text.find(part, at)) != std::string::npos; ++at) ++count;
  return count;
}

Plan plan_of(const test::Case& c, Target target) {
  target.sm_limit = c.sm_limit;
  return plan_for(target, c.problem, {c.schedule, c.sm_limit});
}

TEST(Cuda, ExplainsEachParameterAndWalksTheTilesOnce) {
  for (const char* arch : {"sm_80", "sm_90"}) {
    const Target target = parse_target(arch);
    for (const test::Case& c : test::random_cases(target, {.families = 100, .members = 1, .largest = 300})) {
      SCOPED_TRACE(to_string(c, target));
      const Plan plan = plan_of(c, target);
      for (const Launch& launch : plan.launches) {
        const ir::Kernel kernel = build_kernel(launch.kernel, ir::Reader::kPerson);
        for (const ir::Parameter& parameter : kernel.parameters)
          EXPECT_TRUE(kernel.meanings.contains(parameter.variable)) << parameter.variable->name;
      }
      EXPECT_LE(count_of(compile_to_text(plan, Emit::kCuda), "const int in_band ="), 1);
    }
  }
}

TEST(Cuda, NamesSharedMemoryAndTheCallersStrides) {
  const Problem problem = problem_of(DType::kBF16, "nt", 4096, 4096, 4096);
  EXPECT_THAT(compile_to_text(plan_of(problem, "wgmma"), Emit::kCuda),
              testing::HasSubstr("mbarrier_wait(shared + kEmptyBarriersAt + slot * 8, phase);"));
  const std::string text = compile_to_text(plan_of(problem, "mma-pipelined"), Emit::kCuda);
  EXPECT_THAT(text, testing::ContainsRegex("int b_col_stride, +// Elements from one column"));
  EXPECT_EQ(count_of(text, "b_row_stride"), 0);
  EXPECT_EQ(count_of(text, "  cp_async_commit();"), 1);
}

// The simulator, running the kernels of a given module in place of those that it is asked to load.
class Understudy : public test::ForwardingDevice {
 public:
  explicit Understudy(std::string ptx) : ForwardingDevice(simulated_device(Target{})), ptx_(std::move(ptx)) {}

  Function load(const std::string& /*ptx*/, const std::string& kernel) override {
    const size_t middle = ptx_.find(fmt::format("{}{}E", kernel.size(), kernel));  // Of its mangled name.
    const size_t start = ptx_.rfind(' ', middle) + 1;
    return inner.load(ptx_, ptx_.substr(start, ptx_.find_first_of("(\n", middle) - start));
  }

 private:
  std::string ptx_;
};

class Nvcc : public testing::Test {
 protected:
  void SetUp() override {
    if (std::system("command -v nvcc >/dev/null") != 0) GTEST_SKIP() << "nvcc is not installed";
  }

  // Compiles `source` as its own first lines say.
  int run_nvcc(const std::string& source, const std::string& options) {
    std::ofstream(folder_ / "export.cu") << source;
    const size_t start = source.find("nvcc -");
    return std::system(fmt::format("cd '{}' && {} -Xptxas -warn-spills {} export.cu >log 2>&1", folder_ / "",
                                   source.substr(start, source.find('\n', start) - start), options)
                           .c_str());
  }

  // Fails on any warning, spill or serialised wgmma.
  void compile(const std::string& source, const std::string& options) {
    const int status = run_nvcc(source, options);
    ASSERT_EQ(contents("log"), "");
    ASSERT_EQ(status, 0);
  }

  // Runs nvcc's kernels on the simulator, as the plan would launch its own.
  void expect_right(const std::string& source, const Plan& plan) {
    SCOPED_TRACE(to_string(plan.problem) + " " + to_string(plan.schedule));
    ASSERT_NO_FATAL_FAILURE(compile(source, "-fatbin -keep"));
    static auto& devices = *new std::deque<Understudy>;  // Devices must last as long as the process.
    EXPECT_EQ(failure_of(devices.emplace_back(contents("export.ptx")), plan), "");
  }

  std::string contents(const std::string& name) const {
    return (std::ostringstream() << std::ifstream(folder_ / name).rdbuf()).str();
  }

  test::TemporaryFolder folder_;
};

TEST_F(Nvcc, MakesKernelsThatTheSimulatorFindsRight) {
  std::vector<Plan> plans = family_plans();
  const std::vector<std::string> outputs = {"q", "k", "s", "top"};
  const auto formula =
      parse_formula("q = x @ w + bias; k = x @ W; s = row_sum(k * k); top = col_max(q)", outputs);
  plans.push_back(plan_of(
      with_formula(test::product_of(70, 8, 136, {DType::kF16}), formula, std::vector<int64_t>{72, 24}),
      "wgmma,tile=64x48"));
  Problem grouped = problem_of(DType::kF16, "nt", 150, 72, 136);
  grouped.groups = 3;
  plans.push_back(plan_of(grouped, "wgmma,tile=64x64,defer=1"));
  for (const Plan& plan : plans) expect_right(compile_to_text(plan, Emit::kCuda), plan);
}

TEST_F(Nvcc, MakesRightKernelsForF64ComplexAndSplit16) {
  Problem scaled = problem_of(DType::kC128, "tn", 20, 24, 40, "alpha * acc - 0.1 * c");
  scaled.views[scaled.slots(Role::kInput)[0]] = View::scalar();
  scaled.a().is_conjugate = true;
  for (const Plan& plan :
       {plan_of(problem_of(DType::kF64, "nn", 3, 5, 130, "gelu(acc / 9) + log(abs(c))"),
                "thin,team=64,tile=1x1x64"),
        plan_of(scaled, "mma-pipelined,tile=16x32,loader=tma"),
        plan_of(test::product_of(40, 24, 70, {DType::kF32, Precision::kSplit16}, "nn"), "wgmma,tile=64x32"),
        plan_of(test::product_of(40, 24, 40, {DType::kC64, Precision::kSplit}), "wgmma,tile=32x32")})
    expect_right(compile_to_text(plan, Emit::kCuda), plan);
}

TEST_F(Nvcc, MakesRightKernelsForQuantizedOperands) {
  for (const char* formula : {"y = x @ int4(w, s, z, 32, 1)", "y = x @ e2m1(w, s, 32, 1)",
                              "y = x @ e4m3(w, s, 0, 1)", "y = e4m3(x, 1, 128) @ e4m3(w, s, 128, 128)"}) {
    const Plan plan = plan_of(test::quantized_product(9, 72, 320, DType::kBF16, formula), "wgmma,tile=64x16");
    expect_right(compile_to_text(plan, Emit::kCuda), plan);
  }
}

// The edited file must be the kernel of the other schedule, with all of its shared memory moved.
TEST_F(Nvcc, FollowsAnEditToTheStagesAndRefusesOneToTheTile) {
  const Problem problem = problem_of(DType::kBF16, "nt", 200, 72, 520, "acc + residual");
  const auto plan_with = [&](int stages) {
    return plan_of(problem, fmt::format("wgmma,tile=64x48,pingpong=1,stages={}", stages));
  };
  const auto edited = [&](std::string_view from, std::string_view to) {
    std::string source = compile_to_text(plan_with(3), Emit::kCuda);
    return source.replace(source.find(from), from.size(), to);
  };
  for (const int stages : {2, 5}) {
    const Plan plan = plan_with(stages);
    expect_right(edited("kStages = 3;", fmt::format("kStages = {};", stages)) +
                     fmt::format("static_assert(kSharedBytes == {});", plan.launches[0].shared_bytes),
                 plan);
  }
  EXPECT_NE(run_nvcc(edited("kTileRows = 64;", "kTileRows = 128;"), "-fatbin"), 0);
  EXPECT_THAT(contents("log"), testing::HasSubstr("export another schedule"));
}

// Takes the place of the CUDA calls in a launcher, and writes down the numbers that they are given.
constexpr std::string_view kRecorder = R"(
#include <cuda.h>
#include <string>
static std::string numbers;
static void note(long value) { numbers += std::to_string(value) + " "; }
static void note(const CUtensorMap& map) { for (int i = 0; i < 10; ++i) note(long(map.opaque[i])); }
static CUresult encode(CUtensorMap* map, int, int, void* base, const cuuint64_t* size, const cuuint64_t* pitch,
                       const cuuint32_t* box, const cuuint32_t*, int, int swizzle, int, int) {
  *map = {{cuuint64_t(base), size[0], size[1], size[2], pitch[0], pitch[1], box[0], box[1], box[2],
           swizzle ? 16u << swizzle : 0u}};
  return CUDA_SUCCESS;
}
template <class Kernel, class... Arguments>
static cudaError_t record(const cudaLaunchConfig_t* config, Kernel, Arguments... arguments) {
  note(config->gridDim.x), note(config->blockDim.x), note(config->dynamicSmemBytes), (note(arguments), ...);
  return cudaSuccess;
}
extern "C" const char* recorded() { return numbers.c_str(); }
#define cudaLaunchKernelEx record
#define cudaFuncSetAttribute(...) cudaSuccess
#define cudaGetDriverEntryPointByVersion(name, function, ...) *(function) = (void*)::encode
)";

// What the recorder should see, if each argument's address is 4096 times its slot plus one.
std::string numbers_of(const Plan& plan) {
  const ir::Bindings bindings = plan.bindings();
  std::string numbers;
  const auto note = [&](const auto&... values) {
    ((numbers += fmt::format("{} ", evaluate(ir::Expr(values), bindings))), ...);
  };
  const auto address = [](const Argument& argument) { return argument.offset + 4096 * (argument.slot + 1); };
  for (const Launch& launch : plan.launches) {
    note(launch.blocks, launch.kernel.threads, launch.shared_bytes);
    for (const LaunchValue& value : launch.values) {
      if (const auto* integer = std::get_if<ir::Expr>(&value)) note(*integer);
      if (const auto* argument = std::get_if<Argument>(&value)) note(address(*argument));
      if (const auto* map = std::get_if<TensorMapRecipe>(&value)) {
        note(address(map->base), map->extents[0], map->extents[1], map->extents[2], map->strides[0],
             map->strides[1], map->box[0], map->box[1], map->box[2], map->swizzle_bytes);
      }
    }
  }
  return numbers;
}

TEST_F(Nvcc, MakesALauncherThatChecksItsArgumentsAndServesOtherSizes) {
  const Plan exported = family_plans().back();
  ASSERT_NO_FATAL_FAILURE(compile(std::string(kRecorder) + compile_to_text(exported, Emit::kCuda),
                                  "-shared -Xcompiler -fPIC -o export.so"));
  void* library = dlopen((folder_ / "export.so").c_str(), RTLD_NOW);
  ASSERT_NE(library, nullptr) << dlerror();
  using I = int64_t;
  const auto matmul = reinterpret_cast<const char* (*)(I, I, I, I, I, I, I, I, I, I, Stream)>(
      dlsym(library, "tilewright_matmul"));
  const auto workspace_bytes = reinterpret_cast<I (*)(I, I, I)>(dlsym(library, "tilewright_workspace_bytes"));
  const auto recorded = reinterpret_cast<const char* (*)()>(dlsym(library, "recorded"));
  const auto call = [&](I m, I n, I k, I a = 4096) {
    return matmul(a, 4096 * I{2}, 4096 * I{3}, 4096 * (kSlotWorkspace + 1), m, n, k, k, n, n, nullptr);
  };
  EXPECT_STREQ(call(-1, 9, 9), "m must be from 1 to 2147418112");
  EXPECT_STREQ(call(9, 9, 9, 0), "a needs an address aligned to 16");
  EXPECT_STREQ(call(9, 9, 9, 4098), "a needs an address aligned to 16");
  EXPECT_STREQ(call(0, 9, 9), nullptr);
  EXPECT_STREQ(recorded(), "");

  const Plan other = make_plan(problem_of(DType::kBF16, "nn", 5003, 1001, 777), exported.schedule, Target{});
  EXPECT_STREQ(call(5003, 1001, 777), nullptr);
  EXPECT_EQ(recorded(), numbers_of(other));
  EXPECT_EQ(workspace_bytes(5003, 1001, 777), evaluate(other.workspace_bytes, other.bindings()));
}

}  // namespace
}  // namespace tw
