"""Seeded random calls, each compared with NumPy's."""

import numpy as np
import pytest
from support import FLOATS, INTEGERS, LAYOUTS, WRITABLE_LAYOUTS, assert_same, random

import cutensor_rs as ct

SEEDS, CALLS = range(8), 150


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def operand(rng, shape, dtypes):
    x = random(rng, shape, pick(rng, dtypes))
    if x.size and x.ndim and rng.random() < 0.1:
        return np.broadcast_to(x[:1], x.shape)
    return pick(rng, LAYOUTS)(x)


def some_types(rng):
    return [pick(rng, FLOATS + INTEGERS) for _ in range(rng.integers(1, 3))]


def sublists_and_operands(rng):
    """With diagonals, ellipses, broadcasting and empty axes."""
    labels = [int(label) for label in rng.choice(52, 5, replace=False)]
    extents = {label: pick(rng, [0, 1, 1, *[2, 3, 4] * 5]) for label in labels}
    batch, dtypes = [pick(rng, [1, 2, 3]) for _ in range(pick(rng, [0, 0, 1, 2]))], some_types(rng)
    sublists, operands = [], []
    for _ in range(rng.integers(1, 5)):
        sublist = [pick(rng, labels) for _ in range(rng.integers(4))]
        stretched = pick(rng, labels * 2 + [None] * 30)
        shape = [1 if label == stretched else extents[label] for label in sublist]
        if batch and rng.random() < 0.7:
            place = rng.integers(len(sublist) + 1)
            shape[place:place] = batch[rng.integers(len(batch) + 1) :]
            sublist.insert(place, ...)
        sublists.append(sublist)
        operands.append(operand(rng, shape, dtypes))
    present = [label for label in labels if any(label in sublist for sublist in sublists)]
    output = [label for label in present if rng.random() < 0.5] + [...] * bool(batch)
    output = [output[position] for position in rng.permutation(len(output))]
    return sublists, operands, output if rng.random() < 0.7 else None


def einsum_arguments(rng):
    sublists, operands, output = sublists_and_operands(rng)
    if rng.random() < 0.3:
        interleaved = [item for pair in zip(operands, sublists, strict=True) for item in pair]
        return interleaved if output is None else [*interleaved, output]

    def spell(sublist):
        return "".join("..." if n is ... else chr(65 + n + 6 * (n > 25)) for n in sublist)

    arrow = "" if output is None else " -> " + spell(output)
    return [", ".join(map(spell, sublists)) + arrow, *operands]


def reference(arguments, dtype):
    """NumPy rounds a float16 sum as it goes, and we round it once."""
    if np.dtype(dtype).name != "float16":
        return np.einsum(*arguments, dtype=np.dtype(dtype).name).astype(dtype)
    return np.einsum(*arguments, dtype="float64").astype(dtype)


@pytest.mark.parametrize("seed", SEEDS)
def test_einsum(seed):
    rng = np.random.default_rng(seed)
    for _ in range(CALLS):
        arguments = einsum_arguments(rng)
        assert_same(ct.einsum(*arguments), reference(arguments, np.einsum(*arguments).dtype))


@pytest.mark.parametrize("seed", SEEDS)
def test_einsum_into_out(seed):
    rng = np.random.default_rng(100 + seed)
    for _ in range(CALLS):
        arguments = einsum_arguments(rng)
        plain = np.einsum(*arguments)
        dtype = np.result_type(plain.dtype, pick(rng, [plain.dtype, *FLOATS, "int64"]))
        out = pick(rng, WRITABLE_LAYOUTS)(random(rng, plain.shape, dtype))
        alpha, beta = (1, 0) if dtype.kind in "bu" else (pick(rng, [1, -2]), pick(rng, [0, 1, 3]))
        expected = np.asarray(alpha * reference(arguments, dtype) + beta * out).astype(dtype)
        assert ct.einsum(*arguments, out=out, alpha=alpha, beta=beta) is out
        assert_same(out, expected)


@pytest.mark.parametrize("seed", SEEDS)
def test_tensordot_and_transpose(seed):
    rng = np.random.default_rng(200 + seed)
    for _ in range(CALLS):
        left, right = (
            [pick(rng, [0, *[1, 2, 3] * 5]) for _ in range(rng.integers(5))] for _ in "ab"
        )
        count, dtypes = rng.integers(min(len(left), len(right)) + 1), some_types(rng)
        axes = [rng.permutation(len(left))[:count] - len(left), rng.permutation(len(right))[:count]]
        for i, j in zip(*axes, strict=True):
            right[j] = left[i]
        a, b = operand(rng, left, dtypes), operand(rng, right, dtypes)
        assert_same(ct.tensordot(a, b, axes), np.tensordot(a, b, axes))

        order = pick(rng, [None, rng.permutation(a.ndim), rng.permutation(a.ndim) - a.ndim])
        assert_same(ct.transpose(a, order), np.transpose(a, order))
        copy = ct.transpose(a, order, copy=True)
        assert_same(copy, np.transpose(a, order))
        assert copy.flags.c_contiguous and not np.shares_memory(copy, a)


@pytest.mark.parametrize("seed", SEEDS)
def test_an_expression_is_refused_where_numpy_refuses_it(seed):
    rng = np.random.default_rng(300 + seed)
    pieces = [*"iijjkK,, .-1", "->", "->", "..."]
    for _ in range(5 * CALLS):
        text = "".join(pick(rng, pieces) for _ in range(rng.integers(8)))
        shapes = [rng.integers(1, 4, rng.integers(3)) for _ in range(text.count(",") + 1)]
        operands = [random(rng, shape) for shape in shapes]
        try:
            expected = np.einsum(text, *operands)
        except ValueError:
            with pytest.raises(ValueError):
                ct.einsum(text, *operands)
        else:
            assert_same(ct.einsum(text, *operands), expected)
