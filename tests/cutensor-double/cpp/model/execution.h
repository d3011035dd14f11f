// Handles, plans and launches.
#pragma once

#include "operation.h"

namespace model {

struct Handle {
    const void* context;

    // Makes one for the current context.
    static Handle make();

    void require_current() const;
};

struct Preference {
    cutensorAlgo_t algorithm = CUTENSOR_ALGO_DEFAULT;
    bool jit = false;
};

struct Plan {
    Operation operation;
    uint64_t workspace_bytes;
};

// The scalar is in host memory.
struct Argument {
    const void* scalar = nullptr;
    const void* tensor = nullptr;
};

struct Arguments {
    Argument a, b, c;
    void* d;
    void* stream;
    void* workspace = nullptr;
    uint64_t workspace_bytes = 0;
};

uint64_t estimate_workspace(const Operation& operation, cutensorWorksizePreference_t preference);

Plan make_plan(const Operation& operation, Preference preference, uint64_t workspace_limit);

void check_workspace(const Plan& plan, const Arguments& arguments);

// The library may use all of the workspace, so whatever else was kept there is lost. Must run as
// enqueued work.
void spoil_workspace(const Arguments& arguments);

// Queues the plan, which has to be for an operation of this `kind`.
void launch(const Handle& handle, const Plan& plan, Kind kind, const Arguments& arguments);

}  // namespace model
