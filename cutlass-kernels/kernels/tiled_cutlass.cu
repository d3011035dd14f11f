// A contraction on one of CUTLASS's main loops.

#include "tiled/contract.cuh"
#include "tiled/main_loop.cuh"

using namespace kernels;

template <Major kMajorA, Major kMajorB>
using Loop = MainLoop<MainLoopTraits<ELEMENT, Math::MATH, kMajorA, kMajorB, WIDTH, GemmShape<TILE_M, TILE_N, TILE_K>,
                                     GemmShape<WARP_M, WARP_N, TILE_K>, STAGES>>;

using OutputTypes = std::conditional_t<sizeof(ELEMENT) == 2, Storage<ELEMENT, F32>, Storage<ELEMENT>>;

template <Major kMajorA, Major kMajorB>
using Kernel = TiledContraction<Loop<kMajorA, kMajorB>, TILE_M, TILE_N, OutputTypes>;

#define ENTRY_POINT(name, ...)                                                                    \
  EXPORT_SHARED_BYTES(name, sizeof(Kernel<__VA_ARGS__>::Shared));                                 \
  extern "C" __global__ void __launch_bounds__((Loop<__VA_ARGS__>::kThreads), MIN_BLOCKS)         \
      name(const GRID_CONSTANT Arguments arguments, const GRID_CONSTANT TiledSchedule schedule) { \
    Kernel<__VA_ARGS__>::run(arguments, schedule);                                                \
  }
#include "tiled/entry_points.cuh"
