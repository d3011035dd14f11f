// Faults that a test plants, to see that they never reach a caller's result.
#pragma once

#include <cstdlib>
#include <string>

#include "status.h"

namespace model {

// What a launch does to the numbers that it stores.
enum class Damage { None, Zeros, OneWrong };

// Reads `variable`, which holds FAULT:CALL. The faults are `zeros` and `wrong`, which report success,
// and `refuse` and `fail`, which end the launch here with two different statuses.
inline Damage planted(const char* variable, const std::string& call) {
    const char* setting = std::getenv(variable);
    const auto is = [&](const std::string& fault) { return setting && setting == fault + ":" + call; };
    decline_unless(!is("refuse"), "the launch is refused");
    decline_unless(!is("fail"), "the launch fails", CUTENSOR_STATUS_EXECUTION_FAILED);
    return is("zeros") ? Damage::Zeros : is("wrong") ? Damage::OneWrong : Damage::None;
}

template <class Number>
Number damaged(Number value, Damage damage, bool is_last) {
    if (damage == Damage::Zeros) return 0;
    return damage == Damage::OneWrong && is_last ? value + 2.0 : value;
}

}  // namespace model
