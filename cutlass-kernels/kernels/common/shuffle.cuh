// Exchanges numbers between the lanes of a warp.
#pragma once

#include "numeric.cuh"

namespace kernels {

// What the lane `distance` away, by exclusive or, holds. The whole warp calls it.
template <class Number>
DEVICE Number from_other_lane(Number x, int distance) {
  if constexpr (kIsComplex<Number>) {
    return {from_other_lane(x.re, distance), from_other_lane(x.im, distance)};
  } else {
    return __shfl_xor_sync(~0u, x, distance);
  }
}

}  // namespace kernels
