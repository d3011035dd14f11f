// The block-sparse API of cuTENSOR 2.3 and later.

#include <algorithm>

#include "../model/status.h"
#include "v2_objects.h"

struct cutensorBlockSparseTensorDescriptor : BlockTensor {};

namespace {

BlockOperand operand(cutensorBlockSparseTensorDescriptor_t descriptor, const int32_t* modes,
                     cutensorOperator_t op) {
    require(modes, "the modes are null");
    return {live(descriptor), {modes, modes + descriptor->sections.size()}, op};
}

}  // namespace

extern "C" {

cutensorStatus_t cutensorCreateBlockSparseTensorDescriptor(
    cutensorHandle_t handle, cutensorBlockSparseTensorDescriptor_t* descriptor, uint32_t rank,
    uint64_t blocks, const uint32_t* section_counts, const int64_t* extents,
    const int32_t* coordinates, const int64_t* strides, cudaDataType_t type) {
    return with_handle(handle, [&] {
        require(section_counts && extents && coordinates, "an array is null");
        require(!strides, "the double does not model strides of blocks");
        BlockTensor tensor{type, {}, {}};
        for (uint32_t mode = 0; mode < rank; extents += section_counts[mode++]) {
            tensor.sections.emplace_back(extents, extents + section_counts[mode]);
        }
        for (uint64_t block = 0; block < blocks; ++block, coordinates += rank) {
            tensor.blocks.emplace_back(coordinates, coordinates + rank);
        }
        *descriptor = create(cutensorBlockSparseTensorDescriptor{checked(std::move(tensor))});
    });
}

cutensorStatus_t cutensorDestroyBlockSparseTensorDescriptor(cutensorBlockSparseTensorDescriptor_t descriptor) {
    return destroy_object(descriptor);
}

cutensorStatus_t cutensorCreateBlockSparseContraction(
    cutensorHandle_t handle, cutensorOperationDescriptor_t* descriptor,
    cutensorBlockSparseTensorDescriptor_t a, const int32_t* modes_a, cutensorOperator_t op_a,
    cutensorBlockSparseTensorDescriptor_t b, const int32_t* modes_b, cutensorOperator_t op_b,
    cutensorBlockSparseTensorDescriptor_t c, const int32_t* modes_c, cutensorOperator_t op_c,
    cutensorBlockSparseTensorDescriptor_t d, const int32_t* modes_d, cutensorComputeDescriptor_t compute) {
    return with_handle(handle, [&] {
        const BlockContraction blocks{operand(a, modes_a, op_a), operand(b, modes_b, op_b),
                                      operand(c, modes_c, op_c)};
        require(c == d && std::equal(blocks.d.modes.begin(), blocks.d.modes.end(), modes_d),
                "C and D are not described alike");
        *descriptor = create(cutensorOperationDescriptor{dense_equivalent(blocks, compute->type), blocks});
    });
}

#if VERSION >= 20700
cutensorStatus_t cutensorOperationDescriptorSetAttribute(
    cutensorHandle_t handle, cutensorOperationDescriptor_t descriptor,
    cutensorOperationDescriptorAttribute_t attribute, const void* buffer, size_t bytes) {
    return with_handle(handle, [&] {
        require(live(descriptor).blocks && attribute == CUTENSOR_OPERATION_DESCRIPTOR_BLOCKSPARSE_REPRODUCIBLE,
                "the attribute is not modelled");
        require(buffer && bytes == sizeof(int32_t), "an attribute's buffer has the wrong size");
        descriptor->blocks->is_reproducible = *static_cast<const int32_t*>(buffer) != 0;
    });
}
#endif

cutensorStatus_t cutensorBlockSparseContract(cutensorHandle_t handle, cutensorPlan_t plan,
                                             const void* alpha, const void* const* a,
                                             const void* const* b, const void* beta,
                                             const void* const* c, void* const* d, void* workspace,
                                             uint64_t bytes, cudaStream_t stream) {
    return with_handle(handle, [&] {
        require(live(plan).blocks.has_value(), "the plan is for dense tensors");
        launch(*plan, *plan->blocks, {a, b, c, d}, {{alpha}, {}, {beta}, nullptr, stream, workspace, bytes});
    });
}

}  // extern "C"
