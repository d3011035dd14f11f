"""Einsum, and the functions that are forms of it."""

import operator
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import DTypeLike

from . import _native, _types
from ._arrays import (
    Array,
    as_numpy_if_possible,
    borrow,
    borrow_output,
    check_same_device,
    gpu_of,
    in_kind,
    is_foreign,
    scalar_if_possible,
)
from ._integers import contract_exactly
from ._notation import parse, spell, sums_nothing, tensordot_expression
from ._types import Casting, DType, type_of

Order: TypeAlias = Literal["C", "F", "A", "K"]

# Defaults that are told by identity, since an alpha of 1.0 makes floats of integers.
_ONE, _ZERO = 1, 0


def einsum(
    *arguments: Any,
    out: Any = None,
    dtype: DTypeLike | None = None,
    order: Order | None = "K",
    casting: Casting = "safe",
    optimize: object = None,
    alpha: complex = _ONE,
    beta: complex = _ZERO,
) -> Any:
    """`numpy.einsum`, from subscripts or from sublists, as `alpha * value + beta * out`.

    The operands are always contracted in a good order, so `optimize` has no effect. A new result
    is row-major, unless `order` is "F", or "A" with column-major operands.
    """
    expression, operands = parse(arguments)
    if dtype is None and alpha is _ONE and beta is _ZERO and order == "K" and casting == "safe":
        view = _view(expression, operands[0]) if len(operands) == 1 and out is None else None
        if view is not None:
            return view
        plain = _native.plain_einsum(expression, operands, out)
        if plain is not None:
            return plain if plain.ndim or plain is out else plain[()]

    layout = _check_order(order)
    arrays = [borrow(operand) for operand in operands]
    target = None if out is None else borrow_output(out)
    result = _evaluate(expression, arrays, target, dtype, casting, alpha, beta)
    if out is not None:
        return out
    if isinstance(result, np.ndarray) and result.ndim > 1:
        are_columns = layout == "A" and all(np.asarray(it).flags.f_contiguous for it in arrays)
        result = np.asarray(result, order="F" if layout == "F" or are_columns else "C")
    return scalar_if_possible(in_kind(result, operands))


def contract(
    subscripts: str, a: Any, b: Any, alpha: complex = _ONE, beta: complex = _ZERO, out: Any = None
) -> Any:
    """`out = alpha * einsum(subscripts, a, b) + beta * out`. A beta of 0 never reads `out`."""
    return einsum(subscripts, a, b, alpha=alpha, beta=beta, out=out)


def tensordot(a: Any, b: Any, axes: int | Sequence[int | Sequence[int]] = 2) -> Any:
    """`numpy.tensordot`."""
    left, right = borrow(a), borrow(b)
    expression = tensordot_expression(
        (len(left.shape), len(right.shape)), _pair_axes(left.shape, right.shape, axes)
    )
    result: Array | None = _native.plain_einsum(expression, (left, right))
    if result is None:
        result = _evaluate(expression, [left, right])
    return in_kind(result, (a, b))


def transpose(a: Any, axes: Sequence[int] | None = None, *, copy: bool = False) -> Any:
    """`numpy.transpose`: a view of a NumPy array, or with `copy` a new, row-major one.

    The arrays of other libraries are always copied.
    """
    if not copy and not is_foreign(a):
        return np.transpose(a, axes)
    array = borrow(a)
    own = range(len(array.shape))
    order = own[::-1] if axes is None else normalize_axis_tuple(axes, len(own), "axes")
    if len(order) != len(own):
        raise ValueError(f"the axes {axes} do not match an array of {len(own)} dimensions")
    return in_kind(_evaluate(f"{spell(own)}->{spell(order)}", [array]), [a])


def _check_order(order: object) -> str:
    checked = "K" if order is None else str(order).upper()
    if checked not in ("C", "F", "A", "K"):
        raise ValueError(f"order is {order!r}, not 'C', 'F', 'A' or 'K'")
    return checked


