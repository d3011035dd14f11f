#include "execution.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "evaluate.h"
#include "gpu.h"
#include "ledger.h"
#include "rules.h"
#include "status.h"

namespace model {
namespace {

constexpr uint64_t default_workspace = 1024;
constexpr uint64_t max_workspace = 4096;

const char* name(Kind kind) {
    constexpr const char* names[] = {"permutation", "binary", "trinary", "contraction", "reduction"};
    return names[static_cast<int>(kind)];
}

const char* name(Compute compute) {
    constexpr const char* names[] = {"16F",    "16BF", "TF32", "3XTF32", "4X16F",
                                     "9X16BF", "32F",  "64F",  "8XINT8"};
    return names[static_cast<int>(compute)];
}

int oldest_gpu(Compute compute) {
    switch (compute) {
        case Compute::F16x4: return 100;
        case Compute::BF16x9:
        case Compute::FixedPoint: return 90;
        case Compute::BF16:
        case Compute::TF32:
        case Compute::TF32x3: return 80;
        default: return 0;
    }
}

uint64_t address(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

void check_pointer(const void* pointer, const Operand& operand) {
    require(pointer, "a tensor's pointer is null");
    require(address(pointer) % operand.alignment == 0, "a pointer is less aligned than promised");
}

Input read_input(const Operation& operation, const Operand& operand, Argument argument,
                 const void* d) {
    check_pointer(argument.tensor, operand);
    if (argument.tensor == d) {
        const bool is_c = operation.c && &operand == &*operation.c;
        const bool any_input_may = version < 20000 && operation.is_elementwise() && operation.c;
        require((is_c || any_input_may) && operand.tensor == operation.d.tensor &&
                    operand.modes == operation.d.modes,
                "an input that may not be D is D");
    }
    // B has no scalar of its own in a contraction.
    if (operation.kind == Kind::Contraction && &operand == &*operation.b) {
        return {address(argument.tensor)};
    }
    require(argument.scalar, "a scalar's pointer is null");
    return {address(argument.tensor), decode(argument.scalar, scalar_type(operation))};
}

}  // namespace

Handle Handle::make() {
    decline_unless(gpu::context(), "there is no context", CUTENSOR_STATUS_CUDA_ERROR);
    decline_unless(!std::getenv("CUTENSOR_DOUBLE_REFUSES_GPU"), "the GPU is not supported",
                   CUTENSOR_STATUS_ARCH_MISMATCH);
    count_handle();
    return {gpu::context()};
}

void Handle::require_current() const {
    require(gpu::context() == context, "the handle's context is not current",
            CUTENSOR_STATUS_ARCH_MISMATCH);
}

uint64_t estimate_workspace(const Operation& operation, cutensorWorksizePreference_t preference) {
    require(preference >= CUTENSOR_WORKSPACE_MIN && preference <= CUTENSOR_WORKSPACE_MAX,
            "the workspace preference is unknown");
    if (operation.is_elementwise() || preference == CUTENSOR_WORKSPACE_MIN) return 0;
    // A known fault, which a caller survives by allocating only what the plan reports.
    if (version == 20300) return uint64_t{1} << 40;
    return preference == CUTENSOR_WORKSPACE_MAX ? max_workspace : default_workspace;
}

Plan make_plan(const Operation& operation, Preference preference, uint64_t workspace_limit) {
    const cutensorAlgo_t algorithm = preference.algorithm;
    const bool is_patient = algorithm == CUTENSOR_ALGO_DEFAULT_PATIENT;
    require(!is_patient || version >= 10400, "the patient algorithm does not exist yet");
    require(is_patient || algorithm == CUTENSOR_ALGO_DEFAULT || operation.kind == Kind::Contraction,
            "the algorithm is for contractions only");
    require(!preference.jit || gpu::compute_capability() >= 80, "JIT needs compute capability 8.0");
    decline_unless(gpu::compute_capability() >= oldest_gpu(operation.compute),
                   "the GPU lacks the compute type");
    decline_unless(algorithm != CUTENSOR_ALGO_TTGT || workspace_limit > 0, "TTGT needs a workspace",
                   CUTENSOR_STATUS_INSUFFICIENT_WORKSPACE);
    note(std::string("plan ") + name(operation.kind) + " compute=" + name(operation.compute) +
         " algorithm=" + std::to_string(algorithm) + " jit=" + std::to_string(preference.jit));
    return {operation, operation.is_elementwise() ? 0 : std::min(workspace_limit, max_workspace)};
}

void check_workspace(const Plan& plan, const Arguments& arguments) {
    require(arguments.workspace_bytes >= plan.workspace_bytes, "the workspace is too small",
            CUTENSOR_STATUS_INSUFFICIENT_WORKSPACE);
    require(arguments.workspace || arguments.workspace_bytes == 0, "the workspace is null");
    const bool is_relaxed =
        version < 10602 || (version < 20000 && plan.operation.kind == Kind::Reduction);
    require(address(arguments.workspace) % (is_relaxed ? 128 : 256) == 0,
            "the workspace is not aligned");
}

void spoil_workspace(const Arguments& arguments) {
    if (const uint64_t bytes = arguments.workspace_bytes) {
        std::memset(gpu::map(address(arguments.workspace), bytes, gpu::Access::Write), -1, bytes);
    }
}

void launch(const Handle& handle, const Plan& plan, Kind kind, const Arguments& arguments) {
    const Operation& operation = plan.operation;
    require(operation.kind == kind, "the plan is for another kind of operation");
    handle.require_current();
    check_workspace(plan, arguments);
    check_pointer(arguments.d, operation.d);
    const auto read = [&](const Operand& operand, Argument argument) {
        return read_input(operation, operand, argument, arguments.d);
    };
    const Input a = read(operation.a, arguments.a);
    const Input b = operation.b ? read(*operation.b, arguments.b) : Input{};
    const Input c = operation.c ? read(*operation.c, arguments.c) : Input{};
    // From 2.2 on, the real library gives a V100 zeros.
    const bool is_too_old = version >= 20200 && gpu::compute_capability() < 75;
    const Damage damage = is_too_old ? Damage::Zeros : planted("CUTENSOR_DOUBLE_FAULT", name(kind));
    note(std::string("launch ") + name(kind));
    gpu::enqueue(arguments.stream, [=] {
        spoil_workspace(arguments);
        evaluate(operation, a, b, c, address(arguments.d), damage);
    });
}

}  // namespace model
