"""Exact contractions of integers, on an engine that has floats alone.

A float64 holds every integer below 2**53. If the contraction of the operands' magnitudes stays
below that, so does each partial sum that reaches the result, and nothing is rounded. Otherwise the
widest operand is cut into its high and low bits, since the result is linear in it.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._arrays import Array
from ._types import DType

Run: TypeAlias = Callable[[Sequence[Array]], Array]

# Each doubles the work. Three operands of 64 bits need six to nine.
_MOST_CUTS = 10


def contract_exactly(run: Run, operands: Sequence[Array], dtype: DType) -> NDArray[Any]:
    """What `run` would give in `dtype`, which wraps around on overflow as NumPy's integers do."""
    signed = [np.asarray(operand).astype(np.int64, copy=False) for operand in operands]
    return _modulo_2_64(run, signed, _MOST_CUTS).astype(dtype, copy=False)


def _modulo_2_64(run: Run, operands: list[NDArray[np.int64]], cuts: int) -> NDArray[np.int64]:
    floats = [operand.astype(np.float64) for operand in operands]
    has_negatives = any((operand < 0).any() for operand in operands)
    bound = np.asarray(run([np.asarray(abs(it)) for it in floats] if has_negatives else floats))
    if bound.max(initial=0) < 2.0**53:
        return np.asarray(run(floats) if has_negatives else bound).astype(np.int64)

    widths = [int(abs(operand).max(initial=0)).bit_length() for operand in floats]
    widest, shift = widths.index(max(widths)), max(widths) // 2
    if cuts == 0 or shift == 0:
        raise OverflowError(
            "the sums of these integers are too large to compute exactly:"
            " give fewer operands at a time, or convert them to float64"
        )

    def with_part(part: Any) -> NDArray[np.int64]:
        parts = [*operands[:widest], np.asarray(part), *operands[widest + 1 :]]
        return _modulo_2_64(run, parts, cuts - 1)

    total = with_part(operands[widest] >> shift)
    total <<= shift
    total += with_part(operands[widest] & ((1 << shift) - 1))
    return total
