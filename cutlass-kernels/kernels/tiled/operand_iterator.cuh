// Feeds CUTLASS's main loops from a tensor of any rank and strides.
#pragma once

#include <cutlass/array.h>
#include <cutlass/matrix_coord.h>

#include "../common/vectors.cuh"
#include "tile.cuh"

namespace kernels {

// A CUTLASS tile iterator over A or B, both for MmaMultistage and for MmaPipelined. It only ever
// moves forwards along the sum.
//
// Only the end of the sum is masked. A row or column past the end reads the tensor's first instead,
// and its sums are never stored: a predicate for each would starve the main loop of them.
template <Slot kSlot, class Element_, Major kMajor, class ThreadMap_, int kWidth, int kDepth, class Ring>
class OperandIterator {
 public:
  using Element = Element_;
  using ThreadMap = ThreadMap_;
  using AccessType = cutlass::Array<Element, kWidth>;
  static constexpr int kAccessesPerVector = ThreadMap::kElementsPerAccess / kWidth;
  static constexpr int kAccesses = ThreadMap::Iterations::kCount * kAccessesPerVector;

  // A tile in registers. Nothing is masked or packed yet, as that would wait for one load before the
  // next is issued.
  struct Fragment {
    std::conditional_t<sizeof(AccessType) < 4, unsigned, Word<AccessType>> accesses[kAccesses];
    int room;  // From this thread's first access to the end of the sum.
  };

  // Does both, on the way to shared memory.
  struct Pack {
    DEVICE auto operator()(const Fragment& fragment) const {
      cutlass::AlignedArray<Element, kAccesses * kWidth, kMaxAccessBytes> packed;
      UNROLL for (int i = 0; i < kAccesses; ++i) {
        const Word<AccessType> loaded = fragment.accesses[i];
        reinterpret_cast<Word<AccessType>*>(&packed)[i] = distance(step(i)) < fragment.room ? loaded : Word<AccessType>{};
      }
      return packed;
    }
  };

  // `edge` holds the offsets of the tile's rows in A, or of its columns in B.
  DEVICE OperandIterator(const Arguments& arguments, const Offset* edge, const Ring& sum) : sum_(sum) {
    const auto start = ThreadMap::initial_offset(threadIdx.x);
    depth_ = kMajor == Major::K ? start.contiguous() : start.strided();
    end_ = sum.length() - depth_;
    edge += kMajor == Major::K ? start.strided() : start.contiguous();
    UNROLL for (int line = 0; line < kLines; ++line) {
      const Offset offset = edge[kMajor == Major::K ? strided(line) : contiguous(line)];
      lines_[line] = arguments.operands[kSlot].data + (offset != kOutside ? offset : 0);
      // Hides how it was made, or the compiler would make it again in every iteration.
      asm volatile("" : "+l"(lines_[line]));
    }
    fetch_depths();
  }

  DEVICE void add_tile_offset(cutlass::MatrixCoord) {
    k_ += kDepth;
    fetch_depths();
  }

  // Everything past the end of the sum is masked already.
  DEVICE void clear_mask(bool) {}

  DEVICE void set_iteration_index(int access) { access_ = access; }

  DEVICE void operator++() { ++access_; }

  // Past the end of the sum, this is the start of the line.
  DEVICE const AccessType* get() const {
    return reinterpret_cast<const AccessType*>(lines_[line(access_)] + depths_[step(access_)]);
  }

  DEVICE bool valid() const { return distance(step(access_)) < end_ - k_; }

  // Reads this thread's part of the tile, and moves on to the next.
  DEVICE Fragment load() {
    Fragment fragment;
    UNROLL for (int access = 0; access < kAccesses; ++access) {
      set_iteration_index(access);
      fragment.accesses[access] = __ldg(reinterpret_cast<const Word<AccessType>*>(get()));
    }
    fragment.room = end_ - k_;
    add_tile_offset({});
    return fragment;
  }

 private:
  // The accesses of one thread to one tile form a grid, whose contiguous side comes first.
  static constexpr int kContiguous = ThreadMap::Iterations::kContiguous * kAccessesPerVector;
  static constexpr int kStrided = ThreadMap::Iterations::kStrided;
  static constexpr int kLines = kMajor == Major::K ? kStrided : kContiguous;
  static constexpr int kSteps = kMajor == Major::K ? kContiguous : kStrided;

  static DEVICE int contiguous(int i) {
    return i / kAccessesPerVector * ThreadMap::Delta::kContiguous + i % kAccessesPerVector * kWidth;
  }

  static DEVICE int strided(int i) { return i * ThreadMap::Delta::kStrided; }

  // Along the sum, from this thread's first access.
  static DEVICE int distance(int step) { return kMajor == Major::K ? contiguous(step) : strided(step); }

  static DEVICE int line(int access) { return kMajor == Major::K ? access / kContiguous : access % kContiguous; }
  static DEVICE int step(int access) { return kMajor == Major::K ? access % kContiguous : access / kContiguous; }

  // A step ahead, so that no load from global memory has to wait for one from shared memory.
  DEVICE void fetch_depths() {
    UNROLL for (int step = 0; step < kSteps; ++step) depths_[step] = sum_.at(kSlot, k_, depth_ + distance(step));
  }

  const Ring& sum_;
  const char* lines_[kLines];
  Offset depths_[kSteps];
  int depth_;       // Of this thread's first access, within a tile.
  int end_;         // The first k_ at which that access lies past the sum.
  int k_ = 0;       // Of the tile.
  int access_ = 0;  // A constant, once the main loop is unrolled.
};

}  // namespace kernels
