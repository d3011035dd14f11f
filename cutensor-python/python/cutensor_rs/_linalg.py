"""SVD, QR and eigh, in the forms of `numpy.linalg`."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from . import _native, _types
from ._arrays import Array, borrow, gpu_of, in_kind


class Axes(NamedTuple):
    batch: Sequence[int]
    rows: Sequence[int]
    columns: Sequence[int]


class _Factors(NamedTuple):
    U: Any
    S: Any
    Vh: Any


class SVDResult(_Factors):
    """The tuple `(U, S, Vh)`, which also tells what truncation has cost."""

    #: `|A - U S Vh|² / |A|²`. In a stack it is the largest.
    discarded_weight: float = 0.0


class QRResult(NamedTuple):
    Q: Any
    R: Any


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


def svd(
    a: Any,
    full_matrices: Literal[False] = False,
    compute_uv: bool = True,
    *,
    rows: int | Sequence[int] | None = None,
    max_extent: int | None = None,
    discarded_weight: float | None = None,
    absolute_cutoff: float = 0.0,
    relative_cutoff: float = 0.0,
) -> Any:
    """The thin SVD of a matrix or a stack of them: an `SVDResult`, or without `compute_uv` its S.

    With `rows`, those axes of a tensor are the rows and the others the columns. U then has the
    former and a new last axis, and Vh a new first axis and the latter.

    It keeps at most `max_extent` values, drops the smallest while their squares are at most the
    share `discarded_weight` of all, and drops those below either cutoff.
    """
    if full_matrices and compute_uv:
        raise ValueError("the factors are thin: give full_matrices=False")
    if max_extent is not None and max_extent < 0:
        raise ValueError(f"max_extent is {max_extent}, which is negative")
    cut = {
        "max_extent": max_extent,
        "discarded_weight": discarded_weight,
        "absolute_cutoff": absolute_cutoff,
        "relative_cutoff": relative_cutoff,
    }
    if not compute_uv:
        return in_kind(_native.singular_values(*_matrices(a, rows), cut), [a])
    factors, weight = _native.svd(*_matrices(a, rows), cut)
    result = SVDResult(*(in_kind(factor, [a]) for factor in factors))
    result.discarded_weight = weight
    return result


def qr(
    a: Any, mode: Literal["reduced"] = "reduced", *, rows: int | Sequence[int] | None = None
) -> QRResult:
    """The thin QR decomposition, with `rows` as for `svd`. R's diagonal is never negative."""
    if mode != "reduced":
        raise ValueError(f"the factors are thin: mode is {mode!r}, not 'reduced'")
    return QRResult(*(in_kind(factor, [a]) for factor in _native.qr(*_matrices(a, rows))))


def eigh(a: Any, *, rows: int | Sequence[int] | None = None) -> EighResult:
    """The ascending eigenvalues and the eigenvectors, with `rows` as for `svd`.

    NumPy reads one triangle. This reads both, and refuses a matrix that is not Hermitian.
    """
    array, axes = _matrices(a, rows)
    extents = [[array.shape[axis] for axis in side] for side in (axes.rows, axes.columns)]
    if extents[0] != extents[1]:
        raise np.linalg.LinAlgError(f"the rows are {extents[0]}, but the columns {extents[1]}")
    return EighResult(*(in_kind(factor, [a]) for factor in _native.eigh(array, axes)))


def _matrices(a: Any, rows: int | Sequence[int] | None) -> tuple[Array, Axes]:
    array = borrow(a)
    dtype, rank = _types.type_of(array), len(array.shape)
    is_widened = _types.is_integer(dtype) and gpu_of(array) is None
    array = _types.convert(array, _types.FLOAT64 if is_widened else _types.promote([dtype]))
    if rows is not None:
        named = normalize_axis_tuple(rows, rank, "rows")
        return array, Axes((), named, [axis for axis in range(rank) if axis not in named])
    if rank < 2:
        raise np.linalg.LinAlgError(f"a matrix has two dimensions, and this array has {rank}")
    return array, Axes(range(rank - 2), [rank - 2], [rank - 1])