def _view(expression: str, operand: Any) -> Any:
    """Where NumPy gives a view, programs write through it, as in `einsum("ii->i", a)[:] = 1`."""
    if not is_foreign(operand) and sums_nothing(expression):
        # What NumPy refuses is left to the library, which takes more labels and says more.
        with suppress(ValueError):
            return np.einsum(expression, operand)
    return None


def _evaluate(
    expression: str,
    arrays: list[Array],
    target: Array | None = None,
    dtype: DTypeLike | None = None,
    casting: Casting = "safe",
    alpha: complex = _ONE,
    beta: complex = _ZERO,
) -> Array:
    """Computes in the common type of all the arrays, `target` included, as NumPy does."""
    everything = arrays if target is None else [*arrays, target]
    check_same_device(everything)
    working = _working_type(everything, dtype, alpha, beta)
    if target is not None:
        _types.check_cast("the result", working, type_of(target), casting)
    elif beta != 0:
        raise ValueError("beta has nothing to scale: give out")
    arrays = _types.convert_all(arrays, working, casting)

    if _types.is_integer(working):
        value: Array = contract_exactly(partial(_native.einsum, expression), arrays, working)
        _check_shape(value, target)
        value *= np.asarray(alpha).astype(working)
        if beta != 0:
            value += np.asarray(beta).astype(working) * np.asarray(target).astype(working)
    elif target is not None and type_of(target) == working and _native.is_usable(target, True):
        return _native.einsum(expression, arrays, target, complex(alpha), complex(beta))
    else:
        summand = None if target is None or beta == 0 else _types.convert(target, working, True)
        value = _native.einsum(expression, arrays, summand, complex(alpha), complex(beta))
        _check_shape(value, target)
    if target is None:
        return as_numpy_if_possible(value)
    _types.assign(as_numpy_if_possible(value), target)
    return target


def _working_type(
    arrays: list[Array], dtype: DTypeLike | None, alpha: complex, beta: complex
) -> DType:
    # Python's own numbers widen no type, and alpha and beta count as such whatever they came as.
    scalars = [_as_python(it) for it in (alpha, beta) if it is not _ONE and it is not _ZERO]
    dtypes = [type_of(array) for array in arrays]
    working = _types.promote(dtypes if dtype is None else [_types.named(dtype)], scalars)
    if dtype is not None and working != _types.named(dtype):
        raise TypeError(f"alpha and beta must be of the kind of {_types.named(dtype)}")
    if gpu_of(arrays[0]) is not None and any(map(_types.is_integer, [*dtypes, working])):
        raise TypeError("integers are computed on the CPU alone: convert them to floats")
    return working


def _as_python(scalar: Any) -> complex:
    number = scalar.item() if hasattr(scalar, "item") else scalar
    if not isinstance(number, int | float | complex):
        raise TypeError(f"alpha and beta are numbers, not {type(scalar).__name__}")
    return number


def _check_shape(value: Array, target: Array | None) -> None:
    if target is not None and value.shape != target.shape:
        raise ValueError(f"the result has shape {value.shape}, but the output has {target.shape}")


def _pair_axes(
    left: tuple[int, ...], right: tuple[int, ...], axes: Any
) -> tuple[tuple[int, int], ...]:
    try:
        of_left, of_right = axes
    except TypeError:
        count = operator.index(axes)
        of_left, of_right = range(-count, 0), range(count)
    of_left = normalize_axis_tuple(of_left, len(left), "axes")
    of_right = normalize_axis_tuple(of_right, len(right), "axes")
    if len(of_left) != len(of_right):
        raise ValueError(f"the axes {of_left} of a cannot be paired with {of_right} of b")
    pairs = tuple(zip(of_left, of_right, strict=True))
    for i, j in pairs:
        if left[i] != right[j]:
            raise ValueError(
                f"axis {i} of a has extent {left[i]}, but axis {j} of b has {right[j]}"
            )
    return pairs
