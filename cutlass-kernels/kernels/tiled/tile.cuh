// Which part of a contraction a block computes, and where that part lies in memory.
//
// An element of A is at row_offset(m) + sum_offset(k), with m and k flat indices over any number of
// axes, and likewise in B, C and D. A block works the offsets out into shared memory.
#pragma once

#include "../common/index.cuh"

// Tells the build script, which reads the PTX, how much dynamic shared memory a kernel needs.
#define EXPORT_SHARED_BYTES(kernel, bytes) extern "C" __constant__ unsigned JOIN(kernel, _shared_bytes) = bytes
#define JOIN(first, second) first##second

namespace kernels {

enum TiledGroup { kRows, kColumns, kSum, kBatch };

// Which index of an input is read contiguously.
enum class Major { K, MN };

// Of a sum, within its tile.
struct Coordinates {
  int row, column;
};

struct TiledSchedule {
  Divisor tiles;
  Divisor strip_tiles;
  Divisor strip_rows;
  Divisor last_strip_rows;
  Index last_strip;
  Split split;
  std::uint32_t rows_fastest;
  std::uint32_t rotation;
  std::uint32_t vector_output;
};

static_assert(sizeof(TiledSchedule) == 160);

struct TilePosition {
  Index row_tile, column_tile, part, batch;

  // Consecutive numbers sweep a strip of a few rows of tiles, column by column, so that the blocks
  // that run together share their parts of A and B in L2.
  DEVICE TilePosition(const TiledSchedule& schedule, Index number) {
    Index strip = pop_digit(number, schedule.tiles);
    part = pop_digit(number, schedule.split.count);
    batch = number;
    column_tile = pop_digit(strip, schedule.strip_tiles);
    const Divisor& rows = strip == schedule.last_strip ? schedule.last_strip_rows : schedule.strip_rows;
    row_tile = strip * schedule.strip_rows.value + pop_digit(column_tile, rows);
  }
};

// The offsets of the summed index, in a ring of two windows: the block fills one while it reads the other.
template <int kWindow_>
class SumOffsets {
 public:
  static constexpr int kWindow = kWindow_;

  DEVICE void start(const Arguments& arguments, Index first, int length) {
    if (threadIdx.x == 0) first_ = first, length_ = length;
    NO_UNROLL for (int k = threadIdx.x; k < 2 * kWindow; k += blockDim.x) set(arguments, first, length, k);
  }

  DEVICE int length() const { return length_; }

  // `k` is a multiple of the tile's depth, and `within` is less than that depth. Past the end, 0.
  DEVICE Offset at(Slot slot, int k, int within) const { return offsets_[slot][k % (2u * kWindow) + within]; }

  // To be called by every thread as the tile moves on to `k`. A barrier must lie between the last
  // read of the window before, and another before the first read of the window after.
  DEVICE void move_to(const Arguments& arguments, int k) {
    if (k % unsigned(kWindow) == 0 && threadIdx.x < kWindow) {
      set(arguments, first_, length_, k + kWindow + threadIdx.x);
    }
  }

 private:
  DEVICE void set(const Arguments& arguments, Index first, int length, int k) {
    const Offsets offsets = k < length ? locate(arguments, kSum, first + k) : Offsets{};
    offsets_[kA][k % (2u * kWindow)] = offsets[kA];
    offsets_[kB][k % (2u * kWindow)] = offsets[kB];
  }

  Offset offsets_[2][2 * kWindow];
  Index first_;
  int length_;
};

// The offsets of a tile's kM rows and then of its kN columns. They are kOutside past the end.
template <int kM, int kN>
struct OutputOffsets {
  Offset c[kM + kN], d[kM + kN];
};

template <int kM, int kN, class Ring>
struct TileOffsets : OutputOffsets<kM, kN> {
  Offset input[kM + kN];  // Of the rows in A, and of the columns in B.
  Ring sum;

  // Fills the tables for this block, and waits for them.
  DEVICE void prepare(const Arguments& arguments, const TiledSchedule& schedule) {
    const TilePosition tile(schedule, block_index(arguments));
    Offsets origin = locate(arguments, kBatch, tile.batch);
    origin.of[kD] += tile.part * schedule.split.stride;
    fill<kRows, kA, 0, kM>(arguments, tile.row_tile, origin);
    fill<kColumns, kB, kM, kN>(arguments, tile.column_tile, Offsets{{0, origin[kB], 0, 0}});

    const Index first = tile.part * schedule.split.length;
    sum.start(arguments, first, int(min(schedule.split.length, arguments.groups[kSum].size - first)));
    __syncthreads();
  }

 private:
  template <TiledGroup kGroup, Slot kInput, int kStart, int kLength>
  DEVICE void fill(const Arguments& arguments, Index tile, Offsets origin) {
    NO_UNROLL for (int i = threadIdx.x; i < kLength; i += blockDim.x) {
      const Offsets offsets = locate_if_inside(arguments, kGroup, tile * kLength + i, origin);
      input[kStart + i] = offsets[kInput];
      this->c[kStart + i] = offsets[kC];
      this->d[kStart + i] = offsets[kD];
    }
  }
};

}  // namespace kernels
