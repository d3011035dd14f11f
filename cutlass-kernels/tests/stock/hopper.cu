// CUTLASS's own kernel for sm_90a, as its builders make it, with the schedule of one of ours.

#include <cute/tensor.hpp>
// CuTe's core has to come first.
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

#include "common.cuh"

namespace arch = cutlass::arch;
namespace epilogue = cutlass::epilogue;
namespace gemm = cutlass::gemm;
using cute::Int;

constexpr bool kPingPong = TILE_M == TILE_N;
// CUTLASS's warpgroups share out the rows, and ours the columns. This gives each the same 128 by 128.
using Tile = cute::Shape<Int<TILE_N>, Int<TILE_M>, Int<TILE_K>>;
using Cluster = cute::Shape<cute::_1, cute::_1, cute::_1>;

using Epilogue = epilogue::collective::CollectiveBuilder<
    arch::Sm90, arch::OpClassTensorOp, Tile, Cluster, epilogue::collective::EpilogueTileAuto, Sum, Sum, Sum, RowMajor, 4, Sum,
    RowMajor, 4,
    std::conditional_t<kPingPong, epilogue::TmaWarpSpecialized, epilogue::TmaWarpSpecializedCooperative>>::CollectiveOp;

template <Major kMajorA, Major kMajorB>
using MainLoop = typename gemm::collective::CollectiveBuilder<
    arch::Sm90, arch::OpClassTensorOp, ELEMENT, LayoutA<kMajorA>, WIDTH, ELEMENT, LayoutB<kMajorB>, WIDTH, Sum, Tile, Cluster,
    gemm::collective::StageCountAutoCarveout<int(sizeof(Epilogue::SharedStorage))>,
    std::conditional_t<kPingPong, gemm::KernelTmaWarpSpecializedPingpong,
                       gemm::KernelTmaWarpSpecializedCooperative>>::CollectiveOp;

template <Major kMajorA, Major kMajorB>
using Kernel = gemm::kernel::GemmUniversal<cute::Shape<int, int, int, int>, MainLoop<kMajorA, kMajorB>, Epilogue>;

#define ENTRY_POINT(name, ...)                                                                \
  EXPORT_SHARED_BYTES(name, (Kernel<__VA_ARGS__>::SharedStorageSize));                        \
  extern "C" __global__ void __launch_bounds__((Kernel<__VA_ARGS__>::MaxThreadsPerBlock), 1)  \
      name(const __grid_constant__ Kernel<__VA_ARGS__>::Params params) {                      \
    extern __shared__ char memory[];                                                          \
    Kernel<__VA_ARGS__>()(params, memory);                                                    \
  }
#include "../../kernels/tiled/entry_points.cuh"
