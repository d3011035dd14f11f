// The moduli, and arithmetic in them. The compiler works every constant out.
#pragma once

#include <utility>

#include "../common/numeric.cuh"

#define CONSTANT __host__ __device__ constexpr

namespace kernels {

template <class T>
constexpr int kParts = kIsComplex<T> ? 2 : 1;

template <class T>
constexpr int kModuli = kIsComplex<T> ? 20 : 18;

// They are coprime, and their residues fit a byte. In those for complex numbers, -1 has a square root
// j. Then x + iy maps to x + jy and x - jy, which multiply apart: two products in place of four.
template <class T>
CONSTANT unsigned modulus(int index) {
  constexpr unsigned kReal[] = {256, 255, 253, 251, 247, 241, 239, 233, 229,
                                227, 223, 217, 211, 199, 197, 193, 191, 181};
  constexpr unsigned kComplex[] = {241, 233, 229, 221, 205, 197, 193, 181, 173, 157,
                                   149, 137, 113, 109, 101, 97,  89,  73,  61,  53};
  return kIsComplex<T> ? kComplex[index] : kReal[index];
}

// Calls `body` with the index of each modulus, as a type that holds it.
template <class Body, int... kIndices>
DEVICE void for_each_index(Body body, std::integer_sequence<int, kIndices...>) {
  (body(std::integral_constant<int, kIndices>{}), ...);
}

template <class T, class Body>
DEVICE void for_each_modulus(Body body) { for_each_index(body, std::make_integer_sequence<int, kModuli<T>>{}); }

// These two searches end for every modulus that they are used on, or the kernel would not compile.
CONSTANT unsigned inverse(unsigned x, unsigned modulus) {
  for (unsigned y = 1; y < modulus; ++y) {
    if (x * y % modulus == 1) return y;
  }
  __builtin_unreachable();
}

CONSTANT unsigned root_of_minus_one(unsigned modulus) {
  for (unsigned j = 1; j < modulus; ++j) {
    if (j * j % modulus == modulus - 1) return j;
  }
  __builtin_unreachable();
}

CONSTANT unsigned power_of_two(int exponent, unsigned modulus) { return (std::uint64_t{1} << exponent) % modulus; }

// What each byte of a word is worth, if its lowest bit is worth factor * 2^exponent. One dp4a with
// these folds the word into a small number of the same residue.
CONSTANT unsigned byte_weights(unsigned factor, int exponent, unsigned modulus) {
  unsigned weights = 0;
  for (int byte = 0; byte < 4; ++byte) {
    weights |= factor * power_of_two(exponent + 8 * byte, modulus) % modulus << 8 * byte;
  }
  return weights;
}

struct Modulus {
  unsigned value, reciprocal;

  CONSTANT Modulus(unsigned value = 2) : value(value), reciprocal(UINT32_MAX / value + 1) {}

  // For x below 2^24. The reciprocal then overstates the quotient by less than 1 / 256.
  DEVICE unsigned residue(unsigned x) const { return x - __umulhi(x, reciprocal) * value; }
};

}  // namespace kernels
