#include <gmock/gmock.h>

#include "emit/cuda_kernel.h"
#include "emit/cuda_names.h"
#include "emit/ptx.h"
#include "passes/passes.h"
#include "toy_kernel.h"

namespace tw {
namespace {

using ir::Expr;
using ir::Type;
using test::ToyKernel;
using testing::HasSubstr;
using testing::Not;

const Expr &base = ToyKernel::base, &lane = ToyKernel::lane, &n = ToyKernel::n, &any = ToyKernel::any;

std::string ptx_of(ToyKernel& b, int sm = 80) {
  const ir::Kernel kernel = run_passes(b.done(), ir::Backend::kPtx);
  return emit_ptx({&kernel, 1}, sm);
}

// What follows the loads of the parameters.
std::string code_of(ToyKernel& b) {
  const std::string ptx = ptx_of(b);
  const size_t start = ptx.find('\n', ptx.rfind("ld.param"));
  return ptx.substr(start, ptx.rfind("  ret;") - start);
}

std::string cuda_of(ToyKernel& b) {
  const ir::Kernel kernel = run_passes(b.done(), ir::Backend::kCuda);
  CudaSource source;
  write_kernels(source, {&kernel, 1});
  return source.text();
}

void fill_with_a_loop(ToyKernel& b) {
  b.loop("k", 0, n, 1, [&](const Expr& k) {
    b.unrolled("i", 2, [&](const Expr& i) { b.put(base + lane * 4 + k * 256 + i * 128, k); });
  });
}

TEST(Ptx, ALoopStaysRolledAndItsConstantsAreOffsets) {
  ToyKernel b;
  fill_with_a_loop(b);
  EXPECT_EQ(code_of(b), R"(
  mad.lo.s32 %offset0, %lane0, 4, %base0;
  mov.b32 %k0, 0;
$k_loop0:
  .pragma "nounroll";
  mad.lo.s32 %r0, %k0, 256, %offset0;
  st.shared.b32 [%r0], %k0;
  st.shared.b32 [%r0+128], %k0;
  add.s32 %k0, %k0, 1;
  setp.lt.s32 %p0, %k0, %n0;
  @%p0 bra $k_loop0;
)");
}

TEST(Ptx, PredicatesASmallBranch) {
  ToyKernel b;
  b.when(lane >= n, [&] { b.put(base); });
  EXPECT_EQ(code_of(b), R"(
  setp.lt.s32 %p0, %lane0, %n0;
  @!%p0 st.shared.b32 [%base0], 0;
)");
}

TEST(Ptx, ReusesAValueOnlyWhereItWasComputed) {
  ToyKernel b;
  b.put(base + n);
  b.when(lane < n, [&] { b.put(base + n, lane + n); }, [&] { b.put(base + n, lane + n); });
  EXPECT_EQ(code_of(b), R"(
  add.s32 %r0, %base0, %n0;
  st.shared.b32 [%r0], 0;
  setp.lt.s32 %p0, %lane0, %n0;
  @!%p0 bra $if0_else;
  add.s32 %r1, %lane0, %n0;
  st.shared.b32 [%r0], %r1;
  bra $if0_done;
$if0_else:
  add.s32 %r2, %lane0, %n0;
  st.shared.b32 [%r0], %r2;
$if0_done:
)");
}

TEST(Ptx, ReusesAValueOnlyUntilItsRegisterMayHaveChanged) {
  ToyKernel b;
  const Expr slot = b.mutable_value("slot", 0);
  b.put(base + slot);
  b.put(base + slot + 4);
  b.emit(isa::load(isa::Space::kShared, 4, Type::kI32), {slot, base});
  b.put(base + slot);
  b.repeat_while(slot < n, [&] {
    b.put(base + slot);
    b.assign(slot, slot + 4);
    b.put(base + slot);
  });
  EXPECT_THAT(code_of(b), testing::ContainsRegex(R"(\[%r0\].*\[%r0\+4\].*\[%r1\].*\[%r2\].*\[%r3\])"));
}

TEST(Ptx, AsksForTheLowestVersionAndTargetThatServe) {
  const auto head = [](isa::Row instruction, int sm) {
    ToyKernel b(256, 2);
    b.emit(instruction);
    return ptx_of(b, sm);
  };
  EXPECT_THAT(head(isa::kSyncBlock, 75), HasSubstr(".version 6.3\n.target sm_75\n"));
  EXPECT_THAT(head(isa::kCopyAsyncCommit, 80), HasSubstr(".version 7.0\n.target sm_80\n"));
  EXPECT_THAT(head(isa::kSyncBlock, 90), HasSubstr(".version 7.8\n.target sm_90\n"));
  EXPECT_THAT(head(isa::kWgmmaFence, 90), HasSubstr(".version 8.0\n.target sm_90a\n"));
  EXPECT_THAT(head(isa::kSyncBlock, 120), HasSubstr(".maxntid 256, 1, 1\n.minnctapersm 2\n"));
}

TEST(Emitters, KeepACommentOnOneLineOfAscii) {
  for (const auto emit : {+[](ToyKernel& b) { return ptx_of(b); }, cuda_of}) {
    ToyKernel b;
    b.comment("a\nb \xC3\xA9\\");
    EXPECT_THAT(emit(b), HasSubstr("// a?b ?"
                                   "??\n"));
  }
}

TEST(Cuda, LeavesLoopsAsLoops) {
  ToyKernel b;
  fill_with_a_loop(b);
  EXPECT_THAT(cuda_of(b), HasSubstr(R"(
  #pragma unroll 1
  for (int k = 0; k < n; ++k) {
    #pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int address = base + lane * 4 + k * 256 + i * 128;
      store_shared_4_i32(address, k);
    }
  }
)"));
}

TEST(Cuda, DerivesAWrapperFromEachRow) {
  ToyKernel b;
  b.emit(isa::load(isa::Space::kShared, 8, Type::kF32),
         {b.registers("x", Type::kF32, 4)[2], call(isa::kClusterRank, {})});
  const std::string text = cuda_of(b);
  EXPECT_THAT(text, HasSubstr(R"(asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(r));)"));
  EXPECT_THAT(text, HasSubstr("void load_shared_8_f32(float* value, int address)"));
  EXPECT_THAT(text, HasSubstr(R"("ld.shared.v2.b32 {%0, %1}, [%2];" : "=f"(value[0]), "=f"(value[1]))"));
  EXPECT_THAT(text, HasSubstr("load_shared_8_f32(&x[2], cluster_rank());"));
}

TEST(Cuda, FloorsOnlyWhatMayBeNegative) {
  ToyKernel plain;
  plain.put(n / 6);
  EXPECT_THAT(cuda_of(plain), Not(HasSubstr("floor_div")));
  ToyKernel floored;
  floored.put(any / 6, any % 6);
  EXPECT_THAT(cuda_of(floored), HasSubstr("(floor_div(any, 6), floor_mod(any, 6));"));
}

TEST(Cuda, NamesHideNothing) {
  CudaNames names;
  EXPECT_EQ(names.fresh("row"), "row");
  EXPECT_EQ(names.fresh("Row"), "row2");
  EXPECT_EQ(names.fresh("row2"), "row2_2");
  EXPECT_EQ(names.fresh("float"), "float2");
  EXPECT_EQ(names.fresh("__LINE__"), "value__line__");
}

}  // namespace
}  // namespace tw
