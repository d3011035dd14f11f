// Where a Hopper kernel's tiles lie. TMA copies boxes, so a tile takes a power of two of the indices
// of each of a few axes, and whatever it takes past the end of an axis is read as zero.
#pragma once

#include "../tiled/tile.cuh"

namespace kernels {

constexpr int kTensorMapRank = 5;
constexpr int kMaxOutputAxes = 32;
// The rows, or the columns, in a box.
constexpr int kBoxSide = 128;

struct BoxAxis {
  Divisor boxes;
  std::uint32_t extent;
  std::uint32_t box_log2;
  std::int32_t dimensions[2];
  std::uint32_t first_output_axis;
  std::uint32_t end_output_axis;
};

struct HopperSchedule {
  TiledSchedule tiled;
  Index tiles;
  Divisor steps;
  Group groups[4];
  BoxAxis axes[2 * kTensorMapRank];
  Axis output_axes[kMaxOutputAxes];
};

static_assert(sizeof(HopperSchedule) == 2528);

// Calls `body` with each axis of a group, and the index along it at which the box numbered `box`
// starts. Numbers past the last box wrap round.
template <class Body>
DEVICE void each_box_axis(const HopperSchedule& schedule, TiledGroup group, Index box, Body body) {
  NO_UNROLL for (unsigned i = schedule.groups[group].first_axis; i < schedule.groups[group].end_axis; ++i) {
    const BoxAxis& axis = schedule.axes[i];
    body(axis, unsigned(pop_digit(box, axis.boxes)) << axis.box_log2);
  }
}

// The start of a box in the tensor map of A or B.
template <Slot kSlot>
struct Corner {
  int at[kTensorMapRank] = {};

  DEVICE void move_to(const HopperSchedule& schedule, TiledGroup group, Index box) {
    each_box_axis(schedule, group, box, [&](const BoxAxis& axis, int start) {
      // Indexing by a variable would put `at` in local memory.
      UNROLL for (int i = 0; i < kTensorMapRank; ++i) at[i] = axis.dimensions[kSlot] == i ? start : at[i];
    });
  }
};

// Offsets in C and D. Both are kOutside past the end.
struct alignas(16) OutputPlace {
  Offset c, d;
};

// Adds to `origin` the place of the index `within` a box of a group.
DEVICE OutputPlace locate_in_box(const HopperSchedule& schedule, TiledGroup group, Index box, unsigned within,
                                 OutputPlace origin) {
  Offsets offsets{{0, 0, origin.c, origin.d}};
  bool inside = true;
  each_box_axis(schedule, group, box, [&](const BoxAxis& axis, unsigned start) {
    Index index = start + (within & ((1u << axis.box_log2) - 1));
    within >>= axis.box_log2;
    inside &= index < axis.extent;
    // The last needs no division.
    const unsigned last = axis.end_output_axis - 1;
    NO_UNROLL for (unsigned j = axis.first_output_axis; j < last; ++j) {
      offsets.advance(schedule.output_axes[j], pop_digit(index, schedule.output_axes[j].extent));
    }
    offsets.advance(schedule.output_axes[last], index);
  });
  return inside ? OutputPlace{offsets[kC], offsets[kD]} : OutputPlace{kOutside, kOutside};
}

}  // namespace kernels
