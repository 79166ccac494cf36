#include "ir/instructions.h"

#include <fmt/core.h>

#include <algorithm>

namespace tw::isa {
namespace {

using ir::Operand;
using ir::Type;
using Operands = std::vector<Operand>;
using enum ir::Type;
using enum ir::Operand::Kind;

// The first GPU and PTX version that have an instruction.
struct Since {
  int sm = 75;
  int ptx = 63;
  bool arch_specific = false;
};
constexpr Since kTuring = {75, 65}, kAmpere = {80, 70}, kAda = {89, 81}, kHopper = {90, 80},
                kHopperOnly = {90, 80, true};

Row effect(std::string name, std::string ptx, Operands operands = {}, Since since = {},
           std::string cuda = "") {
  return ir::intern({std::move(name), std::move(ptx), std::move(operands), std::nullopt, std::move(cuda),
                     since.sm, since.ptx, since.arch_specific});
}

Row pure(std::string name, Type result, std::string ptx, Operands operands, std::string cuda = "",
         Since since = {}) {
  return ir::intern(
      {std::move(name), std::move(ptx), std::move(operands), result, std::move(cuda), since.sm, since.ptx});
}

Operands all(Type type, int count) {
  Operands operands;
  for (int i = 0; i < count; ++i) operands.push_back({std::string(1, static_cast<char>('x' + i)), type});
  return operands;
}

Operand shared(std::string name) { return {std::move(name), kI32, kAddress}; }
Operand global(std::string name) { return {std::move(name), kI64, kAddress}; }

std::string_view suffix(Type type) {
  return type == kF32 ? "_f32" : type == kF64 ? "_f64" : type == kI64 ? "_i64" : type == kI32 ? "_i32" : "";
}

Row access(bool is_load, Space space, int bytes, Type type) {
  static constexpr const char* kNames[] = {"global", "ahead", "shared", "cluster"};
  static constexpr const char* kSpellings[] = {"global", "global.L2::256B", "shared", "shared::cluster"};
  const int place = static_cast<int>(space);
  const int word = ir::bytes_of(type), count = bytes > word ? bytes / word : 0;
  const std::string opcode =
      fmt::format("{}.{}{}.{}{}", is_load ? "ld" : "st", kSpellings[place],
                  count ? fmt::format(".v{}", count) : "", bytes < 4 ? 'u' : 'b', 8 * std::min(bytes, word));
  const Operand address = space < Space::kShared ? global("address") : shared("address");
  const Operand value = {"value", type, is_load ? kOut : kIn, count};
  return effect(fmt::format("{}_{}_{}{}", is_load ? "load" : "store", kNames[place], bytes, suffix(type)),
                opcode + (is_load ? " $0, [$1];" : " [$0], $1;"),
                is_load ? Operands{value, address} : Operands{address, value},
                space == Space::kCluster       ? kHopper
                : space == Space::kGlobalAhead ? Since{80, 74}
                                               : Since{});
}

Operands with_box(Operands operands) {
  operands.insert(operands.begin(), {{"map", kI64}, {"x"}, {"y"}, {"z"}});
  return operands;
}

}  // namespace

// clang-format off
Row kThreadIndex = pure("thread_index", kI32, "mov.u32 $r, %tid.x;", {}, "int(threadIdx.x)");
Row kBlockIndex = pure("block_index", kI32, "mov.u32 $r, %ctaid.x;", {}, "int(blockIdx.x)");
Row kBlockCount = pure("block_count", kI32, "mov.u32 $r, %nctaid.x;", {}, "int(gridDim.x)");
Row kClusterIndex = pure("cluster_index", kI32, "mov.u32 $r, %clusterid.x;", {}, "", kHopper);
Row kClusterCount = pure("cluster_count", kI32, "mov.u32 $r, %nclusterid.x;", {}, "", kHopper);
Row kClusterRank = pure("cluster_rank", kI32, "mov.u32 $r, %cluster_ctarank;", {}, "", kHopper);
Row kSharedBase = pure("shared_base", kI32, "mov.u32 $r, shared_memory;", {}, "int(__cvta_generic_to_shared(shared_memory))");
Row kFirstLaneValue = pure("first_lane_value", kI32, "shfl.sync.idx.b32 $r, $0, 0, 31, 0xffffffff;", all(kI32, 1), "__shfl_sync(0xffffffff, $0, 0)");
Row kElect = effect("elect_one", "elect.sync _|$0, 0xffffffff;", {{"elected", kBool, kOut}}, kHopper);
Row kExchange = effect("exchange", "shfl.sync.bfly.b32 $0, $1, $2, 31, 0xffffffff;", {{"theirs", kF32, kOut}, {"ours", kF32}, {"lanes"}}, {}, "$0 = __shfl_xor_sync(0xffffffff, $1, $2)");
Row kFromLane = effect("from_lane", "shfl.sync.idx.b32 $0, $1, $2, 31, 0xffffffff;", {{"theirs", kI32, kOut}, {"ours"}, {"lane"}}, {}, "$0 = __shfl_sync(0xffffffff, $1, $2)");
Row kCountLanes = effect("count_lanes", "{ .reg .b32 votes; vote.sync.ballot.b32 votes, $1, 0xffffffff; popc.b32 $0, votes; }", {{"count", kI32, kOut}, {"vote", kBool}}, {}, "$0 = __popc(__ballot_sync(0xffffffff, $1))");

Row kAdd = pure("add", kF32, "add.rn.f32 $r, $0, $1;", all(kF32, 2), "__fadd_rn($0, $1)");
Row kSubtract = pure("subtract", kF32, "sub.rn.f32 $r, $0, $1;", all(kF32, 2), "__fsub_rn($0, $1)");
Row kMultiply = pure("multiply", kF32, "mul.rn.f32 $r, $0, $1;", all(kF32, 2), "__fmul_rn($0, $1)");
// div.rn and sqrt.rn call subroutines, and a call anywhere in a kernel serialises its wgmma.
Row kDivide = pure("divide", kF32, "div.full.f32 $r, $0, $1;", all(kF32, 2));
Row kDivideExactly = pure("divide_exactly", kF32, "div.rn.f32 $r, $0, $1;", all(kF32, 2), "__fdiv_rn($0, $1)");
Row kSqrt = pure("square_root", kF32, "sqrt.approx.f32 $r, $0;", all(kF32, 1));
Row kRsqrt = pure("reciprocal_root", kF32, "rsqrt.approx.f32 $r, $0;", all(kF32, 1));
Row kMaxOrNan = pure("max_or_nan", kF32, "max.NaN.f32 $r, $0, $1;", all(kF32, 2), "", kAmpere);
Row kFma = pure("fused_multiply_add", kF32, "fma.rn.f32 $r, $0, $1, $2;", all(kF32, 3), "fmaf($0, $1, $2)");
Row kNegate = pure("negate", kF32, "neg.f32 $r, $0;", all(kF32, 1));
Row kAbs = pure("absolute", kF32, "abs.f32 $r, $0;", all(kF32, 1), "fabsf($0)");
Row kCopySign = pure("copy_sign", kF32, "copysign.f32 $r, $1, $0;", all(kF32, 2), "copysignf($0, $1)");
Row kLess = pure("is_less", kBool, "setp.lt.f32 $r, $0, $1;", all(kF32, 2), "($0 < $1)");
Row kLessEqual = pure("is_less_equal", kBool, "setp.le.f32 $r, $0, $1;", all(kF32, 2), "($0 <= $1)");
Row kEqual = pure("is_equal", kBool, "setp.eq.f32 $r, $0, $1;", all(kF32, 2), "($0 == $1)");
Row kExp2 = pure("fast_exp2", kF32, "ex2.approx.ftz.f32 $r, $0;", all(kF32, 1));
Row kLog2 = pure("fast_log2", kF32, "lg2.approx.f32 $r, $0;", all(kF32, 1));
Row kReciprocal = pure("reciprocal", kF32, "rcp.approx.ftz.f32 $r, $0;", all(kF32, 1));

const RealRows kRowsForF32 = {kAdd, kSubtract, kMultiply, kDivide, kFma, kNegate, kAbs, kCopySign, kSqrt, kLess, kLessEqual, kEqual};
const RealRows kRowsForF64 = {
    pure("add_f64", kF64, "add.rn.f64 $r, $0, $1;", all(kF64, 2), "__dadd_rn($0, $1)"),
    pure("subtract_f64", kF64, "sub.rn.f64 $r, $0, $1;", all(kF64, 2), "__dsub_rn($0, $1)"),
    pure("multiply_f64", kF64, "mul.rn.f64 $r, $0, $1;", all(kF64, 2), "__dmul_rn($0, $1)"),
    pure("divide_f64", kF64, "div.rn.f64 $r, $0, $1;", all(kF64, 2), "__ddiv_rn($0, $1)"),
    pure("fused_multiply_add_f64", kF64, "fma.rn.f64 $r, $0, $1, $2;", all(kF64, 3), "__fma_rn($0, $1, $2)"),
    pure("negate_f64", kF64, "neg.f64 $r, $0;", all(kF64, 1)),
    pure("absolute_f64", kF64, "abs.f64 $r, $0;", all(kF64, 1)),
    pure("copy_sign_f64", kF64, "copysign.f64 $r, $1, $0;", all(kF64, 2)),
    pure("square_root_f64", kF64, "sqrt.rn.f64 $r, $0;", all(kF64, 1), "__dsqrt_rn($0)"),
    pure("is_less_f64", kBool, "setp.lt.f64 $r, $0, $1;", all(kF64, 2), "($0 < $1)"),
    pure("is_less_equal_f64", kBool, "setp.le.f64 $r, $0, $1;", all(kF64, 2), "($0 <= $1)"),
    pure("is_equal_f64", kBool, "setp.eq.f64 $r, $0, $1;", all(kF64, 2), "($0 == $1)")};
Row kFloatToDouble = pure("float_to_double", kF64, "cvt.f64.f32 $r, $0;", all(kF32, 1), "double($0)");
Row kIntToDouble = pure("int_to_double", kF64, "cvt.rn.f64.s32 $r, $0;", all(kI32, 1), "double($0)");
Row kHighWord = pure("high_word", kI32, "{ .reg .b32 low; mov.b64 {low, $r}, $0; }", all(kF64, 1), "__double2hiint($0)");
Row kLowWord = pure("low_word", kI32, "{ .reg .b32 high; mov.b64 {$r, high}, $0; }", all(kF64, 1), "__double2loint($0)");
Row kFlipSign = pure("flip_sign", kF64, "{ .reg .b32 low, high; mov.b64 {low, high}, $0; xor.b32 high, high, $1; mov.b64 $r, {low, high}; }", {{"x", kF64}, {"mask", kBits}});
Row kDoubleOfWords = pure("double_of_words", kF64, "mov.b64 $r, {$1, $0};", {{"high"}, {"low"}}, "__hiloint2double($0, $1)");

Row kShiftLeft = pure("shift_left", kBits, "shl.b32 $r, $0, $1;", {{"x", kBits}, {"by"}}, "($0 << ($1))");
Row kShiftRight = pure("shift_right", kBits, "shr.u32 $r, $0, $1;", {{"x", kBits}, {"by"}}, "($0 >> ($1))");
Row kAnd = pure("bits_and", kBits, "and.b32 $r, $0, $1;", all(kBits, 2), "($0 & $1)");
Row kAndOr = pure("and_or", kBits, "lop3.b32 $r, $0, $1, $2, 0xea;", all(kBits, 3));
Row kPermuteBytes = pure("permute_bytes", kBits, "prmt.b32 $r, $0, $1, $2;", all(kBits, 3));
Row kSelectBits = pure("select_bits", kBits, "lop3.b32 $r, $0, $1, $2, 0xca;", {{"mask", kBits}, {"where_set", kBits}, {"elsewhere", kBits}});
Row kMaxBits = pure("bits_max", kBits, "max.u32 $r, $0, $1;", all(kBits, 2));
// These two take no constants.
Row kFmaHalves = pure("fma_f16x2", kBits, "{ .reg .b32 x, y, z; mov.b32 x, $0; mov.b32 y, $1; mov.b32 z, $2; fma.rn.f16x2 $r, x, y, z; }", all(kBits, 3));
Row kFmaBfloats = pure("fma_bf16x2", kBits, "{ .reg .b32 x, y, z; mov.b32 x, $0; mov.b32 y, $1; mov.b32 z, $2; fma.rn.bf16x2 $r, x, y, z; }", all(kBits, 3), "", kAmpere);
Row kAddBits = pure("bits_add", kBits, "add.u32 $r, $0, $1;", all(kBits, 2), "($0 + $1)");
Row kInsertBits = pure("insert_bits", kBits, "bfi.b32 $r, $1, $0, $2, $3;", {{"word", kBits}, {"field", kBits}, {"at"}, {"length"}});
Row kSignExtendByte = pure("sign_extend_byte", kI32, "bfe.s32 $r, $0, 0, 8;", all(kBits, 1), "int(int8_t($0))");
Row kIntToFloat = pure("int_to_float", kF32, "cvt.rn.f32.s32 $r, $0;", all(kI32, 1), "__int2float_rn($0)");
Row kFloatToInt = pure("float_to_int", kI32, "cvt.rni.s32.f32 $r, $0;", all(kF32, 1), "__float2int_rn($0)");
Row kLowHalfToFloat = pure("low_half", kF32, "{ .reg .b16 lo, hi; mov.b32 {lo, hi}, $0; cvt.f32.f16 $r, lo; }", all(kBits, 1));
Row kHighHalfToFloat = pure("high_half", kF32, "{ .reg .b16 lo, hi; mov.b32 {lo, hi}, $0; cvt.f32.f16 $r, hi; }", all(kBits, 1));
Row kRoundToTf32 = pure("round_to_tf32", kBits, "cvt.rna.tf32.f32 $r, $0;", all(kF32, 1), "", kAmpere);
Row kPackHalves = pure("pack_f16", kBits, "cvt.rn.f16x2.f32 $r, $1, $0;", all(kF32, 2), "", kAmpere);
Row kPackHalvesSm75 = pure("pack_two_f16", kBits, "{ .reg .b16 lo, hi; cvt.rn.f16.f32 lo, $0; cvt.rn.f16.f32 hi, $1; mov.b32 $r, {lo, hi}; }", all(kF32, 2));
Row kPackBfloats = pure("pack_bf16", kBits, "cvt.rn.bf16x2.f32 $r, $1, $0;", all(kF32, 2), "", kAmpere);
Row kFloatToByte = pure("float_to_byte", kBits, "cvt.rni.sat.s8.f32 $r, $0;", all(kF32, 1));

Row kCopyAsyncCommit = effect("cp_async_commit", "cp.async.commit_group;", {}, kAmpere);
Row kAddressInBlock = pure("address_in_block", kI32, "mapa.shared::cluster.u32 $r, $0, $1;", {{"address"}, {"rank"}}, "", kHopper);

Row kSyncBlock = effect("sync_block", "bar.sync 0;", {}, {}, "__syncthreads()");
Row kSyncWarp = effect("sync_warp", "bar.warp.sync 0xffffffff;", {}, {}, "__syncwarp()");
Row kSyncCluster = effect("sync_cluster", "barrier.cluster.arrive;\nbarrier.cluster.wait;", {}, kHopper);
// It orders no memory but what kBarrierInitFence has released.
Row kMeetCluster = effect("meet_cluster", "barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;", {}, kHopper);
Row kWaitForPriorGrid = effect("wait_for_prior_grid", "griddepcontrol.wait;", {}, kHopper);
Row kLaunchNextGrid = effect("launch_next_grid", "griddepcontrol.launch_dependents;", {}, kHopper);
Row kBarrierInit = effect("mbarrier_init", "mbarrier.init.shared::cta.b64 [$0], $1;", {shared("barrier"), {"count"}}, kHopper);
Row kBarrierInitFence = effect("mbarrier_init_fence", "fence.mbarrier_init.release.cluster;", {}, kHopper);
Row kBarrierExpect = effect("mbarrier_expect", "mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;", {shared("barrier"), {"bytes"}}, kHopper);
Row kBarrierArrive = effect("mbarrier_arrive", "mbarrier.arrive.shared::cta.b64 _, [$0];", {shared("barrier")}, kHopper);
// Qualifying this as .release.cluster costs a third of the kernel's speed, and orders nothing that we need.
Row kBarrierArriveRemote = effect("mbarrier_arrive_remote", "mbarrier.arrive.shared::cluster.b64 _, [$0];", {shared("barrier")}, kHopper);
Row kBarrierWait = effect("mbarrier_wait", "{ .reg .pred done; retry: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; @!done bra retry; }", {shared("barrier"), {"parity"}}, kHopper);

Row kEvictFirst = pure("evict_first", kI64, "createpolicy.fractional.L2::evict_first.b64 $r, 1.0;", {}, "", kHopper);
// Not evict_normal, which stops neighbouring SMs from sharing a read and can cost a quarter of the speed.
Row kEvictAsUsual = pure("evict_as_usual", kI64, "createpolicy.fractional.L2::evict_unchanged.b64 $r, 1.0;", {}, "", kHopper);
Row kTmaLoad = effect("tma_load", "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [$4], [$0, {$1, $2, $3}], [$5], $6;", with_box({shared("dst"), shared("barrier"), {"policy", kI64}}), kHopper);
Row kTmaMulticast = effect("tma_multicast", "{ .reg .b16 blocks; cvt.u16.u32 blocks, $7; cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster.L2::cache_hint [$4], [$0, {$1, $2, $3}], [$5], blocks, $6; }", with_box({shared("dst"), shared("barrier"), {"policy", kI64}, {"mask"}}), kHopperOnly);
Row kTmaPrefetch = effect("tma_prefetch", "cp.async.bulk.prefetch.tensor.3d.L2.global [$0, {$1, $2, $3}];", with_box({}), kHopper);
Row kTmaPrefetchMap = effect("tma_prefetch_map", "prefetch.tensormap [$0];", {{"map", kI64}}, kHopper);
Row kTmaStore = effect("tma_store", "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [$0, {$1, $2, $3}], [$4];", with_box({shared("src")}), kHopper);
Row kTmaCommit = effect("tma_commit", "cp.async.bulk.commit_group;", {}, kHopper);
Row kAsyncProxyFence = effect("async_proxy_fence", "fence.proxy.async.shared::cta;", {}, kHopper);

Row kWgmmaFence = effect("wgmma_fence", "wgmma.fence.sync.aligned;", {}, kHopperOnly);
Row kWgmmaCommit = effect("wgmma_commit", "wgmma.commit_group.sync.aligned;", {}, kHopperOnly);
Row kMatrixDescriptor = pure("matrix_descriptor", kI64, "mov.b64 $r, {$0, $1};", {{"low"}, {"high"}});
// clang-format on

const RealRows& rows_for(Type type) { return type == kF64 ? kRowsForF64 : kRowsForF32; }

Row load(Space space, int bytes, Type type) { return access(true, space, bytes, type); }
Row store(Space space, int bytes, Type type) { return access(false, space, bytes, type); }

Row unpack_e4m3(int sm) {
  return pure("e4m3_to_f16x2", kBits,
              "{ .reg .b16 pair; cvt.u16.u32 pair, $0; cvt.rn.f16x2.e4m3x2 $r, pair; }", all(kBits, 1), "",
              sm == 89 ? kAda : Since{90, 78});
}

Row pack_fp8(std::string_view type, int sm) {
  return pure(
      fmt::format("pack_{}", type), kBits,
      fmt::format("{{ .reg .b16 pair; cvt.rn.satfinite.{}x2.f32 pair, $1, $0; cvt.u32.u16 $r, pair; }}",
                  type),
      all(kF32, 2), "", sm == 89 ? kAda : Since{90, 78});
}

Row load_matrices(int count, bool transposed, Type type) {
  return effect(
      fmt::format("ldmatrix_x{}{}{}", count, transposed ? "_trans" : "", suffix(type)),
      fmt::format("ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16 $0, [$1];", count, transposed ? ".trans" : ""),
      {{"value", type, kOut, count}, shared("address")}, kTuring);
}

Row store_matrices(int count, bool transposed) {
  return effect(
      fmt::format("stmatrix_x{}{}", count, transposed ? "_trans" : ""),
      fmt::format("stmatrix.sync.aligned.m8n8.x{}{}.shared.b16 [$0], $1;", count, transposed ? ".trans" : ""),
      {shared("address"), {"value", kBits, kIn, count}}, {90, 78});
}

Row copy_async(int bytes) {
  return effect(
      fmt::format("cp_async_{}", bytes),
      fmt::format("cp.async.{}.shared.global [$0], [$1], {}, $2;", bytes == 16 ? "cg" : "ca", bytes),
      {shared("dst"), global("src"), {"src_bytes"}}, kAmpere);
}

Row copy_async_wait(int pending) {
  return effect(fmt::format("cp_async_wait_{}", pending), fmt::format("cp.async.wait_group {};", pending), {},
                kAmpere);
}

Row set_max_registers(int count, bool increase) {
  return effect(fmt::format("{}_registers_to_{}", increase ? "raise" : "lower", count),
                fmt::format("setmaxnreg.{}.sync.aligned.u32 {};", increase ? "inc" : "dec", count), {},
                kHopperOnly);
}

Row tma_wait_read(int pending) {
  return effect(fmt::format("tma_wait_read_{}", pending),
                fmt::format("cp.async.bulk.wait_group.read {};", pending), {}, kHopper);
}

Row mma(const MatrixShape& shape) {
  if (shape.a_type == "f64") {
    return effect(
        fmt::format("mma_m{}n8k{}_f64", shape.m, shape.k),
        fmt::format("mma.sync.aligned.m{}n8k{}.row.col.f64.f64.f64.f64 $0, $1, $2, $0;", shape.m, shape.k),
        {{"d", kF64, kInOut, shape.m / 4},
         {"a", kF64, kIn, shape.m * shape.k / 32},
         {"b", kF64, kIn, shape.k / 4}},
        shape.m == 8 ? kAmpere : Since{90, 78});
  }
  const bool integer = shape.a_type == "s8";
  const bool turing = shape.a_type == "f16" && shape.k == 8;
  const Since since = turing ? kTuring : shape.a_type.starts_with('e') ? Since{89, 84} : kAmpere;
  return effect(fmt::format("mma_m16n8k{}_{}_{}", shape.k, shape.a_type, shape.b_type),
                fmt::format("mma.sync.aligned.m16n8k{0}.row.col.{1}.{2}.{3}.{1} $0, $1, $2, $0;", shape.k,
                            integer ? "s32" : "f32", shape.a_type, shape.b_type),
                {{"d", integer ? kI32 : kF32, kInOut, 4},
                 {"a", kBits, kIn, turing ? 2 : 4},
                 {"b", kBits, kIn, turing ? 1 : 2}},
                since);
}

Row wgmma(const MatrixShape& shape) {
  const bool integer = shape.a_type == "s8";
  std::string tail = integer ? "" : ", 1, 1";  // The operands' signs.
  if (shape.k == 16) {                         // Only 16-bit operands can be transposed.
    if (!shape.a_in_registers) tail += fmt::format(", {:d}", shape.a_transposed);
    tail += fmt::format(", {:d}", shape.b_transposed);
  }
  return effect(fmt::format("wgmma_m64n{}k{}_{}_{}_{}{}", shape.n, shape.k, shape.a_type, shape.b_type,
                            shape.a_in_registers ? 'r'
                            : shape.a_transposed ? 'm'
                                                 : 'k',
                            shape.b_transposed ? 'n' : 'k'),
                fmt::format("wgmma.mma_async.sync.aligned.m64n{}k{}.{}.{}.{} $0, $1, $2, $3{};", shape.n,
                            shape.k, integer ? "s32" : "f32", shape.a_type, shape.b_type, tail),
                {{"d", integer ? kI32 : kF32, kInOut, shape.n / 2},
                 shape.a_in_registers ? Operand{"a", kBits, kIn, 4} : Operand{"a", kI64},
                 {"b", kI64},
                 {"accumulate", kBool}},
                kHopperOnly);
}

Row wgmma_wait(int pending) {
  return effect(fmt::format("wgmma_wait_{}", pending),
                fmt::format("wgmma.wait_group.sync.aligned {};", pending), {}, kHopperOnly);
}

Row pin(Type type) { return effect(fmt::format("pin{}", suffix(type)), "", {{"value", type, kInOut}}); }

}  // namespace tw::isa
