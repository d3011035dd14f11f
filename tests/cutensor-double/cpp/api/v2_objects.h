// What the files of the API of cuTENSOR 2.x share.
#pragma once

#include <cutensor.h>

#include "../model/blocks.h"
#include "../model/execution.h"
#include "../model/ledger.h"

using namespace model;

// The objects that the header leaves opaque.
struct cutensorHandle : Handle {};
struct cutensorOperationDescriptor : Operation {
    // The base is then the dense contraction of the same modes.
    std::optional<BlockContraction> blocks = {};
};
struct cutensorPlanPreference : Preference {};
struct cutensorPlan : Plan {
    std::optional<BlockContraction> blocks;
};
struct cutensorTensorDescriptor {
    Tensor tensor;
    uint32_t alignment;
};
struct cutensorComputeDescriptor {
    Compute type;
};

template <class Body>
cutensorStatus_t with_handle(cutensorHandle_t handle, Body body) {
    return guarded([&] {
        live(handle).require_current();
        body();
    });
}

// Destroying null does nothing.
template <class T>
cutensorStatus_t destroy_object(T* object) {
    return guarded([&] {
        if (object) destroy(object);
    });
}
