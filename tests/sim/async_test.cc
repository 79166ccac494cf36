#include "refusal.h"
#include "sim/snippet.h"

namespace tw::sim {
namespace {

using testing::HasSubstr;
using Async = Snippet;

const std::string kInitFence = "fence.mbarrier_init.release.cluster;";
const std::string kClusterSync = "barrier.cluster.arrive; barrier.cluster.wait;";

// An mbarrier at %r31, after the data.
std::string barrier_for(int arrivals) {
  return "add.u32 %r31, %smem, 16384; @%first mbarrier.init.shared.b64 [%r31], " + std::to_string(arrivals) +
         ";" + kInitFence + kClusterSync;
}

// Brings the box of 1024 B at `at`.
std::string load_box(const std::string& at) {
  return R"(
    @%first mbarrier.arrive.expect_tx.shared.b64 _, [%r31], 1024;
    @%first cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%smem], [%map, {)" +
         at + "}], [%r31];\n";
}

TEST_F(Async, CopiesFillWithZerosAndReadNoFurther) {
  in[0] = 0x44332211;
  EXPECT_THAT(results(R"(
    min.u32 %r1, %t, 4; setp.eq.u32 %p0, %t, 0; selp.b64 %rd0, 0, %in, %p0;
    cp.async.ca.shared.global [%my], [%rd0], 4, %r1;
    cp.async.wait_all;
    ld.shared.b32 %r0, [%my];)"),
              testing::IsSupersetOf({0U, 0x11U, 0x2211U, 0x332211U, 0x44332211U}));
  EXPECT_EQ(hazards("cp.async.ca.shared.global [%my], [%in], 4, 8;"), "illegal-use");
}

TEST_F(Async, ACopyNeedsItsGroupsWaitAndThenABarrier) {
  const std::string code = R"(
    cp.async.ca.shared.global [%my], [%my_in], 4; cp.async.commit_group;
    cp.async.ca.shared.global [%my+128], [%my_in], 4; cp.async.commit_group;
    cp.async.wait_group 1; bar.sync 0;
    ld.shared.b32 %r0, [%smem+124]; // here)";
  EXPECT_EQ(result(code), 31);
  EXPECT_EQ(hazards(with(code, "wait_group 1", "wait_group 2")), "missing-wait here");
  EXPECT_EQ(hazards(with(code, "+124", "+128")), "missing-wait here");
  EXPECT_EQ(hazards(with(code, "cp.async.commit_group;")), "missing-wait here");
  EXPECT_EQ(hazards(with(code, "bar.sync 0;")), "missing-wait here");
  EXPECT_EQ(hazards(with(code, "cp.async.wait_group 1; bar.sync 0;", "bar.sync 0; cp.async.wait_group 1;")),
            "missing-wait here");
}

TEST_F(Async, CopiesCanCompleteOnAnMbarrier) {
  EXPECT_EQ(
      result(
          barrier_for(32) +
          "cp.async.ca.shared.global [%my], [%my_in], 4; cp.async.mbarrier.arrive.noinc.shared.b64 [%r31];" +
          await("%r31", 0) + "ld.shared.b32 %r0, [%smem+124];"),
      31);
}

TEST_F(Async, AnMbarrierOrdersOnlyThoseWhoArrive) {
  const std::string code =
      barrier_for(1) +
      "st.shared.b32 [%my], %t; bar.warp.sync -1; @%first mbarrier.arrive.shared.b64 _, [%r31];" +
      await("%r31", 0) + "\nld.shared.b32 %r0, [%smem+8]; // here";
  EXPECT_EQ(result(code), 2);
  EXPECT_EQ(hazards(with(code, "bar.warp.sync -1;")), "race here");
  EXPECT_EQ(hazards(with(with(barrier_for(1), kClusterSync), kInitFence) + await("%r31", 1)),
            "race");  // With the initialisation.
}

TEST_F(Async, AThreadMustKnowWhichPhaseAnMbarrierIsIn) {
  launch.block[0] = 64;
  const std::string arrive = "@%first mbarrier.arrive.shared.b64 _, [%r31];";
  EXPECT_EQ(hazards(barrier_for(1) + arrive + arrive), "race");
  // The second warp's wait for phase 1 would also pass before phase 0 is over.
  const std::string code = barrier_for(1) + "setp.lt.u32 %p0, %t, 32; @%p0 bra writer; delay: " +
                           "add.u32 %r1, %r1, 1; setp.ne.u32 %p1, %r1, 9999; @%p1 bra delay;\n" +
                           await("%r31", 1) + "// here\n ret; writer:" + arrive + await("%r31", 0) +
                           "bar.warp.sync -1;" + arrive;
  EXPECT_EQ(hazards("mov.b32 %r1, 0;" + code), "race here");
}

TEST_F(Async, AnMbarrierThatCannotCompleteIsADeadlock) {
  const Result result = run(barrier_for(1) + with(load_box("0, 0"), "1024", "1040") + await("%r31", 0));
  EXPECT_THAT(to_string(result.hazards.at(0)),
              testing::AllOf(HasSubstr("line 4: deadlock"), HasSubstr("0 of 1 arrivals and 16 B")));
  EXPECT_EQ(hazards("mbarrier.arrive.shared.b64 _, [%smem];"), "unwritten-read");
}

TEST_F(Async, ATensorLoadSwizzlesAndFillsWithZeros) {
  const std::string read = await("%r31", 0) + "ld.shared.b32 %r0, [%my];";
  launch.block[0] = 256;
  map.dims = {30, 16};
  for (const uint32_t swizzle : {32, 64, 128}) {
    const uint32_t width = swizzle / 4;
    map.box = {width, 256 / width};
    map.swizzle_bytes = swizzle;
    const auto words = results(barrier_for(1) + load_box("24, -1") + read);
    for (uint32_t word = 0; word < 256; ++word) {
      const uint32_t row = word / width;
      const uint32_t turn = swizzle == 128 ? row % 8 : swizzle == 64 ? row / 2 % 4 : row / 4 % 2;
      const uint32_t column = 24 + (word % width ^ turn * 4);
      ASSERT_EQ(words[word], row >= 1 && row <= 16 && column < 30 ? (row - 1) * 32 + column : 0)
          << swizzle << " " << word;
    }
  }
}

TEST_F(Async, ATf32MapRoundsToNearestEven) {
  map.type = TensorType::kTF32;
  in[0] = 0x3f801000;
  in[1] = 0x3f803000;
  const auto words =
      results(barrier_for(1) + load_box("0, 0") + await("%r31", 0) + "ld.shared.b32 %r0, [%my];");
  EXPECT_EQ(std::pair(words[0], words[1]), std::pair(0x3f800000U, 0x3f804000U));
}

TEST_F(Async, ATensorLoadNeedsItsWaitItsFencesAndAFreeBuffer) {
  const std::string first =
      barrier_for(1) + load_box("0, 0") + await("%r31", 0) + "\nld.shared.b32 %r0, [%my]; // here\n";
  const std::string second = "fence.proxy.async; bar.sync 0;" + load_box("0, 8") + await("%r31", 1);
  EXPECT_EQ(hazards(first + second), "");
  EXPECT_EQ(hazards(with(first, await("%r31", 0))),
            "missing-wait here");  // And the block exits.
  EXPECT_EQ(hazards(with(first, kInitFence)), "missing-fence");
  EXPECT_EQ(hazards(with(first, kInitFence, "fence.proxy.async;")), "");
  EXPECT_THAT(hazards(first + with(second, "bar.sync 0;")), HasSubstr("race"));
  const std::string unfenced = with(second, "fence.proxy.async;");
  EXPECT_EQ(hazards(first + unfenced), "missing-fence");  // A load in flight may see the next copy.
  EXPECT_EQ(hazards(first + "fence.proxy.async; st.shared.b32 [%my], 0;" + unfenced), "missing-fence");
  EXPECT_THAT(hazards(with(first, "{0, 0}", "{1, 0}")), HasSubstr("misaligned"));
}

TEST_F(Async, AMulticastReachesEachBlockWhichMustWaitForIt) {
  launch.grid[0] = launch.cluster[0] = 2;
  const std::string code = barrier_for(1) + R"(
    @%first mbarrier.arrive.expect_tx.shared.b64 _, [%r31], 1024;
    setp.eq.and.u32 %p0, %rank, 0, %first; mov.b16 %h0, 3;
    @%p0 cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%smem], [%map, {0, 2}], [%r31], %h0; // here
    )";
  EXPECT_EQ(results(code + await("%r31", 0) + "ld.shared.b32 %r0, [%my];")[3], 67);
  EXPECT_EQ(hazards(code + "setp.eq.u32 %p0, %rank, 1; @%p0 ret;" + await("%r31", 0)), "exited-block here");
}

