// Block-sparse contraction, which came with 2.3.
#pragma once

#include "execution.h"

namespace model {

// What such a plan needs, whatever the caller prefers.
constexpr uint64_t block_workspace = 512;

// Its blocks are packed and column-major.
struct BlockTensor {
    cudaDataType_t type;
    // The extents of each mode's sections.
    std::vector<std::vector<int64_t>> sections;
    // The coordinates of each block.
    std::vector<std::vector<int32_t>> blocks;
};

struct BlockOperand {
    BlockTensor tensor;
    std::vector<int32_t> modes;
    cutensorOperator_t op;
};

// D is C too.
struct BlockContraction {
    BlockOperand a, b, d;
    bool is_reproducible = false;
};

// Host arrays of each block's address.
struct BlockAddresses {
    const void *const *a, *const *b, *const *c, *const *d;
};

// Returns `tensor` if this version may be given it. What the documentation leaves open is refused too.
BlockTensor checked(BlockTensor tensor);

// The contraction of the whole tensors, if this version may be given that of their blocks.
Operation dense_equivalent(const BlockContraction& contraction, Compute compute);

// Queues the plan. Of the `arguments`, the tensors are not used.
void launch(const Plan& plan, const BlockContraction& contraction, BlockAddresses addresses,
            const Arguments& arguments);

}  // namespace model
