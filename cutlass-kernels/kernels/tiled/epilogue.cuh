// Writes a tile of sums to D, by way of shared memory, in the order in which D is laid out.
#pragma once

#include "../common/finish.cuh"
#include "tile.cuh"

namespace kernels {

// The tile as lines that run along D's fastest axis: rows, or columns if the rows are fastest.
//
// The fastest axis of D may come second in its group, after 2^rotation indices of the input's
// fastest axis. Rotating the bits of an index along a line then makes D's neighbours adjacent.
//
// The lines pass in kSlabs turns, so that the buffer need be no larger than the main loop's stages.
// All the sums of one warp lie in one slab.
template <class T, int kM, int kN, int kSlabs, int kThreads, class Types>
class alignas(kMaxAccessBytes) Epilogue {
  static constexpr int kWidth = kMaxAccessBytes / sizeof(T);
  // Staggers the lines over the banks, and keeps them aligned.
  static constexpr int kPadding = kWidth;
  // While a slab is stored, the sums of the next still take their registers.
  static constexpr int kVectorsAtOnce = 4 / kSlabs;

 public:
  // Writes this thread's sums, if they lie in `slab`.
  template <class Loop>
  DEVICE void put(const TiledSchedule& schedule, const Loop& loop, int slab) {
    const Places places(schedule);
    const auto [first_row, first_column] = loop.first_sum();
    unsigned first = places(first_row, first_column) - slab * places.slab_bytes;
    if constexpr (kSlabs > 1) {
      if (first >= places.slab_bytes) return;
      // Or the compiler would work every place out before the first slab, and have no registers for them.
      asm volatile("" : "+r"(first));
    }
    loop.each_sum([&](int row, int column, T sum) {
      *reinterpret_cast<T*>(reinterpret_cast<char*>(sums_) + (first + places(row, 0) + places(0, column))) = sum;
    });
  }

  // To be called after a barrier, once every sum of `slab` has been put.
  DEVICE void store(const Operands& operands, const TiledSchedule& schedule, const OutputOffsets<kM, kN>& tile,
                    int slab) const {
    const Side rows{0, kM}, columns{kM, kN};
    const Side along = schedule.rows_fastest ? rows : columns;
    Side across = schedule.rows_fastest ? columns : rows;
    across.length /= kSlabs;
    across.start += slab * across.length;
    if (kWidth > 1 && schedule.vector_output) {
      store_lines<kWidth>(operands, tile, schedule.rotation, along, across);
    } else {
      store_lines<1>(operands, tile, schedule.rotation, along, across);
    }
  }

 private:
  // Some rows or columns, as a range of the tile's tables.
  struct Side {
    int start, length;
  };

  // Where each sum belongs, in bytes. The places of indices that share no bit add up. It has no
  // branch, so that the compiler works out each row's and column's share once.
  struct Places {
    unsigned row_rotation, column_rotation, row_pitch, column_pitch, slab_bytes;

    DEVICE explicit Places(const TiledSchedule& schedule)
        : row_rotation(schedule.rows_fastest ? schedule.rotation : 0),
          column_rotation(schedule.rows_fastest ? 0 : schedule.rotation),
          row_pitch(schedule.rows_fastest ? sizeof(T) : sizeof(T) * (kN + kPadding)),
          column_pitch(schedule.rows_fastest ? sizeof(T) * (kM + kPadding) : sizeof(T)),
          slab_bytes(schedule.rows_fastest ? kN / kSlabs * column_pitch : kM / kSlabs * row_pitch) {}

    DEVICE unsigned operator()(unsigned row, unsigned column) const {
      return rotate_right(row, row_rotation, kM) * row_pitch + rotate_right(column, column_rotation, kN) * column_pitch;
    }
  };

  static DEVICE int log2(int power_of_two) { return 31 - __clz(power_of_two); }

  static DEVICE unsigned rotate_right(unsigned index, int bits, int length) {
    return (index >> bits | index << (log2(length) - bits)) & (length - 1);
  }

  // Each thread keeps to one position along the lines.
  template <int kLanes>
  DEVICE void store_lines(const Operands& operands, const OutputOffsets<kM, kN>& tile, int rotation,
                          Side along, Side across) const {
    static_assert(kM <= kThreads && kN <= kThreads && kM * kN % (kSlabs * kThreads * kLanes * kVectorsAtOnce) == 0);
    const int threads_log2 = log2(along.length / kLanes);
    const int position = threadIdx.x * kLanes & (along.length - 1);
    const int index = rotate_right(position, log2(along.length) - rotation, along.length);
    if (tile.d[along.start + index] == kOutside) return;
    Operands from_here = operands;
    from_here.of[kC].data += tile.c[along.start + index];
    from_here.of[kD].data += tile.d[along.start + index];

    const int step = kThreads >> threads_log2;
    NO_UNROLL for (int line = threadIdx.x >> threads_log2; line < across.length;) {
      Vectors<T, kLanes, kVectorsAtOnce, Types> sums;
      Offset in_c[kVectorsAtOnce], in_d[kVectorsAtOnce];
      UNROLL for (int i = 0; i < kVectorsAtOnce; ++i, line += step) {
        in_c[i] = tile.c[across.start + line];
        in_d[i] = tile.d[across.start + line];
        const auto vector = read<Packed<T, kLanes>>(&sums_[line * (along.length + kPadding) + position]);
        UNROLL for (int lane = 0; lane < kLanes; ++lane) sums.at[i][lane] = vector.lanes[lane];
      }
      finish(from_here, sums, in_c, in_d);
    }
  }

  T sums_[(kM * kN + (kM > kN ? kM : kN) * kPadding) / kSlabs];
};

}  // namespace kernels
