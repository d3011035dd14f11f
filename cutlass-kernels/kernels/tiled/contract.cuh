// The body of a tiled kernel, whichever main loop it has.
#pragma once

#include "epilogue.cuh"
#include "tile.cuh"

namespace kernels {

template <class Loop, int kM, int kN, class OutputTypes>
struct TiledContraction {
  using Sum = typename Loop::Sum;
  using Output = Epilogue<Sum, kM, kN, Loop::kSlabs, Loop::kThreads, OutputTypes>;

  struct Shared {
    union {
      typename Loop::SharedStorage operands;
      Output output;
    };
    typename Loop::Tables tile;
  };

  static DEVICE void run(const Arguments& arguments, const TiledSchedule& schedule) {
    extern __shared__ __align__(128) char memory[];
    Shared& shared = *reinterpret_cast<Shared*>(memory);
    shared.tile.prepare(arguments, schedule);

    Loop loop(shared.operands);
    loop.run(arguments, shared.tile);
    NO_UNROLL for (int slab = 0; slab < Loop::kSlabs; ++slab) {
      if (slab > 0) __syncthreads();  // The slab before has been read.
      shared.output.put(schedule, loop, slab);
      __syncthreads();  // This one has been written.
      shared.output.store(arguments.operands, schedule, shared.tile, slab);
    }
  }
};

}  // namespace kernels
