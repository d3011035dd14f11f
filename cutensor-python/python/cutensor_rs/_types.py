"""NumPy's rules for promoting and casting, with bfloat16 added."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _native
from ._arrays import Array, as_numpy_if_possible
from ._native import Tensor

DType: TypeAlias = np.dtype[Any]
Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]

# It stands for a type that NumPy lacks, and no array has it.
BFLOAT16 = np.dtype([("bfloat16", "V2")])
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def named(dtype: DTypeLike) -> DType:
    """The type of this name, in the machine's byte order."""
    if isinstance(dtype, str) and dtype == "bfloat16":
        return BFLOAT16
    return _supported(np.dtype(dtype)).newbyteorder("=")


def name_of(dtype: DType) -> str:
    return "bfloat16" if dtype is BFLOAT16 else dtype.name


def type_of(array: Array) -> DType:
    return named(array.dtype) if isinstance(array, Tensor) else _supported(array.dtype)


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "biu"


def promote(dtypes: Sequence[DType], scalars: Sequence[complex] = ()) -> DType:
    """NumPy's result type. Beside any other type, bfloat16 counts as float32."""
    common = np.result_type(*{FLOAT32 if it is BFLOAT16 else it for it in dtypes}, *scalars)
    is_bfloat16 = common == FLOAT32 and all(it is BFLOAT16 for it in dtypes)
    return BFLOAT16 if is_bfloat16 else _supported(common)


def check_cast(what: str, source: DType, target: DType, casting: Casting) -> None:
    if target is BFLOAT16:
        is_lossy = casting in ("same_kind", "unsafe")
        allowed = source is BFLOAT16 or (is_lossy and np.can_cast(source, FLOAT32, casting))
    else:
        allowed = np.can_cast(FLOAT32 if source is BFLOAT16 else source, target, casting)
    if not allowed:
        raise TypeError(
            f"cannot cast {what} from {name_of(source)} to {name_of(target)}"
            f" according to the rule {casting!r}"
        )


def convert_all(arrays: Iterable[Array], dtype: DType, casting: Casting) -> list[Array]:
    converted = []
    for number, array in enumerate(arrays):
        check_cast(f"operand {number}", type_of(array), dtype, casting)
        converted.append(convert(array, dtype))
    return converted


def convert(array: Array, dtype: DType, copy: bool = False) -> Array:
    """The array itself if it is of this type and usable in place, or else a copy that is."""
    if isinstance(array, Tensor):
        if type_of(array) == dtype and not copy:
            return array
        converted = array._zeros_like(name_of(dtype))
        _native.copy(array, converted)
        return as_numpy_if_possible(converted)
    if dtype is BFLOAT16:
        raise TypeError("NumPy's arrays cannot be converted to bfloat16")
    if is_integer(dtype):
        return array.astype(dtype, copy=copy)
    if array.dtype.kind in "iu" and array.size:
        _warn_of_rounding(max(int(array.max()), -int(array.min())), dtype)
    return array.astype(dtype, copy=copy or not _native.is_usable(array, False))


def assign(source: Array, target: Array) -> None:
    """Copies a new array into one of its shape, and casts it as need be."""
    if isinstance(target, Tensor):
        _native.copy(convert(source, promote([type_of(source), FLOAT32])), target)
    else:
        readable = convert(source, FLOAT32) if isinstance(source, Tensor) else source
        np.copyto(target, np.asarray(readable), casting="unsafe")


def _supported(dtype: DType) -> DType:
    if dtype is BFLOAT16 or is_integer(dtype) or dtype.char in "efdFD":
        return dtype
    raise TypeError(
        f"cannot compute with {dtype}: the types are bool, the integers, float16, bfloat16,"
        " float32, float64, complex64 and complex128"
    )


def _warn_of_rounding(largest: int, dtype: DType) -> None:
    digits = np.finfo(dtype).nmant + 1
    if largest > 2**digits:
        message = f"integers beyond 2**{digits}, such as {largest}, may be rounded in {dtype}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
