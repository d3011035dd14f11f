#include "evaluate.h"

#include <array>
#include <cfloat>
#include <cmath>

#include "gpu.h"

namespace model {
namespace {

// Positions in the packed copies of A and B.
using Positions = std::array<int64_t, 2>;

// Extends a list of offsets, in column-major order, by one more mode.
template <class Offset, class Advance>
void add_mode(std::vector<Offset>& offsets, int64_t extent, Advance advance) {
    const size_t inner = offsets.size();
    offsets.reserve(inner * extent);
    for (size_t i = inner; i < inner * extent; ++i) offsets.push_back(advance(offsets[i - inner]));
}

// The address of each element of an operand, in column-major order.
std::vector<uint64_t> addresses(const Tensor& tensor, uint64_t first) {
    std::vector<uint64_t> all{first};
    for (size_t i = 0; i < tensor.extents.size(); ++i) {
        const uint64_t step = tensor.strides[i] * size_of(tensor.type);
        add_mode(all, tensor.extents[i], [=](uint64_t address) { return address + step; });
    }
    return all;
}

// A packed copy of an input, after its unary operator.
std::vector<Value> gather(const Operation& operation, const Operand& operand, Input input) {
    const cudaDataType_t type = operand.tensor.type;
    // Of the element-wise calls, the documentation says both that an input whose scalar is 0 is not
    // read, and that it may be.
    const bool is_read = operation.is_elementwise() || input.scalar != 0.0;
    std::vector<Value> values;
    for (const uint64_t address : addresses(operand.tensor, input.address)) {
        const auto access = is_read ? gpu::Access::Read : gpu::Access::BoundsOnly;
        const void* element = gpu::map(address, size_of(type), access);
        values.push_back(is_read ? apply(operand.op, decode(element, type)) : 0);
    }
    return values;
}

void store(Value value, uint64_t address, cudaDataType_t type) {
    encode(value, gpu::map(address, size_of(type), gpu::Access::Write), type);
}

// The step of `mode` in the packed copy of `operand`.
int64_t packed_stride(const Operand& operand, int32_t mode) {
    int64_t stride = 1;
    for (size_t i = 0; i < operand.modes.size(); stride *= operand.tensor.extents[i++]) {
        if (operand.modes[i] == mode) return stride;
    }
    return 0;
}

// Extends `positions` by each mode of `operand` that `is_wanted` accepts.
template <class Predicate>
void add_modes(std::vector<Positions>& positions, const Operation& operation,
               const Operand& operand, Predicate is_wanted) {
    for (size_t i = 0; i < operand.modes.size(); ++i) {
        const int32_t mode = operand.modes[i];
        if (!is_wanted(mode)) continue;
        const int64_t in_a = packed_stride(operation.a, mode);
        const int64_t in_b = operation.b ? packed_stride(*operation.b, mode) : 0;
        add_mode(positions, operand.tensor.extents[i],
                 [=](Positions at) { return Positions{at[0] + in_a, at[1] + in_b}; });
    }
}

// A maximum or a minimum starts from the last finite number, and so never reaches an infinity there.
Value clamp_to_start(const Operation& operation, Value first) {
    const double greatest = is_double(operation.d.tensor.type) ? DBL_MAX : FLT_MAX;
    if (operation.first == CUTENSOR_OP_MAX) return std::fmax(first.real(), -greatest);
    return operation.first == CUTENSOR_OP_MIN ? std::fmin(first.real(), greatest) : first;
}

Value scale(Value scalar, Value x) { return scalar == 1.0 ? x : multiply(scalar, x); }

}  // namespace

void evaluate(const Operation& operation, Input a, Input b, Input c, uint64_t d, Damage damage) {
    const cudaDataType_t type = operation.d.tensor.type;
    const std::vector<uint64_t> outputs = addresses(operation.d.tensor, d);

    // D is spoilt before any input that is not D itself is read, so that an overlap shows.
    std::array<std::vector<Value>, 3> values;
    const auto gather_inputs = [&](bool in_place) {
        if ((a.address == d) == in_place) values[0] = gather(operation, operation.a, a);
        if (operation.b && (b.address == d) == in_place) values[1] = gather(operation, *operation.b, b);
        if (operation.c && (c.address == d) == in_place) values[2] = gather(operation, *operation.c, c);
    };
    gather_inputs(true);
    for (const uint64_t address : outputs) store(NAN, address, type);
    gather_inputs(false);
    auto& [as, bs, cs] = values;
    if (operation.kind == Kind::Contraction) {
        for (Value& x : as) x = round_factor(x, operation.compute);
        for (Value& x : bs) x = round_factor(x, operation.compute);
    }

    std::vector<Positions> kept{{0, 0}}, folded{{0, 0}};
    add_modes(kept, operation, operation.d, [](int32_t) { return true; });
    add_modes(folded, operation, operation.a, [&](int32_t mode) { return !operation.d.find(mode); });
    if (operation.b) {
        add_modes(folded, operation, *operation.b,
                  [&](int32_t mode) { return !operation.d.find(mode) && !operation.a.find(mode); });
    }

    for (size_t i = 0; i < outputs.size(); ++i) {
        const Value *x = as.data() + kept[i][0], *y = bs.data() + kept[i][1];
        Value result = 0;
        if (operation.kind == Kind::Contraction) {
            for (const auto [in_a, in_b] : folded) result += multiply(x[in_a], y[in_b]);
        } else {
            result = *x;
            if (operation.kind == Kind::Reduction) result = clamp_to_start(operation, result);
            for (size_t k = 1; k < folded.size(); ++k) {
                result = apply(operation.first, result, x[folded[k][0]]);
            }
        }
        result = scale(a.scalar, result);
        if (operation.kind == Kind::Trinary) {
            result = apply(operation.first, result, scale(b.scalar, *y));
        }
        if (operation.c) result = apply(operation.second, result, scale(c.scalar, cs[i]));
        store(damaged(result, damage, i + 1 == outputs.size()), outputs[i], type);
    }
}

}  // namespace model
