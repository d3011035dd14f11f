// CUTLASS's multipliers for one warp, with what we change in them.
#pragma once

#include "../common/arguments.cuh"

namespace kernels {

// B can be conjugated at run time. That covers A too, since conj(a) * b = conj(a * conj(b)) and the
// epilogue can conjugate the sum.
template <class Warp>
struct ConjugatingWarp : Warp {
  struct IteratorB : Warp::IteratorB {
    using Warp::IteratorB::IteratorB;

    unsigned sign_bit = 0;

    DEVICE void load(typename Warp::FragmentB& fragment) const {
      Warp::IteratorB::load(fragment);
      UNROLL for (int i = 0; i < Warp::FragmentB::kElements; ++i) flip(fragment[i].imag());
    }

    DEVICE void flip(float& x) const { x = __uint_as_float(__float_as_uint(x) ^ sign_bit); }
    DEVICE void flip(double& x) const { x = __hiloint2double(__double2hiint(x) ^ sign_bit, __double2loint(x)); }
  };
};

// Rounds to TF32 as CUTLASS does, by adding half a unit in the last place and letting the tensor core
// drop the rest. CUTLASS adds to the bits, under a predicate that spares a NaN. Adding in floating
// point needs no predicate, and so no wait for one.
template <class Warp>
struct Tf32Warp : Warp {
  DEVICE void transform(typename Warp::TransformedFragmentA& rounded_a, typename Warp::TransformedFragmentB& rounded_b,
                        const typename Warp::FragmentA& a, const typename Warp::FragmentB& b) const {
    round(rounded_a, a);
    round(rounded_b, b);
  }

 private:
  template <class Rounded, class Fragment>
  static DEVICE void round(Rounded& rounded, const Fragment& fragment) {
    constexpr unsigned kSignAndExponent = 0xff800000;
    UNROLL for (int i = 0; i < Fragment::kElements; ++i) {
      const float x = fragment[i], power_of_two = __uint_as_float(__float_as_uint(x) & kSignAndExponent);
      rounded[i].storage = __float_as_uint(fmaf(power_of_two, 0x1p-11f, x));
    }
  }
};

}  // namespace kernels
