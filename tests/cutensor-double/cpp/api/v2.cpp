// The API of cuTENSOR 2.x.

#include <cstring>

#include "../model/rules.h"
#include "unmodelled.h"
#include "v2_objects.h"

namespace {

template <Compute type>
cutensorComputeDescriptor compute_descriptor{type};

Operand operand(cutensorTensorDescriptor_t descriptor, const int32_t* modes,
                cutensorOperator_t op = CUTENSOR_OP_IDENTITY) {
    return make_operand(live(descriptor).tensor, modes, op, descriptor->alignment);
}

cutensorOperationDescriptor_t describe(Operation operation) {
    return create(cutensorOperationDescriptor{checked(std::move(operation))});
}

cutensorStatus_t execute(cutensorHandle_t handle, cutensorPlan_t plan, Kind kind,
                         const Arguments& arguments) {
    return guarded([&] {
        require(!live(plan).blocks, "the plan is for block-sparse tensors");
        launch(live(handle), *plan, kind, arguments);
    });
}

template <class T>
void answer(T value, void* buffer, size_t bytes) {
    require(buffer && bytes == sizeof value, "an attribute's buffer has the wrong size");
    std::memcpy(buffer, &value, sizeof value);
}

}  // namespace

extern "C" {

const cutensorComputeDescriptor_t CUTENSOR_COMPUTE_DESC_16F = &compute_descriptor<Compute::F16>;
const cutensorComputeDescriptor_t CUTENSOR_COMPUTE_DESC_16BF = &compute_descriptor<Compute::BF16>;
const cutensorComputeDescriptor_t CUTENSOR_COMPUTE_DESC_TF32 = &compute_descriptor<Compute::TF32>;
const cutensorComputeDescriptor_t CUTENSOR_COMPUTE_DESC_3XTF32 = &compute_descriptor<Compute::TF32x3>;
const cutensorComputeDescriptor_t CUTENSOR_COMPUTE_DESC_32F = &compute_descriptor<Compute::F32>;
const cutensorComputeDescriptor_t CUTENSOR_COMPUTE_DESC_64F = &compute_descriptor<Compute::F64>;
#if VERSION >= 20300
const cutensorComputeDescriptor_t CUTENSOR_COMPUTE_DESC_9X16BF = &compute_descriptor<Compute::BF16x9>;
#endif
#if VERSION >= 20400
const cutensorComputeDescriptor_t CUTENSOR_COMPUTE_DESC_8XINT8 = &compute_descriptor<Compute::FixedPoint>;
#endif
#if VERSION >= 20500
const cutensorComputeDescriptor_t CUTENSOR_COMPUTE_DESC_4X16F = &compute_descriptor<Compute::F16x4>;
#endif

cutensorStatus_t cutensorCreate(cutensorHandle_t* handle) {
    return guarded([&] { *handle = create(cutensorHandle{Handle::make()}); });
}

cutensorStatus_t cutensorDestroy(cutensorHandle_t handle) { return destroy_object(handle); }

cutensorStatus_t cutensorCreateTensorDescriptor(cutensorHandle_t handle,
                                                cutensorTensorDescriptor_t* descriptor, uint32_t rank,
                                                const int64_t* extents, const int64_t* strides,
                                                cutensorDataType_t type, uint32_t alignment) {
    return with_handle(handle, [&] {
        const Tensor tensor = make_tensor(rank, extents, strides, static_cast<cudaDataType_t>(type));
        *descriptor = create(cutensorTensorDescriptor{tensor, alignment});
    });
}

cutensorStatus_t cutensorDestroyTensorDescriptor(cutensorTensorDescriptor_t descriptor) {
    return destroy_object(descriptor);
}

cutensorStatus_t cutensorCreatePermutation(
    cutensorHandle_t handle, cutensorOperationDescriptor_t* descriptor,
    cutensorTensorDescriptor_t a, const int32_t* modes_a, cutensorOperator_t op_a,
    cutensorTensorDescriptor_t d, const int32_t* modes_d, cutensorComputeDescriptor_t compute) {
    return with_handle(handle, [&] {
        *descriptor = describe({Kind::Permutation, operand(a, modes_a, op_a), {}, {},
                                operand(d, modes_d), compute->type});
    });
}

cutensorStatus_t cutensorCreateElementwiseBinary(
    cutensorHandle_t handle, cutensorOperationDescriptor_t* descriptor,
    cutensorTensorDescriptor_t a, const int32_t* modes_a, cutensorOperator_t op_a,
    cutensorTensorDescriptor_t c, const int32_t* modes_c, cutensorOperator_t op_c,
    cutensorTensorDescriptor_t d, const int32_t* modes_d,
    cutensorOperator_t op, cutensorComputeDescriptor_t compute) {
    return with_handle(handle, [&] {
        *descriptor = describe({Kind::Binary, operand(a, modes_a, op_a), {}, operand(c, modes_c, op_c),
                                operand(d, modes_d), compute->type, op, op});
    });
}

cutensorStatus_t cutensorCreateElementwiseTrinary(
    cutensorHandle_t handle, cutensorOperationDescriptor_t* descriptor,
    cutensorTensorDescriptor_t a, const int32_t* modes_a, cutensorOperator_t op_a,
    cutensorTensorDescriptor_t b, const int32_t* modes_b, cutensorOperator_t op_b,
    cutensorTensorDescriptor_t c, const int32_t* modes_c, cutensorOperator_t op_c,
    cutensorTensorDescriptor_t d, const int32_t* modes_d,
    cutensorOperator_t first, cutensorOperator_t second, cutensorComputeDescriptor_t compute) {
    return with_handle(handle, [&] {
        *descriptor = describe({Kind::Trinary, operand(a, modes_a, op_a), operand(b, modes_b, op_b),
                                operand(c, modes_c, op_c), operand(d, modes_d), compute->type, first,
                                second});
    });
}

cutensorStatus_t cutensorCreateContraction(
    cutensorHandle_t handle, cutensorOperationDescriptor_t* descriptor,
    cutensorTensorDescriptor_t a, const int32_t* modes_a, cutensorOperator_t op_a,
    cutensorTensorDescriptor_t b, const int32_t* modes_b, cutensorOperator_t op_b,
    cutensorTensorDescriptor_t c, const int32_t* modes_c, cutensorOperator_t op_c,
    cutensorTensorDescriptor_t d, const int32_t* modes_d, cutensorComputeDescriptor_t compute) {
    return with_handle(handle, [&] {
        *descriptor = describe({Kind::Contraction, operand(a, modes_a, op_a), operand(b, modes_b, op_b),
                                operand(c, modes_c, op_c), operand(d, modes_d), compute->type});
    });
}

cutensorStatus_t cutensorCreateReduction(
    cutensorHandle_t handle, cutensorOperationDescriptor_t* descriptor,
    cutensorTensorDescriptor_t a, const int32_t* modes_a, cutensorOperator_t op_a,
    cutensorTensorDescriptor_t c, const int32_t* modes_c, cutensorOperator_t op_c,
    cutensorTensorDescriptor_t d, const int32_t* modes_d,
    cutensorOperator_t op, cutensorComputeDescriptor_t compute) {
    return with_handle(handle, [&] {
        *descriptor = describe({Kind::Reduction, operand(a, modes_a, op_a), {},
                                operand(c, modes_c, op_c), operand(d, modes_d), compute->type, op});
    });
}

cutensorStatus_t cutensorDestroyOperationDescriptor(cutensorOperationDescriptor_t descriptor) {
    return destroy_object(descriptor);
}

cutensorStatus_t cutensorOperationDescriptorGetAttribute(
    cutensorHandle_t handle, cutensorOperationDescriptor_t descriptor,
    cutensorOperationDescriptorAttribute_t attribute, void* buffer, size_t bytes) {
    return with_handle(handle, [&] {
        require(attribute == CUTENSOR_OPERATION_DESCRIPTOR_SCALAR_TYPE, "the attribute is not modelled");
        answer(scalar_type(live(descriptor)), buffer, bytes);
    });
}

cutensorStatus_t cutensorCreatePlanPreference(cutensorHandle_t handle,
                                              cutensorPlanPreference_t* preference,
                                              cutensorAlgo_t algorithm, cutensorJitMode_t jit) {
    return with_handle(handle, [&] {
        *preference = create(cutensorPlanPreference{{algorithm, jit != CUTENSOR_JIT_MODE_NONE}});
    });
}

cutensorStatus_t cutensorDestroyPlanPreference(cutensorPlanPreference_t preference) {
    return destroy_object(preference);
}

cutensorStatus_t cutensorPlanPreferenceSetAttribute(cutensorHandle_t handle,
                                                    cutensorPlanPreference_t preference,
                                                    cutensorPlanPreferenceAttribute_t attribute,
                                                    const void* buffer, size_t bytes) {
    return with_handle(handle, [&] {
        live(preference);
        require(attribute == CUTENSOR_PLAN_PREFERENCE_CACHE_MODE, "the attribute is not modelled");
        require(buffer && bytes == sizeof(cutensorCacheMode_t),
                "an attribute's buffer has the wrong size");
    });
}

cutensorStatus_t cutensorEstimateWorkspaceSize(cutensorHandle_t handle,
                                               cutensorOperationDescriptor_t descriptor,
                                               cutensorPlanPreference_t preference,
                                               cutensorWorksizePreference_t size, uint64_t* bytes) {
    return with_handle(handle, [&] {
        live(preference);
        *bytes = live(descriptor).blocks ? block_workspace : estimate_workspace(*descriptor, size);
    });
}

cutensorStatus_t cutensorCreatePlan(cutensorHandle_t handle, cutensorPlan_t* plan,
                                    cutensorOperationDescriptor_t descriptor,
                                    cutensorPlanPreference_t preference, uint64_t workspace_limit) {
    return with_handle(handle, [&] {
        const Preference chosen = preference ? live(preference) : Preference{};
        const Plan dense = make_plan(live(descriptor), chosen, workspace_limit);
        decline_unless(!descriptor->blocks || dense.workspace_bytes >= block_workspace,
                       "the workspace is too small", CUTENSOR_STATUS_INSUFFICIENT_WORKSPACE);
        *plan = create(cutensorPlan{dense, descriptor->blocks});
    });
}

cutensorStatus_t cutensorDestroyPlan(cutensorPlan_t plan) { return destroy_object(plan); }

cutensorStatus_t cutensorPlanGetAttribute(cutensorHandle_t handle, cutensorPlan_t plan,
                                          cutensorPlanAttribute_t attribute, void* buffer,
                                          size_t bytes) {
    return with_handle(handle, [&] {
        require(attribute == CUTENSOR_PLAN_REQUIRED_WORKSPACE, "the attribute is unknown");
        answer(live(plan).workspace_bytes, buffer, bytes);
    });
}

cutensorStatus_t cutensorPermute(cutensorHandle_t handle, cutensorPlan_t plan, const void* alpha,
                                 const void* a, void* d, cudaStream_t stream) {
    return execute(handle, plan, Kind::Permutation, {{alpha, a}, {}, {}, d, stream});
}

cutensorStatus_t cutensorElementwiseBinaryExecute(cutensorHandle_t handle, cutensorPlan_t plan,
                                                  const void* alpha, const void* a, const void* gamma,
                                                  const void* c, void* d, cudaStream_t stream) {
    return execute(handle, plan, Kind::Binary, {{alpha, a}, {}, {gamma, c}, d, stream});
}

cutensorStatus_t cutensorElementwiseTrinaryExecute(cutensorHandle_t handle, cutensorPlan_t plan,
                                                   const void* alpha, const void* a, const void* beta,
                                                   const void* b, const void* gamma, const void* c,
                                                   void* d, cudaStream_t stream) {
    return execute(handle, plan, Kind::Trinary, {{alpha, a}, {beta, b}, {gamma, c}, d, stream});
}

cutensorStatus_t cutensorContract(cutensorHandle_t handle, cutensorPlan_t plan, const void* alpha,
                                  const void* a, const void* b, const void* beta, const void* c,
                                  void* d, void* workspace, uint64_t bytes, cudaStream_t stream) {
    return execute(handle, plan, Kind::Contraction,
                   {{alpha, a}, {nullptr, b}, {beta, c}, d, stream, workspace, bytes});
}

cutensorStatus_t cutensorReduce(cutensorHandle_t handle, cutensorPlan_t plan, const void* alpha,
                                const void* a, const void* beta, const void* c, void* d,
                                void* workspace, uint64_t bytes, cudaStream_t stream) {
    return execute(handle, plan, Kind::Reduction,
                   {{alpha, a}, {}, {beta, c}, d, stream, workspace, bytes});
}

UNMODELLED(cutensorHandleResizePlanCache, cutensorHandle_t, uint32_t)
UNMODELLED(cutensorHandleReadPlanCacheFromFile, cutensorHandle_t, const char*, uint32_t*)
UNMODELLED(cutensorHandleWritePlanCacheToFile, cutensorHandle_t, const char*)
UNMODELLED(cutensorReadKernelCacheFromFile, cutensorHandle_t, const char*)
UNMODELLED(cutensorWriteKernelCacheToFile, cutensorHandle_t, const char*)
#if VERSION < 20700
UNMODELLED(cutensorOperationDescriptorSetAttribute, cutensorHandle_t, cutensorOperationDescriptor_t,
           cutensorOperationDescriptorAttribute_t, const void*, size_t)
#endif

}  // extern "C"
