// The one thread that has TMA fill the ring.
#pragma once

#include "ring.cuh"
// CuTe's core has to come first.
#include <cute/arch/copy_sm90_tma.hpp>

namespace kernels {

struct TensorMaps {
  cute::TmaDescriptor of[2];
};

template <Major kMajor, Slot kSlot>
DEVICE void copy_box(const HopperSchedule& schedule, const TensorMaps& maps, const Corner<kSlot>& corner, int k,
                     cutlass::arch::ClusterTransactionBarrier& full, Element* box) {
  const auto copy = [&](int first, int second, Element* target) {
    cute::SM90_TMA_LOAD_5D::copy(&maps.of[kSlot], reinterpret_cast<std::uint64_t*>(&full),
                                 std::uint64_t(cute::TMA::CacheHintSm90::EVICT_NORMAL), target, corner.at[0] + first,
                                 corner.at[1] + second, corner.at[2], corner.at[3], corner.at[4]);
  };
  if constexpr (kMajor == Major::K) {
    copy(k, 0, box);
  } else {
    copy(0, k, box);
    // A copy is one row wide. So is a box, unless it lies wholly along one axis.
    const BoxAxis& contiguous = schedule.axes[schedule.groups[kSlot == kA ? kRows : kColumns].first_axis];
    if (1 << contiguous.box_log2 == kBoxSide) {
      UNROLL for (int start = kRowElements; start < kBoxSide; start += kRowElements) copy(start, k, box + start * kK);
    }
  }
}

template <Major kMajorA, Major kMajorB>
DEVICE void produce(const HopperSchedule& schedule, const TensorMaps& maps, Boxes& boxes, Barriers& barriers) {
  Stage stage;
  each_own_tile(schedule, [&](const TilePosition& tile, unsigned steps_left, bool) {
    Corner<kA> a;
    Corner<kB> b[kColumnBoxes];
    const auto move_all_to = [&](TiledGroup group, Index box) {
      a.move_to(schedule, group, box);
      UNROLL for (auto& corner : b) corner.move_to(schedule, group, box);
    };
    a.move_to(schedule, kRows, tile.row_tile);
    UNROLL for (int i = 0; i < kColumnBoxes; ++i) b[i].move_to(schedule, kColumns, tile.column_tile * kColumnBoxes + i);
    move_all_to(kBatch, tile.batch);

    Index outer = tile.part * schedule.tiled.split.length;
    NO_UNROLL for (int step = pop_digit(outer, schedule.steps); steps_left > 0; step = 0, ++outer) {
      move_all_to(kSum, outer);
      NO_UNROLL for (; step < int(schedule.steps.value) && steps_left > 0; ++step, --steps_left, stage.advance()) {
        // Waits until the stage has been read. The first time round, this names the phase before the
        // first, which counts as complete.
        barriers.empty[stage.index].wait(stage.phase ^ 1);
        auto& full = barriers.full[stage.index];
        full.arrive_and_expect_tx(sizeof(boxes.a[0]) + sizeof(boxes.b[0]));
        copy_box<kMajorA>(schedule, maps, a, step * kK, full, boxes.a[stage.index]);
        UNROLL for (int i = 0; i < kColumnBoxes; ++i) {
          copy_box<kMajorB>(schedule, maps, b[i], step * kK, full, boxes.b[stage.index][i]);
        }
      }
    }
  });
}

}  // namespace kernels
