// Blackwell's ordering rules and register layouts. Triton's and CUTLASS's kernels test its products.

#include <fmt/core.h>

#include "sim/snippet.h"

namespace tw::sim {
namespace {

// These leave the allocation in %r30, and the warp's lanes of it in %r31.
const std::string kAllocate = R"(
  setp.lt.u32 %p3, %t, 32;
  @%p3 tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%smem+8200], 32;
  @%first mbarrier.init.shared.b64 [%smem+8192], 1;
  bar.sync 0;
  ld.shared.b32 %r30, [%smem+8200];
  and.b32 %r31, %t, 96; shl.b32 %r31, %r31, 16; add.u32 %r31, %r31, %r30;
)";
const std::string kFree = "\nbar.sync 0; @%p3 tcgen05.dealloc.cta_group::1.sync.aligned.b32 %r30, 32;";

// 128 x 16 ones, by 16 x 8 of them.
const std::string kProduct = kAllocate + R"(
  mad.lo.u32 %r1, %t, 32, %smem; mov.b32 %r2, 0x3c003c00;
  st.shared.v4.b32 [%r1], {%r2, %r2, %r2, %r2}; st.shared.v4.b32 [%r1+16], {%r2, %r2, %r2, %r2};
  fence.proxy.async; bar.sync 1;
  shr.u32 %r1, %smem, 4; cvt.u64.u32 %rd0, %r1; or.b64 %rd0, %rd0, 0x401000080000;
  @%first tcgen05.mma.cta_group::1.kind::f16 [%r30], %rd0, %rd0, 0x08020010, 0;
  @%first tcgen05.mma.cta_group::1.kind::f16 [%r30], %rd0, %rd0, 0x08020010, 1;
  @%first tcgen05.commit.cta_group::1.mbarrier::arrive::one.b64 [memory+8192];
)" + await("%smem+8192", 0) + R"(
  tcgen05.ld.sync.aligned.32x32b.x1.b32 {%r0}, [%r31+7]; // here
  tcgen05.wait::ld.sync.aligned;)" +
                             kFree;

class TensorMemories : public Snippet {
 protected:
  TensorMemories() { launch.block[0] = 128; }
};

TEST_F(TensorMemories, AProductIsReadOnlyAfterItsCommit) {
  EXPECT_THAT(results(kProduct), testing::Each(0x42000000));
  EXPECT_EQ(hazards(with(kProduct, await("%smem+8192", 0), "bar.sync 2;")), "missing-wait here");
  EXPECT_EQ(hazards(with(kProduct, "fence.proxy.async;")), "missing-fence");
  EXPECT_EQ(hazards(with(kProduct, "tcgen05.wait::ld.sync.aligned;")), "missing-wait");
}

TEST_F(TensorMemories, ACommitMayTakeASharedAddressForAGenericOne) {
  const auto commit_at = [](const std::string& address) {
    return "cvt.u64.u32 %rd1, %smem;" + with(kProduct, "[memory+8192];", address + "; // here");
  };
  launch.strict = false;
  EXPECT_THAT(results(commit_at("[%rd1+8192]")), testing::Each(0x42000000));
  EXPECT_EQ(hazards(commit_at("[%rd1+65536]")), "out-of-bounds here");
  EXPECT_THAT(run(commit_at("[%out]")).hazards.at(0).message, testing::HasSubstr("needs shared memory"));
  launch.strict = true;
  EXPECT_EQ(hazards(commit_at("[%rd1+8192]")), "illegal-use here");
}

TEST_F(TensorMemories, SumsMustBeSetBeforeTheyAreAddedTo) {
  EXPECT_EQ(hazards(with(kProduct, "0x08020010, 0", "0x08020010, 1") + "st.global.b32 [%my_out], %r0;"),
            "unwritten-read");
}

TEST_F(TensorMemories, AWarpKeepsToItsLanesAndToWhatIsAllocated) {
  EXPECT_EQ(hazards(with(kProduct, "[%r31+7]", "[%r30+7]")), "out-of-bounds here");
  EXPECT_EQ(hazards(with(kProduct, "[%r31+7]", "[%r31+32]")), "out-of-bounds here");
  EXPECT_EQ(hazards(with(kProduct, kFree)), "illegal-use");
}

TEST_F(TensorMemories, EachShapeHasItsLayout) {
  // The first six columns hold 16 * lane + column.
  const std::string fill = kAllocate + R"(
    shl.b32 %r1, %t, 4; add.u32 %r2, %r1, 1; add.u32 %r3, %r1, 2; add.u32 %r4, %r1, 3; add.u32 %r5, %r1, 4; add.u32 %r6, %r1, 5;
    tcgen05.st.sync.aligned.32x32b.x8.b32 [%r31], {%r1, %r2, %r3, %r4, %r5, %r6, %r1, %r1};
    tcgen05.wait::st.sync.aligned;)";
  const auto load = [&](const std::string& form) {
    return fmt::format("{}\ntcgen05.ld.sync.aligned.{}; // here\ntcgen05.wait::ld.sync.aligned;{}", fill,
                       form, kFree);
  };
  EXPECT_EQ(results(load("16x64b.x2.b32 {%r1, %r0}, [%r31]"))[6], 1 * 16 + 3);
  EXPECT_EQ(results(load("16x128b.x1.b32 {%r1, %r0}, [%r31]"))[6], 9 * 16 + 2);
  EXPECT_EQ(results(load("16x256b.x1.b32 {%r1, %r2, %r3, %r0}, [%r31]"))[6], 9 * 16 + 5);
  EXPECT_EQ(results(load("16x32bx2.x2.b32 {%r1, %r0}, [%r31], 4"))[22], 6 * 16 + 5);
  EXPECT_EQ(results(load("32x32b.x1.pack::16b.b32 {%r0}, [%r31]"))[6], 97 << 16 | 96);
  EXPECT_EQ(hazards(with(load("32x32b.x1.b32 {%r0}, [%r31]"), "tcgen05.wait::st.sync.aligned;")),
            "missing-wait here");
}

}  // namespace
}  // namespace tw::sim
