// The last kernel of a fixed-point contraction. A block makes one patch of D.
//
// An element comes from its residues if the rounding of its lines is proved to have cost it less than
// 2^-53 |A||B|. Any other is summed again, in floating point.

#include "common/finish.cuh"
#include "fixed_point/native_sums.cuh"
#include "fixed_point/remainder_theorem.cuh"

using namespace kernels;

using T = ELEMENT;

// The patch's rows, and then its columns. Offsets are kOutside past the end.
struct Edges {
  Line lines[2][kPatchSide];
  Offset input[2][kPatchSide], c[2][kPatchSide], d[2][kPatchSide];

  // Fills the tables for this block, and waits for them.
  DEVICE void prepare(const Arguments& arguments, const Panel& panel, unsigned member, unsigned row, unsigned column) {
    if (threadIdx.x < 2 * kPatchSide) {
      const int side = threadIdx.x / kPatchSide, i = threadIdx.x % kPatchSide;
      const unsigned index = (side == kRows ? row : column) * kPatchSide + i;
      Offsets offsets{{kOutside, kOutside, kOutside, kOutside}};
      Line line{0, true};
      if (index < panel.count[side]) {
        Offsets origin = locate(arguments, kBatch, panel.first[kBatch] + member);
        if (side == kColumns) origin.of[kC] = origin.of[kD] = 0;
        offsets = locate(arguments, side, panel.first[side] + index, origin);
        line = panel.line(side, member, index);
      }
      lines[side][i] = line;
      input[side][i] = side == kRows ? offsets[kA] : offsets[kB];
      c[side][i] = offsets[kC];
      d[side][i] = offsets[kD];
    }
    __syncthreads();
  }

  // Of this thread's i-th element, in the operand whose table this is.
  static DEVICE Offset offset(const Offset (&table)[2][kPatchSide], int i) {
    const Offset row = table[kRows][own_row(i)], column = table[kColumns][own_column()];
    return row == kOutside || column == kOutside ? kOutside : row + column;
  }
};

// Twice the most that the rounding of `line` can have added to its product with `other`, in the unit of
// a norm. Each rounded number is out by at most half, and meets one of the other's integers.
DEVICE std::uint64_t rounding_error(const Line& line, const Line& other) {
  return min(line.rounded << (kIntegerBits - kNormShift), other.norm);
}

// `magnitudes` is at most |A||B|, in units of 2^(2 kMagnitudeShift). The modulus of a complex number,
// or of its error, is less than twice its larger part.
DEVICE bool is_accurate(const Line& row, const Line& column, unsigned magnitudes) {
  constexpr int kAllowance = 2 * kMagnitudeShift - 53 - (kNormShift - 1);
  const std::uint64_t error = kParts<T> * (rounding_error(row, column) + rounding_error(column, row));
  return row.is_finite && column.is_finite && error <= std::uint64_t(magnitudes) << kAllowance;
}

DEVICE unsigned byte_of(unsigned word, int byte) { return __byte_perm(word, 0, 0x4440 + byte); }

// The number whose residues are the `byte`-th bytes of `words`, times 2^exponent.
template <class T>
DEVICE T from_residues(const unsigned (&words)[kPlanes<T>], int byte, int exponent) {
  RemainderSum<T> real, imaginary;
  for_each_modulus<T>([&](auto index) {
    constexpr int kIndex = decltype(index)::value;
    const unsigned plus = byte_of(words[residue_plane<T>(kIndex, 0)], byte);
    if constexpr (kIsComplex<T>) {
      // The planes hold x + jy and x - jy.
      constexpr unsigned kModulus = modulus<T>(kIndex);
      constexpr Weight kOfSum = weight<T>(kIndex, 2), kOfDifference = weight<T>(kIndex, 2 * root_of_minus_one(kModulus));
      const unsigned minus = byte_of(words[residue_plane<T>(kIndex, 1)], byte);
      real.add(plus + minus, kOfSum);
      imaginary.add(plus + kModulus - minus, kOfDifference);
    } else {
      constexpr Weight kWeight = weight<T>(kIndex, 1);
      real.add(plus, kWeight);
    }
  });
  T number{real.finish().to_double(exponent)};
  if constexpr (kIsComplex<T>) number.im = imaginary.finish().to_double(exponent);
  return number;
}

extern "C" __global__ void __launch_bounds__(kPatchThreads, 2)
    KERNEL_NAME(const GRID_CONSTANT Arguments arguments, const GRID_CONSTANT Panel panel) {
  __shared__ Edges edges;
  __shared__ NativeSums<T> native;
  unsigned member = block_index(arguments);
  const unsigned patch_column = pop_digit(member, panel.pieces(kColumns, kPatchSide));
  const unsigned patch_row = pop_digit(member, panel.pieces(kRows, kPatchSide));
  unsigned words[kPlanes<T>];
  const std::uint32_t* const first_word = panel.patch<T>(member, patch_row, patch_column) + threadIdx.x;
  UNROLL for (int plane = 0; plane < kPlanes<T>; ++plane) words[plane] = first_word[plane * kPatchWords];
  edges.prepare(arguments, panel, member, patch_row, patch_column);

  // A sum that takes several panels waits in the workspace between them.
  const bool is_first = panel.first[kSum] == 0;
  const bool is_last = panel.first[kSum] + panel.count[kSum] == arguments.groups[kSum].size;
  const auto waiting = [&](int i) -> CompensatedSum<T>& {
    const Index place = (block_index(arguments) * kRowsPerThread + i) * kPatchThreads + threadIdx.x;
    return static_cast<CompensatedSum<T>*>(panel.totals)[place];
  };

  CompensatedSum<T> sums[kRowsPerThread];
  unsigned unproved = 0;
  UNROLL for (int i = 0; i < kRowsPerThread; ++i) {
    const Line row = edges.lines[kRows][own_row(i)], column = edges.lines[kColumns][own_column()];
    sums[i] = is_first ? CompensatedSum<T>{} : waiting(i);
    if (is_accurate(row, column, lengthen_sum(byte_of(words[kMagnitudePlane], i)))) {
      const T sum = from_residues<T>(words, i, row.exponent + column.exponent);
      if (is_first) {
        sums[i].total = sum;
      } else {
        sums[i].add_compensated(sums[i].lost + sum);
      }
    } else {
      unproved |= 1 << i;
    }
  }
  if (__syncthreads_or(unproved)) native.add(arguments, panel, edges.input, unproved, sums);

  if (!is_last) {
    UNROLL for (int i = 0; i < kRowsPerThread; ++i) waiting(i) = sums[i];
    return;
  }
  Vectors<T, 1, kRowsPerThread> totals;
  Offset in_c[kRowsPerThread], in_d[kRowsPerThread];
  UNROLL for (int i = 0; i < kRowsPerThread; ++i) {
    totals.at[i][0] = sums[i].total;
    in_c[i] = Edges::offset(edges.c, i);
    in_d[i] = Edges::offset(edges.d, i);
  }
  finish(arguments.operands, totals, in_c, in_d);
}
