// Carries out an operation with plain loops over the simulator's memory.
#pragma once

#include "arithmetic.h"
#include "planted.h"

namespace model {

// An input whose scalar is 0 is not read, and counts as 0.
struct Input {
    uint64_t address = 0;
    Value scalar = 1;
};

// Must run as enqueued work.
void evaluate(const Operation& operation, Input a, Input b, Input c, uint64_t d, Damage damage);

}  // namespace model
