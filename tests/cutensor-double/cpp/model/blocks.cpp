#include "blocks.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <map>
#include <numeric>
#include <set>

#include "evaluate.h"
#include "gpu.h"
#include "ledger.h"
#include "rules.h"

namespace model {
namespace {

using Addresses = std::vector<uint64_t>;

// A section for each mode that is known so far.
using Sections = std::map<int32_t, int32_t>;

// Adds those of a block, and tells whether they agree with what was there.
bool meet(Sections& sections, const BlockOperand& operand, size_t block) {
    for (size_t i = 0; i < operand.modes.size(); ++i) {
        const int32_t section = operand.tensor.blocks[block][i];
        if (sections.emplace(operand.modes[i], section).first->second != section) return false;
    }
    return true;
}

// A packed tensor with the modes of `operand`, given the extent of each from its number.
template <class Extent>
Operand dense(const BlockOperand& operand, Extent extent) {
    std::vector<int64_t> extents;
    for (size_t i = 0; i < operand.modes.size(); ++i) extents.push_back(extent(i));
    const cudaDataType_t type = operand.tensor.type;
    const Tensor tensor = make_tensor(extents.size(), extents.data(), nullptr, type);
    return make_operand(tensor, operand.modes.data(), operand.op, size_of(type));
}

Operand whole(const BlockOperand& operand) {
    const auto& sections = operand.tensor.sections;
    return dense(operand, [&](size_t i) { return std::reduce(sections[i].begin(), sections[i].end()); });
}

Operand one_block(const BlockOperand& operand, size_t block) {
    const BlockTensor& tensor = operand.tensor;
    return dense(operand, [&](size_t i) { return tensor.sections[i][tensor.blocks[block][i]]; });
}

// The arrays are the caller's again once the call returns.
Addresses copy_of(const void* const* pointers, const BlockOperand& operand) {
    require(pointers, "an array of blocks is null");
    Addresses addresses;
    for (size_t block = 0; block < operand.tensor.blocks.size(); ++block) {
        addresses.push_back(reinterpret_cast<uintptr_t>(pointers[block]));
        require(addresses.back() && addresses.back() % size_of(operand.tensor.type) == 0,
                "a block's pointer is null or misaligned");
    }
    return addresses;
}

// Of blocks of A and B. Those whose product falls in no block of D are never asked for, and so dropped.
std::vector<std::pair<size_t, size_t>> pairs_of(const BlockContraction& contraction, size_t block) {
    std::vector<std::pair<size_t, size_t>> pairs;
    Sections of_d;
    meet(of_d, contraction.d, block);
    for (size_t a = 0; a < contraction.a.tensor.blocks.size(); ++a) {
        Sections of_a = of_d;
        if (!meet(of_a, contraction.a, a)) continue;
        for (size_t b = 0; b < contraction.b.tensor.blocks.size(); ++b) {
            if (Sections of_b = of_a; meet(of_b, contraction.b, b)) pairs.emplace_back(a, b);
        }
    }
    return pairs;
}

}  // namespace

BlockTensor checked(BlockTensor tensor) {
    require(size_of(tensor.type) >= 4, "the data type is not supported", CUTENSOR_STATUS_NOT_SUPPORTED);
    require(tensor.sections.size() <= (version < 20700 ? 8 : 32), "a tensor has too many modes",
            CUTENSOR_STATUS_NOT_SUPPORTED);
    require(!tensor.sections.empty(), "undocumented: a tensor has no modes");
    require(!tensor.blocks.empty(), "undocumented: a tensor has no blocks");
    for (size_t mode = 0; mode < tensor.sections.size(); ++mode) {
        for (const int64_t extent : tensor.sections[mode]) require(extent > 0, "a section is empty");
        for (const auto& block : tensor.blocks) {
            require(size_t(block[mode]) < tensor.sections[mode].size(), "a block is out of range");
        }
    }
    require(std::set(tensor.blocks.begin(), tensor.blocks.end()).size() == tensor.blocks.size(),
            "a block is listed twice");
    return tensor;
}

Operation dense_equivalent(const BlockContraction& contraction, Compute compute) {
    const auto& [a, b, d, is_reproducible] = contraction;
    std::map<int32_t, std::vector<int64_t>> sections;
    for (const BlockOperand* operand : {&a, &b, &d}) {
        const BlockTensor& tensor = operand->tensor;
        require(operand->op == CUTENSOR_OP_IDENTITY, "an operator is not the identity",
                CUTENSOR_STATUS_NOT_SUPPORTED);
        require(tensor.type == d.tensor.type && compute == (is_double(tensor.type) ? Compute::F64 : Compute::F32),
                "the data types and the compute type are not all the same", CUTENSOR_STATUS_NOT_SUPPORTED);
        for (size_t i = 0; i < operand->modes.size(); ++i) {
            require(sections.emplace(operand->modes[i], tensor.sections[i]).first->second == tensor.sections[i],
                    "a mode has other sections in another tensor");
        }
    }
    const Operation operation{Kind::Contraction, whole(a), whole(b), whole(d), whole(d), compute};
    check_modes(operation);
    return operation;
}

void launch(const Plan& plan, const BlockContraction& contraction, BlockAddresses addresses,
            const Arguments& arguments) {
    check_workspace(plan, arguments);
    require(!gpu::is_capturing(arguments.stream), "undocumented: the stream is being captured");
    require(arguments.a.scalar && arguments.c.scalar, "a scalar's pointer is null");
    const cudaDataType_t type = contraction.d.tensor.type;
    const Value alpha = decode(arguments.a.scalar, type), beta = decode(arguments.c.scalar, type);
    const Addresses a = copy_of(addresses.a, contraction.a), b = copy_of(addresses.b, contraction.b);
    const Addresses c = copy_of(addresses.c, contraction.d), d = copy_of(addresses.d, contraction.d);
    const Damage damage = planted("CUTENSOR_DOUBLE_FAULT", "blocks");
    // Unless it is told not to, the library adds the pairs in whichever order they finish.
    static std::atomic<size_t> launches;
    const size_t rotation = contraction.is_reproducible ? 0 : launches++;
    note("launch blocks");
    gpu::enqueue(arguments.stream, [=] {
        spoil_workspace(arguments);
        for (size_t block = 0; block < d.size(); ++block) {
            const Operand output = one_block(contraction.d, block);
            const auto pairs = pairs_of(contraction, block);
            // The documentation has zeros stored in a block that no pair reaches, and does not mention beta.
            if (pairs.empty()) {
                const uint64_t bytes = output.tensor.strides.back() * output.tensor.extents.back() * size_of(type);
                std::memset(gpu::map(d[block], bytes, gpu::Access::Write), 0, bytes);
            }
            for (size_t i = 0; i < pairs.size(); ++i) {
                const auto [in_a, in_b] = pairs[(i + rotation) % pairs.size()];
                const Operation product{Kind::Contraction, one_block(contraction.a, in_a),
                                        one_block(contraction.b, in_b), output, output, plan.operation.compute};
                const Input addend = i == 0 ? Input{c[block], beta} : Input{d[block]};
                evaluate(product, {a[in_a], alpha}, {b[in_b]}, addend, d[block], damage);
            }
        }
    });
}

}  // namespace model
