// The ring of stages that TMA fills and wgmma empties, and the tiles that pass through it.
#pragma once

#include <cute/tensor.hpp>
// CuTe's core has to come first.
#include <cutlass/arch/barrier.h>

#include "../common/numeric.cuh"
#include "boxes.cuh"

namespace kernels {

using Element =
    std::conditional_t<std::is_same_v<ELEMENT, F16>, cutlass::half_t,
                       std::conditional_t<std::is_same_v<ELEMENT, Bf16>, cutlass::bfloat16_t, cutlass::tfloat32_t>>;

constexpr int kK = TILE_K;
constexpr int kColumnBoxes = TILE_N / kBoxSide;
constexpr int kStages = kColumnBoxes == 1 ? 6 : 4;  // As many as fit beside the epilogues.
constexpr int kWarpgroupSize = 128, kConsumers = 2;

// The contiguous side of a copy is one swizzled row of 128 bytes.
constexpr int kRowElements = 128 / sizeof(Element);
constexpr int kBoxElements = kBoxSide * kK;
static_assert(TILE_M == kBoxSide && kK == kRowElements);

// A place in the ring. Its barriers complete one phase each time round.
struct Stage {
  unsigned index = 0, phase = 0;

  DEVICE void advance() {
    if (++index == kStages) index = 0, phase ^= 1;
  }

  DEVICE void skip(unsigned steps) {
    phase ^= (index + steps) / kStages & 1;
    index = (index + steps) % kStages;
  }

  DEVICE unsigned previous_index() const { return (index == 0 ? kStages : index) - 1; }
};

struct Boxes {
  Element a[kStages][kBoxElements];
  Element b[kStages][kColumnBoxes][kBoxElements];
};

struct Barriers {
  cutlass::arch::ClusterTransactionBarrier full[kStages];
  cutlass::arch::ClusterBarrier empty[kStages];

  // Each warp that reads a stage says when it is done. A warpgroup reads for each box of the tile.
  DEVICE void init() {
    for (int stage = 0; stage < kStages; ++stage) {
      full[stage].init(1);
      empty[stage].init(kColumnBoxes * kWarpgroupSize / kWarpSize);
    }
    cutlass::arch::fence_barrier_init();
  }
};

// Calls `body` with each of this block's tiles, the steps in its part of the sum, and whether it is the last.
template <class Body>
DEVICE void each_own_tile(const HopperSchedule& schedule, Body body) {
  NO_UNROLL for (Index number = blockIdx.x; number < schedule.tiles; number += gridDim.x) {
    const TilePosition tile(schedule.tiled, number);
    const Index all_steps = schedule.steps.value * schedule.groups[kSum].size, length = schedule.tiled.split.length;
    body(tile, unsigned(min(length, all_steps - tile.part * length)), number + gridDim.x >= schedule.tiles);
  }
}

}  // namespace kernels