TEST_F(Async, ARemoteArrivalNeedsItsBlockToStay) {
  launch.grid[0] = launch.cluster[0] = 2;
  const std::string code =
      barrier_for(32) + R"(xor.b32 %r1, %rank, 1; mapa.shared::cluster.u32 %r1, %r31, %r1;
    mbarrier.arrive.shared::cluster.b64 _, [%r1]; // here
    )";
  EXPECT_EQ(hazards(code + await("%r31", 0)), "");
  EXPECT_EQ(hazards(code + kClusterSync), "");
  EXPECT_EQ(hazards(with(code, "arrive.shared::cluster", "arrive.relaxed.cluster.shared::cluster") +
                    await("%r31", 0)),
            "");
  EXPECT_EQ(hazards(code), "exited-block here");
}

TEST_F(Async, ARelaxedArrivalPublishesOnlyWhatIsFenced) {
  launch.block[0] = 64;
  const std::string relaxed = with(barrier_for(1), "cluster.arrive", "cluster.arrive.relaxed");
  const std::string write = "@%first st.shared.b32 [%smem], 0;";
  const std::string read = "ld.shared.b32 %r0, [%smem];";
  EXPECT_EQ(hazards(relaxed + await("%r31", 1)), "");
  EXPECT_EQ(hazards(with(relaxed, kInitFence) + await("%r31", 1)), "missing-fence");
  EXPECT_EQ(hazards(write + relaxed + read), "race");
  EXPECT_EQ(hazards(write + "fence.acq_rel.cluster;" + relaxed + read), "");
}

