// CUTLASS's own GEMM, with the tile, warps, instruction and stages of one of our main loops.

#include <cutlass/gemm/device/gemm.h>
#include <cutlass/gemm/device/gemm_complex.h>

#include "common.cuh"

namespace arch = cutlass::arch;
namespace gemm = cutlass::gemm;
using gemm::GemmShape;

enum class Math { Simt, Tensor, Tf32, Tf32x3 };

constexpr bool kSimt = Math::MATH == Math::Simt, kThreeProducts = Math::MATH == Math::Tf32x3;
constexpr bool kDouble = std::is_same_v<ELEMENT, F64> || std::is_same_v<ELEMENT, C64>;

using Units = std::conditional_t<kSimt, arch::OpClassSimt, arch::OpClassTensorOp>;
using Card = std::conditional_t<CAPABILITY == 75, arch::Sm75, std::conditional_t<CAPABILITY == 80, arch::Sm80, arch::Sm90>>;
using Tile = GemmShape<TILE_M, TILE_N, TILE_K>;
using WarpTile = GemmShape<WARP_M, WARP_N, TILE_K>;
using Instruction = std::conditional_t<
    kSimt, GemmShape<1, 1, 1>,
    std::conditional_t<kDouble, GemmShape<CAPABILITY == 90 ? 16 : 8, 8, 4>,
                       GemmShape<16, 8, sizeof(ELEMENT) == 2 && CAPABILITY >= 80 ? 16 : 8>>>;
using Output = cutlass::epilogue::thread::LinearCombination<Sum, (kSimt || sizeof(Sum) > 4 ? 1 : 4), Sum, Sum>;
using Order = gemm::threadblock::GemmIdentityThreadblockSwizzle<8>;

template <class Element, Major kMajorA, Major kMajorB>
struct Stock : gemm::device::Gemm<Element, LayoutA<kMajorA>, Element, LayoutB<kMajorB>, Sum, RowMajor, Sum, Units, Card, Tile,
                                  WarpTile, Instruction, Output, Order, STAGES, WIDTH, WIDTH, false,
                                  std::conditional_t<kThreeProducts, arch::OpMultiplyAddFastF32, arch::OpMultiplyAdd>> {};

template <class Real, Major kMajorA, Major kMajorB>
struct Stock<cutlass::complex<Real>, kMajorA, kMajorB>
    : gemm::device::GemmComplex<
          cutlass::complex<Real>, LayoutA<kMajorA>, cutlass::complex<Real>, LayoutB<kMajorB>, Sum, RowMajor, Sum, Units, Card,
          Tile, WarpTile, Instruction, Output, Order, STAGES, cutlass::ComplexTransform::kNone, cutlass::ComplexTransform::kNone,
          std::conditional_t<kThreeProducts, arch::OpMultiplyAddComplexFastF32, arch::OpMultiplyAddComplex>> {};

template <Major kMajorA, Major kMajorB>
using Kernel = typename Stock<ELEMENT, kMajorA, kMajorB>::GemmKernel;

#define ENTRY_POINT(name, ...)                                                                      \
  EXPORT_SHARED_BYTES(name, sizeof(Kernel<__VA_ARGS__>::SharedStorage));                            \
  extern "C" __global__ void __launch_bounds__((Kernel<__VA_ARGS__>::kThreadCount))                 \
      name(Kernel<__VA_ARGS__>::Params params) {                                                    \
    extern __shared__ int memory[];                                                                 \
    Kernel<__VA_ARGS__>()(params, *reinterpret_cast<Kernel<__VA_ARGS__>::SharedStorage*>(memory)); \
  }
#include "../../kernels/tiled/entry_points.cuh"
