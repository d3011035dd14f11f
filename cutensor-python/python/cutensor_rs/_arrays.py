"""Borrowing the arrays of any library, and giving results back in kind."""

import sys
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._native import Tensor

# A Tensor is what NumPy cannot view: memory on a GPU, or bfloat16.
Array: TypeAlias = NDArray[Any] | Tensor

# DLPack's numbers for CUDA's device memory and managed memory.
_ON_GPU = (2, 13)


def borrow(operand: Any) -> Array:
    """The operand's own memory if it is an array, or else what NumPy makes of it."""
    if not is_foreign(operand):
        return np.asarray(operand)
    if hasattr(operand, "resolve_conj"):
        # torch keeps these signs in flags, which DLPack cannot carry.
        operand = operand.resolve_conj().resolve_neg()
    return _import(operand)


def borrow_output(out: Any) -> Array:
    if isinstance(out, np.ndarray):
        target: Array = np.asarray(out)
    elif not is_foreign(out):
        raise TypeError(f"out must be an array, not {type(out).__name__}")
    elif hasattr(out, "resolve_conj") and (out.is_conj() or out.is_neg()):
        raise ValueError("out is a conjugated or negated view")
    else:
        target = _import(out)
    if isinstance(target, np.ndarray) and not target.flags.writeable:
        raise ValueError("the output is read-only")
    return target


def is_foreign(operand: object) -> bool:
    return not isinstance(operand, np.ndarray) and hasattr(type(operand), "__dlpack__")


def gpu_of(array: Array) -> int | None:
    return array.gpu if isinstance(array, Tensor) else None


def check_same_device(arrays: Iterable[Array]) -> None:
    gpus = set(map(gpu_of, arrays))
    if len(gpus) > 1:
        names = sorted("the CPU" if gpu is None else f"cuda:{gpu}" for gpu in gpus)
        raise ValueError(f"the arrays are on {' and '.join(names)}: move them to one device")


def as_numpy_if_possible(array: Array) -> Array:
    if isinstance(array, Tensor) and array.gpu is None and array.dtype != "bfloat16":
        return np.asarray(array)
    return array


def in_kind(result: Array, operands: Iterable[object]) -> Any:
    """The result as an array of the first library among the operands that is not NumPy."""
    result = as_numpy_if_possible(result)
    for operand in filter(is_foreign, operands):
        if from_dlpack := _find_from_dlpack(operand):
            return from_dlpack(result)
    return result


def scalar_if_possible(result: Any) -> Any:
    """Like NumPy's einsum, this gives a number for an array without axes."""
    return result[()] if type(result) is np.ndarray and result.ndim == 0 else result


def _import(array: Any) -> Array:
    kind, number = array.__dlpack_device__()
    # The owner makes this stream wait for whatever writes the array.
    stream = {"stream": _native.stream(number)} if kind in _ON_GPU else {}
    try:
        capsule = array.__dlpack__(max_version=(1, 0), **stream)
    except TypeError:  # The standard's way to tell a producer from before version 1.
        capsule = array.__dlpack__(**stream)
    return as_numpy_if_possible(Tensor._from_capsule(capsule))


def _find_from_dlpack(array: Any) -> Callable[[Array], Any] | None:
    # torch and CuPy have it in their packages, but give their arrays no namespace.
    homes = [array.__array_namespace__()] if hasattr(array, "__array_namespace__") else []
    homes.append(type(array))
    homes += [sys.modules.get(base.__module__.partition(".")[0]) for base in type(array).__mro__]
    return next((home.from_dlpack for home in homes if hasattr(home, "from_dlpack")), None)