TEST_F(Async, ATensorStoreClipsAt16BytesAndNeedsItsFenceAndWait) {
  map.base = out.data();
  map.dims = {26, 3};
  const std::string code = R"(
    st.shared.b32 [%my], %t; fence.proxy.async.shared::cta; bar.sync 0;
    @%first cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [%map, {0, 2}], [%smem]; // here
    cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;)";
  EXPECT_EQ(hazards(code + "bar.sync 0; st.shared.b32 [%my], 0;"), "");
  EXPECT_EQ(std::tuple(out[64 + 27], out[64 + 28], out[96 + 1]), std::tuple(27, 0, 0));
  EXPECT_EQ(hazards(with(code, "fence.proxy.async.shared::cta;")), "missing-fence here");
  EXPECT_EQ(
      hazards(with(code, "fence.proxy.async.shared::cta; bar.sync 0;", "bar.sync 0; fence.proxy.async;")),
      "");
  EXPECT_EQ(hazards(with(code, "fence.proxy.async.shared::cta;", "@%first fence.proxy.async;")),
            "missing-fence here");
  EXPECT_EQ(hazards(with(code, "cp.async.bulk.commit_group;")), "missing-wait here");
  EXPECT_EQ(hazards(code + "\nst.shared.b32 [%my], 0;"),
            "missing-wait");  // Only the first thread waited for anything.
}

TEST_F(Async, PlainBulkCopiesGoBothWays) {
  EXPECT_EQ(hazards("setp.ne.u32 %p0, %t, 0; @%p0 ret;" + barrier_for(1) + R"(
    mbarrier.arrive.expect_tx.shared.b64 _, [%r31], 48;
    cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%smem+16], [%in+32], 48, [%r31];)" +
                    await("%r31", 0) + R"(
    cp.async.bulk.global.shared::cta.bulk_group [%out], [%smem+32], 32; cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;)"),
            "");
  EXPECT_EQ(std::tuple(out[0], out[7], out[8]), std::tuple(12, 19, 0));
}

TEST_F(Async, TensorMapsAreRefusedAsByTheDriver) {
  map.swizzle_bytes = 64;
  EXPECT_REFUSED(encode_tensor_map(map), "rows of 128 B under a swizzle of 64 B");
  map.strides[0] = 120;
  EXPECT_REFUSED(encode_tensor_map(map), "120 B, and must be a multiple of 16");
  map.box[0] = 257;
  EXPECT_REFUSED(encode_tensor_map(map), "257");
}

}  // namespace
}  // namespace tw::sim
