#pragma once

#include <string>
#include <string_view>

#include "ir/instruction.h"

// The instruction table. A function stands for a family of rows that differ in a modifier.
namespace tw::isa {

using Row = const ir::Instruction&;

// Where a thread is.
extern Row kThreadIndex, kBlockIndex, kBlockCount, kClusterIndex, kClusterCount, kClusterRank, kSharedBase,
    kFirstLaneValue, kElect, kExchange, kFromLane, kCountLanes;

// f32 arithmetic. Nothing here may be fused or reassociated.
extern Row kAdd, kSubtract, kMultiply, kDivide, kDivideExactly, kFma, kNegate, kAbs, kCopySign, kLess,
    kLessEqual, kEqual;
extern Row kExp2, kLog2, kReciprocal, kSqrt, kRsqrt, kMaxOrNan;

// What both f32 and f64 have.
struct RealRows {
  Row add, subtract, multiply, divide, fma, negate, abs, copy_sign, sqrt, less, less_equal, equal;
};
const RealRows& rows_for(ir::Type type);

extern Row kFloatToDouble, kIntToDouble, kHighWord, kLowWord, kDoubleOfWords, kFlipSign;

// Bits and conversions.
extern Row kShiftLeft, kShiftRight, kAnd, kAndOr, kSelectBits, kMaxBits, kPermuteBytes, kFmaHalves,
    kFmaBfloats, kAddBits, kInsertBits, kSignExtendByte, kIntToFloat, kFloatToInt;
extern Row kLowHalfToFloat, kHighHalfToFloat, kRoundToTf32, kPackHalves, kPackHalvesSm75, kPackBfloats;
extern Row kFloatToByte;
Row unpack_e4m3(int sm);  // The low two bytes.
Row pack_fp8(std::string_view type, int sm);

// Memory. An access of under four bytes uses the low bits of one register.
// A load from kGlobalAhead also brings the 256 bytes around it into L2.
enum class Space { kGlobal, kGlobalAhead, kShared, kCluster };
Row load(Space space, int bytes, ir::Type type);
Row store(Space space, int bytes, ir::Type type);
Row load_matrices(int count, bool transposed, ir::Type type);
Row store_matrices(int count, bool transposed);
Row copy_async(int bytes);
Row copy_async_wait(int pending);
extern Row kCopyAsyncCommit, kAddressInBlock;

// Synchronisation.
extern Row kSyncBlock, kSyncWarp, kSyncCluster, kMeetCluster, kWaitForPriorGrid, kLaunchNextGrid;
extern Row kBarrierInit, kBarrierInitFence, kBarrierExpect, kBarrierArrive, kBarrierArriveRemote,
    kBarrierWait;
Row set_max_registers(int count, bool increase);

// The tensor memory accelerator.
extern Row kTmaLoad, kTmaMulticast, kTmaPrefetch, kTmaPrefetchMap, kTmaStore, kTmaCommit, kAsyncProxyFence;
extern Row kEvictFirst, kEvictAsUsual;  // Policies for L2.
Row tma_wait_read(int pending);

// Tensor cores. Types are spelled as in PTX: "f16", "bf16", "tf32", "e4m3", "e5m2", "s8" or "f64".
struct MatrixShape {
  int m = 16;  // Of mma.sync.
  int n = 8;
  int k = 16;
  std::string_view a_type;
  std::string_view b_type;
  bool a_in_registers = true;
  bool a_transposed = false;
  bool b_transposed = false;
};
Row mma(const MatrixShape& shape);    // (d, a, b): d += a b.
Row wgmma(const MatrixShape& shape);  // (d, a, b, accumulate), on 64 rows.
Row wgmma_wait(int pending);
Row pin(ir::Type type);  // Keeps a C++ compiler from moving a register's uses across a wgmma fence or wait.
extern Row kWgmmaFence, kWgmmaCommit, kMatrixDescriptor;

}  // namespace tw::isa
