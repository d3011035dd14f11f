// Sums in floating point, for the elements that fixed point cannot be proved to get right.
#pragma once

#include "../common/vectors.cuh"
#include "panel.cuh"

namespace kernels {

// A thread has one column of a patch, and every kPatchRowStep-th row.
constexpr int kPatchThreads = kPatchWords, kRowsPerThread = kPatchSide / kPatchRowStep;

DEVICE unsigned own_column() { return threadIdx.x % kPatchSide; }
DEVICE unsigned own_row(int i) { return threadIdx.x / kPatchSide + i * kPatchRowStep; }

// Kahan's summation, whose error does not grow with the number of terms.
template <class T>
struct CompensatedSum {
  T total, lost;

  // The term has had `lost` added to it.
  DEVICE void add_compensated(T term) {
    if constexpr (kIsComplex<T>) {
      add(total.re, lost.re, term.re);
      add(total.im, lost.im, term.im);
    } else {
      add(total, lost, term);
    }
  }

 private:
  static DEVICE void add(double& total, double& lost, double term) {
    const double next = total + term;
    // An infinity would turn into NaN. The bits are tested, as comparing doubles is slow too.
    const bool is_finite = (__double2hiint(next) & 0x7ff00000) != 0x7ff00000;
    lost = is_finite ? term - (next - total) : 0;
    total = next;
  }
};

// The slices of A and B for one step. Where f64 is slow, nothing but the multiplying takes time.
template <class T>
class NativeSums {
  // Each step's terms are summed plainly, so this bounds the error.
  static constexpr int kDepth = 16;

 public:
  // Adds the panel's terms to the sums whose bits are set in `wanted`. To be called by the whole block.
  // `starts` has the offsets of the patch's rows in A, and of its columns in B.
  DEVICE void add(const Arguments& arguments, const Panel& panel, const Offset (&starts)[2][kPatchSide], unsigned wanted,
                  CompensatedSum<T> (&sums)[kRowsPerThread]) {
    NO_UNROLL for (unsigned first = 0; first < panel.count[kSum]; first += kDepth) {
      fill(arguments, panel, starts, first);
      __syncthreads();  // The slices have been written.
      UNROLL for (int i = 0; i < kRowsPerThread; ++i) {
        if (!(wanted >> i & 1)) continue;
        T term = sums[i].lost;
        UNROLL for (int k = 0; k < kDepth; ++k) term = multiply_add(slices_[kA][k][own_row(i)], slices_[kB][k][own_column()], term);
        sums[i].add_compensated(term);
      }
      __syncthreads();  // They have been read.
    }
  }

 private:
  // A warp takes four lines and eight terms, so it uses whole sectors whichever of them is contiguous.
  DEVICE void fill(const Arguments& arguments, const Panel& panel, const Offset (&starts)[2][kPatchSide], unsigned first) {
    const unsigned line = threadIdx.x / kWarpSize * 4 + threadIdx.x % 4;
    NO_UNROLL for (unsigned k = threadIdx.x % kWarpSize / 4; k < kDepth; k += 8) {
      const bool is_inside = first + k < panel.count[kSum];
      const Offsets of_term = is_inside ? locate(arguments, kSum, panel.first[kSum] + first + k) : Offsets{};
      UNROLL for (int slot = kA; slot <= kB; ++slot) {
        const Offset start = starts[slot][line];
        const Offset offset[] = {is_inside && start != kOutside ? start + of_term[slot] : kOutside};
        slices_[slot][k][line] = Vectors<T, 1, 1>::load(arguments.operands[slot], offset).at[0][0];
      }
    }
  }

  T slices_[2][kDepth][kPatchSide + 4];  // The padding spreads a warp's terms over the banks.
};

}  // namespace kernels
