// CUTLASS's NVFP4 product for Blackwell, with a scale for each 16 elements.
// Given an argument, it adds the two waits that CUTLASS's epilogue leaves out.

#include <cutlass/cutlass.h>
#include <cutlass/gemm/device/gemm_universal_adapter.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include "../corpus.h"

using cute::_1, cute::_2, cute::_256, cute::Shape;
using cutlass::arch::OpClassBlockScaledTensorOp, cutlass::arch::Sm100;
using cutlass::layout::ColumnMajor, cutlass::layout::RowMajor;

using Element = cutlass::nv_float4_t<cutlass::float_e2m1_t>;
using Tile = Shape<_256, _256, _256>;
using Cluster = Shape<_2, _1, _1>;

using TheirEpilogue = cutlass::epilogue::collective::CollectiveBuilder<
    Sm100, OpClassBlockScaledTensorOp, Tile, Cluster, cutlass::epilogue::collective::EpilogueTileAuto, float,
    float, void, RowMajor, 4, float, RowMajor, 4,
    cutlass::epilogue::collective::EpilogueScheduleAuto>::CollectiveOp;

__constant__ bool adds_waits;

struct Epilogue : TheirEpilogue {
  using TheirEpilogue::TheirEpilogue;

  template <bool kOverlapsSums, typename... Arguments>
  __device__ auto store(Arguments&&... arguments) {
    const auto states = TheirEpilogue::store<kOverlapsSums>(arguments...);
    if (adds_waits) {
      cutlass::arch::fence_view_async_tmem_load();  // Where sums overlap, it waits only for the first load.
      cute::tma_store_wait<0>();                    // With no C to load, it never waits for the last store.
    }
    return states;
  }
};

using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    Sm100, OpClassBlockScaledTensorOp, Element, RowMajor, 32, Element, ColumnMajor, 32, float, Tile, Cluster,
    cutlass::gemm::collective::StageCount<2>, cutlass::gemm::collective::KernelScheduleAuto>::CollectiveOp;
using Gemm = cutlass::gemm::device::GemmUniversalAdapter<
    cutlass::gemm::kernel::GemmUniversal<Shape<int, int, int, int>, Mainloop, Epilogue, void>>;

constexpr int m = 300, n = 264, k = 768;

int scale_at(int row, int depth) { return 3 + small(row * k + depth / 16); }

cutlass::float_e2m1_t* packed(int count, int (*value)(int)) {
  const auto code = [&](int i) { return cutlass::float_e2m1_t(static_cast<float>(value(i))).raw(); };
  return reinterpret_cast<cutlass::float_e2m1_t*>(
      array<uint8_t>(count / 2, [&](int i) { return code(2 * i) | code(2 * i + 1) << 4; }));
}

template <typename Layout>
cutlass::float_ue4m3_t* scales(int rows, Layout layout) {
  auto* data = array<cutlass::float_ue4m3_t>(cute::cosize(layout), zero);
  for (int i = 0; i < rows * k; i += 16)
    data[layout(i / k, i % k, 0)] = cutlass::float_ue4m3_t(scale_at(i / k, i % k));
  return data;
}

int main(int words, char**) {
  const bool waits = words > 1;
  CUDA(cudaMemcpyToSymbol(adds_waits, &waits, sizeof waits));
  const auto of_a = Mainloop::Sm1xxBlkScaledConfig::tile_atom_to_shape_SFA(cute::make_shape(m, n, k, 1));
  const auto of_b = Mainloop::Sm1xxBlkScaledConfig::tile_atom_to_shape_SFB(cute::make_shape(m, n, k, 1));
  const auto stride = [](int64_t row) { return cute::make_stride(row, _1{}, int64_t{0}); };
  float* d = array<float>(m * n, zero);
  const Gemm::Arguments arguments{cutlass::gemm::GemmUniversalMode::kGemm,
                                  {m, n, k, 1},
                                  {packed(m * k, small), stride(k), packed(n * k, other), stride(k),
                                   scales(m, of_a), of_a, scales(n, of_b), of_b},
                                  {{1, 0}, nullptr, stride(n), d, stride(n)}};
  if (Gemm().run(arguments) != cutlass::Status::kSuccess) return 3;
  expect("nvfp4", d, m * n, [](int i) {
    return sum(k, [=](int j) {
      return small(i / n * k + j) * scale_at(i / n, j) * other(i % n * k + j) * scale_at(i % n, j);
    });
  });
}
