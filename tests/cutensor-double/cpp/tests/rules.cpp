// Breaks each rule, and checks that exactly the versions which have it object.

#include <cstdio>
#include <cstring>
#include <functional>
#include <string>

#include "../model/blocks.h"
#include "../model/rules.h"
#include "../model/status.h"

using namespace model;

int model::version = 0;

namespace {

constexpr int versions[] = {10300, 10303, 10400, 10500, 10602, 10700, 20002, 20300, 20400, 20600, 20700};
constexpr int always = 0, never = 99999;
constexpr int64_t wide = int64_t{1} << 31;

using Sizes = std::vector<int64_t>;

// A tensor with one mode per letter. It is packed unless it has strides.
Operand at(const std::string& letters, Sizes extents, Sizes strides = {},
           cudaDataType_t type = CUDA_R_32F, cutensorOperator_t op = CUTENSOR_OP_IDENTITY) {
    std::vector<int32_t> modes(letters.begin(), letters.end());
    // Even an empty array must not be null.
    modes.reserve(1);
    extents.reserve(1);
    const int64_t* steps = strides.empty() ? nullptr : strides.data();
    return make_operand(make_tensor(letters.size(), extents.data(), steps, type), modes.data(), op, 16);
}

void permute(const Operand& a, const Operand& d) {
    checked({Kind::Permutation, a, {}, {}, d, Compute::F32});
}

void contract(const Operand& a, const Operand& b, const Operand& d, Compute compute = Compute::F32) {
    checked({Kind::Contraction, a, b, d, d, compute});
}

void reduce(const Operand& a, const Operand& d, cutensorOperator_t op = CUTENSOR_OP_ADD) {
    checked({Kind::Reduction, a, {}, d, d, Compute::F32, op});
}

int failures = 0;

// From version `first` until before `end`, `call` fails with `words` in its reason.
void expect(const char* words, int first, int end, const std::function<void()>& call) {
    for (const int candidate : versions) {
        version = candidate;
        const char* reason = "";
        try {
            call();
        } catch (const Failure& failure) {
            reason = failure.reason;
        }
        const bool is_refused = version >= first && version < end;
        if (is_refused ? !std::strstr(reason, words) : *reason != 0) {
            std::fprintf(stderr, "'%s' in version %d gave '%s'\n", words, version, reason);
            ++failures;
        }
    }
}

void test_layouts() {
    expect("extent is not positive", always, never, [] { at("i", {0}); });
    expect("stride is not positive", always, never, [] { at("i", {2}, {0}); });
    expect("stride is not positive", always, never, [] { at("i", {2}, {-1}); });
    expect("overlaps", always, never, [] { at("ij", {3, 3}, {1, 2}); });
    expect("a stepped view", never, never, [] { at("ij", {3, 3}, {2, 5}); });
    expect("repeated", always, never, [] { at("ii", {2, 2}); });
    expect("an extent exceeds", always, 20000, [] { at("i", {wide}); });
    expect("too many modes", always, 10400, [] {
        make_tensor(41, Sizes(41, 2).data(), nullptr, CUDA_R_32F);
    });
}

void test_modes() {
    expect("two extents", always, never, [] { permute(at("i", {2}), at("i", {3})); });
    expect("D lacks", always, never, [] { permute(at("ij", {2, 2}), at("i", {2})); });
    expect("output alone", always, never, [] { contract(at("k", {2}), at("k", {2}), at("i", {2})); });
    expect("one input alone", always, 10500, [] { contract(at("k", {2}), at("i", {2}), at("i", {2})); });
    expect("no mode to reduce", always, never, [] { reduce(at("i", {2}), at("i", {2})); });
    expect("total extent", always, 20000, [] { reduce(at("ij", {wide / 2, 2}), at("", {})); });
    expect("not described alike", always, never, [] {
        checked({Kind::Binary, at("i", {2}), {}, at("i", {2}, {2}), at("i", {2}), Compute::F32});
    });
}

void test_types() {
    const auto vector = [](cudaDataType_t type, cutensorOperator_t op = CUTENSOR_OP_IDENTITY) {
        return at("i", {2}, {}, type, op);
    };
    const cudaDataType_t real = CUDA_R_32F, complex = CUDA_C_32F, half = CUDA_R_16F;
    expect("data types", always, 10602, [&] { permute(vector(half), vector(real)); });
    expect("data types", always, never, [&] { permute(vector(real), vector(complex)); });
    expect("data types", always, never, [&] { contract(vector(half), vector(half), vector(real)); });
    expect("compute type", always, never, [&] {
        contract(vector(half), vector(half), vector(half), Compute::TF32);
    });
    expect("unary", always, 20000, [&] { permute(vector(real, CUTENSOR_OP_MISH), vector(real)); });
    expect("unary", always, never, [&] { permute(vector(complex, CUTENSOR_OP_EXP), vector(complex)); });
    expect("binary", always, never, [&] {
        reduce(vector(complex), at("", {}, {}, complex), CUTENSOR_OP_MAX);
    });
}

void test_known_faults() {
    expect("extent 1", 10400, 10700, [] { reduce(at("i", {1}), at("", {})); });
    expect("no contiguous", always, 10303, [] { contract(at("k", {2}, {2}), at("k", {2}), at("", {})); });
    expect("no contiguous", always, 10602, [] { reduce(at("k", {2}, {2}), at("", {})); });
    expect("32 bits", always, 10602, [] { permute(at("i", {2}, {wide}), at("i", {2})); });
    expect("32 bits", always, 20400, [] {
        contract(at("kb", {2, 2}, {1, wide}), at("kb", {2, 2}), at("b", {2}));
    });
    expect("2^30", 20300, 20600, [] { permute(at("i", {1 << 30}), at("i", {1 << 30})); });
}

// Each mode has these sections, and the one block is the first.
BlockOperand blocks(const std::string& letters, Sizes sections, cudaDataType_t type = CUDA_R_32F,
                    cutensorOperator_t op = CUTENSOR_OP_IDENTITY) {
    const std::vector<Sizes> all(letters.size(), sections);
    const BlockTensor tensor = checked(BlockTensor{type, all, {std::vector<int32_t>(letters.size())}});
    return {tensor, {letters.begin(), letters.end()}, op};
}

void test_blocks() {
    const auto multiply = [](const BlockOperand& a, const BlockOperand& rest, Compute compute) {
        dense_equivalent({a, rest, rest}, compute);
    };
    expect("too many modes", always, 20700, [] { blocks("abcdefghi", {2}); });
    expect("too many modes", always, never, [] { blocks(std::string(33, 'a'), {2}); });
    expect("no modes", always, never, [] { blocks("", {}); });
    expect("section is empty", always, never, [] { blocks("i", {2, 0}); });
    expect("data type", always, never, [] { blocks("i", {2}, CUDA_R_16F); });
    expect("no blocks", always, never, [] { checked(BlockTensor{CUDA_R_32F, {{2}}, {}}); });
    expect("twice", always, never, [] { checked(BlockTensor{CUDA_R_32F, {{2}}, {{0}, {0}}}); });
    expect("out of range", always, never, [] { checked(BlockTensor{CUDA_R_32F, {{2}}, {{1}}}); });
    expect("other sections", always, never, [&] { multiply(blocks("i", {1, 2}), blocks("i", {2, 1}), Compute::F32); });
    expect("compute type", always, never, [&] { multiply(blocks("i", {2}), blocks("i", {2}), Compute::TF32); });
    expect("operator", always, never, [&] {
        multiply(blocks("i", {2}, CUDA_C_32F, CUTENSOR_OP_CONJ), blocks("i", {2}, CUDA_C_32F), Compute::F32);
    });
}

}  // namespace

int main() {
    test_layouts();
    test_modes();
    test_types();
    test_known_faults();
    test_blocks();
    return failures > 0;
}
