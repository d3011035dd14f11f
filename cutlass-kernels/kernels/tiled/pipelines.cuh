// The two ways in which tiles pass through shared memory, one step along the sum at a time.
//
// CUTLASS's classes hold the stages and multiply. The loop is ours, as it has to pause for the ring of
// offsets. A step has one barrier, and reads offsets only after it.
#pragma once

#include <cutlass/gemm/threadblock/mma_multistage.h>
#include <cutlass/gemm/threadblock/mma_pipelined.h>

#include "../common/arguments.cuh"

namespace kernels {

// Has a warp read its share of the `group`-th instruction's depth of a stage.
template <class Iterator, class Fragment>
DEVICE void read_fragment(Iterator& iterator, int group, Fragment& fragment) {
  iterator.set_kgroup_index(group);
  iterator.load(fragment);
  ++iterator;
}

// cp.async fills all stages but the one that is being multiplied.
template <class Multistage>
class AsyncPipeline : public Multistage {
  using IteratorA = typename Multistage::IteratorA;
  using IteratorB = typename Multistage::IteratorB;
  using Sums = typename Multistage::FragmentC;

 public:
  using Multistage::Multistage;

  DEVICE void start(IteratorA& a, IteratorB& b) {
    this->prologue(a, b, steps_left_);
    this->gmem_wait();  // The first stage has arrived.
    read_fragment(this->warp_tile_iterator_A_, 0, state_.warp_loaded_frag_A_[0]);
    read_fragment(this->warp_tile_iterator_B_, 0, state_.warp_loaded_frag_B_[0]);
    typename Multistage::Operator().transform(state_.warp_transformed_frag_A_[0], state_.warp_transformed_frag_B_[0],
                                              state_.warp_loaded_frag_A_[0], state_.warp_loaded_frag_B_[0]);
    if constexpr (Multistage::Detail::kStagedAccumulation) state_.tmp_accum_.clear();
  }

  DEVICE void step(IteratorA& a, IteratorB& b, Sums& sums) { this->mac_loop_iter(state_, sums, a, b, steps_left_); }

  DEVICE void finish(Sums& sums) {
    if constexpr (Multistage::Detail::kStagedAccumulation) sums = cutlass::plus<Sums>()(sums, state_.tmp_accum_);
    cutlass::arch::cp_async_wait<0>();  // The copies from past the end, which are zeros, have arrived too.
  }

 private:
  // CUTLASS keeps the name of this type to itself.
  template <class State, class... Rest>
  static State state_of(void (Multistage::*)(State&, Rest...));

  decltype(state_of(&Multistage::mac_loop_iter)) state_;
  int steps_left_ = 0;  // CUTLASS counts them for masks that our iterators do not have.
};

// Tiles pass through registers into two stages. Each is asked for a whole step before it is stored.
// MmaPipelined asks within the same step, and ptxas then sinks the loads to just before the store.
template <class Pipelined>
class RegisterPipeline : public Pipelined {
  using IteratorA = typename Pipelined::IteratorA;
  using IteratorB = typename Pipelined::IteratorB;
  using Sums = typename Pipelined::FragmentC;
  static constexpr int kGroups = Pipelined::kWarpGemmIterations;

 public:
  using Pipelined::Pipelined;

  DEVICE void start(IteratorA& a, IteratorB& b) {
    fetch(a, b);
    store();
    this->advance_smem_write_stage();
    fetch(a, b);
    __syncthreads();  // The first stage has been written.
    read_fragments(0);
  }

  DEVICE void step(IteratorA& a, IteratorB& b, Sums& sums) {
    UNROLL for (int group = 0; group < kGroups; ++group) {
      if (group == kGroups - 1) {
        store();
        __syncthreads();  // The next stage has been written, and this one read.
        this->advance_smem_stages();
        fetch(a, b);
      }
      read_fragments((group + 1) % kGroups);
      this->warp_mma(sums, warp_a_[group % 2], warp_b_[group % 2], sums);
    }
  }

  DEVICE void finish(Sums&) {}

 private:
  DEVICE void fetch(IteratorA& a, IteratorB& b) { tile_a_ = a.load(), tile_b_ = b.load(); }

  DEVICE void store() {
    this->smem_iterator_A_.store(this->transform_A_(tile_a_));
    this->smem_iterator_B_.store(this->transform_B_(tile_b_));
  }

  DEVICE void read_fragments(int group) {
    read_fragment(this->warp_tile_iterator_A_, group, warp_a_[group % 2]);
    read_fragment(this->warp_tile_iterator_B_, group, warp_b_[group % 2]);
  }

  typename IteratorA::Fragment tile_a_;
  typename IteratorB::Fragment tile_b_;
  typename Pipelined::Operator::FragmentA warp_a_[2];
  typename Pipelined::Operator::FragmentB warp_b_[2];
};

}  // namespace kernels
