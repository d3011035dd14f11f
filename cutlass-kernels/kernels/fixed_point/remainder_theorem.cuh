// From the residues of an integer back to the nearest double, by the Chinese remainder theorem.
//
// With M the product of the moduli, x = sum of residue * weight - q * M, where each weight is 1 in its own
// modulus and 0 in the others. As |x| is well below M / 2, a rough sum of residue * weight / M rounds to q.
#pragma once

#include "panel.cuh"

namespace kernels {

// An integer modulo 2^160, lowest limb first.
struct LongInteger {
  static constexpr int kLimbs = 5;
  unsigned limbs[kLimbs];

  CONSTANT LongInteger times(unsigned factor) const {
    LongInteger product{};
    std::uint64_t carry = 0;
    for (int i = 0; i < kLimbs; ++i, carry >>= 32) product.limbs[i] = unsigned(carry += std::uint64_t(limbs[i]) * factor);
    return product;
  }

  CONSTANT LongInteger negated() const {
    LongInteger negative{};
    std::uint64_t carry = 1;
    for (int i = 0; i < kLimbs; ++i, carry >>= 32) negative.limbs[i] = unsigned(carry += ~limbs[i]);
    return negative;
  }

  // Times 2^exponent. It is rounded once, unless it is subnormal.
  DEVICE double to_double(int exponent) const {
    const bool is_negative = int(limbs[kLimbs - 1]) < 0;
    const LongInteger magnitude = is_negative ? negated() : *this;
    std::uint64_t high = magnitude.limbs[4], middle = magnitude.pair(2), low = magnitude.pair(0);
    exponent += 128;
    UNROLL for (int i = 0; i < 2; ++i) {
      if (high == 0) high = middle, middle = low, low = 0, exponent -= 64;
    }
    const int shift = __clzll(high) & 63;
    const bool has_more = (middle << shift | low) != 0;
    const double rounded = __ull2double_rn(high << shift | middle >> 1 >> (63 - shift) | has_more);
    const int upper = __double2hiint(rounded) | is_negative << 31, lower = __double2loint(rounded);
    exponent -= shift;
    // ldexp takes four multiplications of doubles, so it is kept for results near the ends of the range.
    if (high != 0 && abs(exponent + 64) < 1000) return __hiloint2double(upper + exponent * (1 << 20), lower);
    return ldexp(__hiloint2double(upper, lower), exponent);
  }

 private:
  DEVICE std::uint64_t pair(int first) const { return std::uint64_t(limbs[first + 1]) << 32 | limbs[first]; }
};

template <class T>
CONSTANT LongInteger product_of_moduli() {
  LongInteger product{{1}};
  for (int i = 0; i < kModuli<T>; ++i) product = product.times(modulus<T>(i));
  return product;
}

// Each of 20 terms below 2^9 then loses under 2^-9 of a unit of q, and their sum fits a word.
constexpr int kFractionBits = 18;

struct Weight {
  LongInteger whole;
  unsigned fraction;  // Of M.
};

// For a residue that is `factor` times that of the integer.
template <class T>
CONSTANT Weight weight(int index, unsigned factor) {
  const unsigned own = modulus<T>(index);
  LongInteger others{{1}};
  for (int i = 0; i < kModuli<T>; ++i) {
    if (i != index) others = others.times(modulus<T>(i)), factor = factor * modulus<T>(i) % own;
  }
  const unsigned multiple = inverse(factor, own);
  return {others.times(multiple), (multiple << kFractionBits) / own};
}

template <class T>
class RemainderSum {
  static_assert(product_of_moduli<T>().limbs[4] >= 2.5 * (kParts<T> << (2 * kIntegerBits + kMaxDepthLog2 - 128)),
                "|x| / M must stay within 0.4");

 public:
  // The residue is below 2^9.
  DEVICE void add(unsigned residue, const Weight& weight) {
    add_multiple(residue, weight.whole);
    fraction_ += residue * weight.fraction;
  }

  // To be called once, when every modulus has been added.
  DEVICE LongInteger finish() {
    constexpr LongInteger kMinusM = product_of_moduli<T>().negated();
    add_multiple(fraction_ >> kFractionBits, kMinusM);
    LongInteger x;
    std::uint64_t carry = 0;
    UNROLL for (int i = 0; i < LongInteger::kLimbs; ++i, carry >>= 32) x.limbs[i] = unsigned(carry += limbs_[i]);
    return x;
  }

 private:
  DEVICE void add_multiple(unsigned factor, const LongInteger& x) {
    UNROLL for (int i = 0; i < LongInteger::kLimbs; ++i) limbs_[i] += std::uint64_t(factor) * x.limbs[i];
  }

  std::uint64_t limbs_[LongInteger::kLimbs] = {};  // With their carries still in them.
  unsigned fraction_ = 1 << (kFractionBits - 1);
};

}  // namespace kernels
