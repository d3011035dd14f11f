// What the three kernels of a fixed-point contraction hand one another in the workspace.
//
// The method is that of Ozaki, Uchino and Imamura, "Ozaki Scheme II" (arXiv 2504.08009). Each line, a
// row of A or a column of B, is scaled by a power of two and rounded to integers. Their residues are
// multiplied as bytes, exactly, and the Chinese remainder theorem gives the integers' product back.
// docs/fixed-point.md derives the bound on the error.
#pragma once

#include "../tiled/tile.cuh"
#include "moduli.cuh"

namespace kernels {

// The integers of a line lie below 2^kIntegerBits, and its largest above half of that.
constexpr int kIntegerBits = 62;
constexpr int kMaxDepthLog2 = 15;
static_assert((255LL * 255 << kMaxDepthLog2) <= INT32_MAX, "a sum of bytes must not overflow");

// A plane has a byte for each element. The first holds the top bits of its magnitude, from which
// comes a lower bound on |A||B|. Then each modulus has a plane of residues, or two if T is complex.
constexpr int kMagnitudeShift = kIntegerBits - 8;
constexpr int kMagnitudePlane = 0;
template <class T>
constexpr int kPlanes = 1 + kParts<T> * kModuli<T>;
static_assert(kPlanes<ELEMENT> == PLANES);

template <class T>
CONSTANT int residue_plane(int modulus, int part) { return 1 + kParts<T> * modulus + part; }

// An input's planes are stored in slices of kTileSide lines by kTileDepth terms, padded with zeros.
constexpr int kTileSide = TILE_M, kTileDepth = TILE_K;
static_assert(TILE_N == kTileSide);
constexpr int kSliceBytes = kTileSide * kTileDepth;

// The products' planes are stored in square patches. A word is the bytes of one column in the rows
// r, r + 8, r + 16 and r + 24, as a lane of a tensor core has them. The words are in order of r and column.
constexpr int kPatchSide = 32, kPatchRowStep = 8;
constexpr int kPatchWords = kPatchRowStep * kPatchSide;

struct alignas(16) Line {
  int exponent;        // Of the unit of its integers.
  unsigned is_finite;  // If not, the rest means nothing.
  unsigned rounded;    // How many of its real numbers were rounded.
  unsigned norm;       // At least the sum of the integers' magnitudes, in units of 2^kNormShift.
};

constexpr int kNormShift = 48;

// src/abi/fixed_point.rs declares the same type, and documents each field.
struct Panel {
  Index first[4];
  std::uint32_t count[4];
  Line* lines[2];
  std::uint8_t* residues[2];
  std::uint32_t* products;
  void* totals;
  std::uint32_t row_blocks;

  // The pieces of `length` indices that cover the panel's share of a group.
  DEVICE unsigned pieces(int group, unsigned length) const { return (count[group] + length - 1) / length; }

  // The lines of A are the rows and those of B the columns, so a slot names its group too.
  DEVICE Line& line(int slot, unsigned member, unsigned line) const {
    return lines[slot][Index(member) * count[slot] + line];
  }

  DEVICE Index plane_bytes(int slot) const {
    return Index(pieces(slot, kTileSide)) * pieces(kSum, kTileDepth) * kSliceBytes;
  }

  // The first slice of a tile of lines. The others follow it.
  template <class T>
  DEVICE std::uint8_t* slices(int slot, unsigned member, unsigned plane, unsigned tile) const {
    return residues[slot] + (Index(member) * kPlanes<T> + plane) * plane_bytes(slot) +
           Index(tile) * pieces(kSum, kTileDepth) * kSliceBytes;
  }

  // The first plane of a patch. The others follow it.
  template <class T>
  DEVICE std::uint32_t* patch(unsigned member, unsigned row, unsigned column) const {
    const Index number = (Index(member) * pieces(kRows, kPatchSide) + row) * pieces(kColumns, kPatchSide) + column;
    return products + number * kPlanes<T> * kPatchWords;
  }
};

static_assert(sizeof(Panel) == 104 && int(kA) == kRows && int(kB) == kColumns);

// Takes the lowest digit off a mixed-radix number, and returns it.
DEVICE unsigned pop_digit(unsigned& number, unsigned radix) {
  const unsigned digit = number % radix;
  number /= radix;
  return digit;
}

// A sum of magnitudes is kept in a byte, with five bits of exponent and three of fraction. It is
// rounded down, so that it remains a lower bound.
constexpr int kDroppedFractionBits = 20, kDroppedExponent = 126 << 3;

DEVICE unsigned shorten_sum(unsigned sum) {
  return max(int(__float_as_uint(__uint2float_rz(sum)) >> kDroppedFractionBits) - kDroppedExponent, 0);
}

DEVICE unsigned lengthen_sum(unsigned byte) {
  return __float2uint_rz(__uint_as_float((byte + kDroppedExponent) << kDroppedFractionBits));
}

}  // namespace kernels
