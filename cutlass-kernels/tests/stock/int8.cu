// CUTLASS's own GEMM of bytes, with the tile, warps and stages of ours. It stores bytes too.

#include <cutlass/epilogue/thread/linear_combination_clamp.h>
#include <cutlass/gemm/device/gemm.h>

#include "common.cuh"

namespace arch = cutlass::arch;
namespace gemm = cutlass::gemm;
using gemm::GemmShape;

using Kernel = gemm::device::Gemm<std::int8_t, RowMajor, std::int8_t, ColumnMajor, std::int8_t, RowMajor, std::int32_t,
                                  arch::OpClassTensorOp, arch::Sm80, GemmShape<TILE_M, TILE_N, TILE_K>,
                                  GemmShape<WARP_M, WARP_N, TILE_K>, GemmShape<16, 8, 32>,
                                  cutlass::epilogue::thread::LinearCombinationClamp<std::int8_t, 16, std::int32_t, float>,
                                  gemm::threadblock::GemmIdentityThreadblockSwizzle<8>, STAGES>::GemmKernel;

EXPORT_SHARED_BYTES(KERNEL_NAME, sizeof(Kernel::SharedStorage));

extern "C" __global__ void __launch_bounds__(Kernel::kThreadCount) KERNEL_NAME(Kernel::Params params) {
  extern __shared__ int memory[];
  Kernel()(params, *reinterpret_cast<Kernel::SharedStorage*>(memory));
}
