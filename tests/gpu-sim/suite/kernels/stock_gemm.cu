// CUTLASS's own GEMM, D = 2 A B - C, in a configuration that the STOCK_ macros choose.

#include <cutlass/gemm/device/gemm.h>

using namespace cutlass;
using gemm::GemmShape;

using Input = STOCK_INPUT;
using Output = STOCK_OUTPUT;
using LayoutA = layout::STOCK_LAYOUT_A;
using LayoutB = layout::STOCK_LAYOUT_B;

constexpr bool kIsSimt = STOCK_INSTRUCTION_M == 1;
using Instruction = GemmShape<STOCK_INSTRUCTION_M, kIsSimt ? 1 : 8, STOCK_INSTRUCTION_K>;
constexpr int kTileK = kIsSimt ? 8 : sizeof(Input) <= 4 ? 64 / sizeof(Input) : 16;
constexpr int kTile = sizeof(Input) == 8 ? 64 : 128;
constexpr int kOutputWidth = kIsSimt || sizeof(Output) == 8 ? 1 : 4;

using Stock = gemm::device::Gemm<
    Input, LayoutA, Input, LayoutB, Output, layout::RowMajor, Output,
    std::conditional_t<kIsSimt, arch::OpClassSimt, arch::OpClassTensorOp>, arch::STOCK_ARCH,
    GemmShape<kTile, kTile, kTileK>, GemmShape<kTile / 2, kTile / 2, kTileK>, Instruction,
    epilogue::thread::LinearCombination<Output, kOutputWidth, Output, Output>,
    gemm::threadblock::GemmIdentityThreadblockSwizzle<>, STOCK_STAGES>::GemmKernel;

extern "C" __constant__ unsigned tile_threads_and_shared_bytes[3] = {
    kTile, Stock::kThreadCount, sizeof(Stock::SharedStorage)};

extern "C" __global__ void stock_gemm(int m, int n, int k, Input* a, Input* b, Output* c, Output* d) {
  extern __shared__ __align__(16) char shared[];
  const gemm::GemmCoord tiles(gridDim.x, gridDim.y, 1);
  const Stock::Params params({m, n, k}, tiles, {a, LayoutA::packed({m, k})},
                              {b, LayoutB::packed({k, n})}, {c, n}, {d, n}, {2, -1});
  Stock()(params, *reinterpret_cast<Stock::SharedStorage*>(shared));
}
