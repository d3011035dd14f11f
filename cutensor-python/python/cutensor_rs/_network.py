"""Orders for networks, and plans that run them within a memory limit."""

import operator
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from . import _native, _types
from ._arrays import borrow, check_same_device, gpu_of, in_kind, is_foreign, scalar_if_possible
from ._integers import contract_exactly
from ._notation import parse

Path: TypeAlias = list[tuple[int, ...]]
Objective: TypeAlias = Literal["flops", "time"]

# The library never slices for this limit.
_UNLIMITED = 2 * sys.maxsize + 1


@dataclass(frozen=True)
class Search:
    minimize: Objective | None
    effort: int | None
    time_limit: float | None
    seed: int


@dataclass(frozen=True)
class PathInfo:
    """What an order costs. The names that opt_einsum's report has mean the same here."""

    path: Path
    #: The elements of each step's result.
    size_list: list[int]
    multiply_adds: int
    #: Two operations for each multiply-add, but one in a step that sums nothing.
    opt_cost: int

    @property
    def largest_intermediate(self) -> int:
        return max(self.size_list, default=1)

    def __str__(self) -> str:
        return (
            f"{len(self.path)} steps, {self.multiply_adds:.3e} multiply-adds,"
            f" at most {self.largest_intermediate:.3e} elements in an intermediate"
        )


def contract_path(
    *arguments: Any,
    shapes: bool = False,
    optimize: object = None,
    memory_limit: int | None = None,
    minimize: Objective = "flops",
    effort: int | None = None,
    time_limit: float | None = None,
    seed: int = 0,
) -> tuple[Path, PathInfo]:
    """An order for an einsum, and a report on it, as from `opt_einsum.contract_path`.

    With `shapes`, the operands are shapes. A path as `optimize` is costed, and anything else has no
    effect. An order with an intermediate of more than `memory_limit` elements is refused. The
    other options are those of `Optimizer`.
    """
    expression, operands = parse(arguments)
    network = _native.Network.einsum(expression, [_shape(it, shapes) for it in operands])
    path = _steps(optimize) if isinstance(optimize, list | tuple) else None
    info = find_order(network, Search(minimize, effort, time_limit, seed), memory_limit, path)
    return list(info.path), info


def find_order(
    network: _native.Network, search: Search, most_elements: int | None, path: Path | None = None
) -> PathInfo:
    plan = network.plan("float32", None, search, path, _UNLIMITED)
    steps = [(int(size), int(work)) for size, work in plan.steps]
    info = PathInfo(
        path=_steps(plan.path),
        size_list=[size for size, _ in steps],
        multiply_adds=sum(work for _, work in steps),
        opt_cost=sum(work if work == size else 2 * work for size, work in steps),
    )
    # The last is the result, which no order avoids. opt_einsum's -1 is no limit.
    largest = max(info.size_list[:-1], default=0)
    if most_elements is not None and most_elements != -1 and largest > most_elements:
        raise MemoryError(
            f"the order has an intermediate of {largest} elements, above the limit of"
            f" {most_elements}: a Plan meets a limit by slicing"
        )
    return info


class Plan:
    """An einsum with its order and its slicing, to call on any operands of the same shapes.

    The arguments are einsum's, and give the shapes, the type and the GPU. With `shapes` the
    operands are shapes, and the plan is for float64 on the CPU unless `dtype` or `gpu` is given.

    It is sliced until a call allocates at most `memory_limit` bytes, by default three quarters of
    what is free. A `path` replaces the search, whose options are those of `Optimizer`.
    """

    def __init__(
        self,
        *arguments: Any,
        shapes: bool = False,
        dtype: DTypeLike | None = None,
        gpu: int | None = None,
        memory_limit: int | None = None,
        path: Sequence[Sequence[int]] | None = None,
        minimize: Objective = "time",
        effort: int | None = None,
        time_limit: float | None = None,
        seed: int = 0,
    ) -> None:
        expression, operands = parse(arguments)
        arrays = [] if shapes else [borrow(operand) for operand in operands]
        check_same_device(arrays)
        if gpu is None and arrays:
            gpu = gpu_of(arrays[0])
        dtypes = [_types.type_of(array) for array in arrays] or [_types.FLOAT64]
        self._dtype = _types.promote(dtypes) if dtype is None else _types.named(dtype)
        is_exact = _types.is_integer(self._dtype) and gpu is None
        extents = [_shape(operand, shapes) for operand in arrays or operands]
        self._plan = _native.Network.einsum(expression, extents).plan(
            _types.name_of(_types.FLOAT64 if is_exact else self._dtype),
            gpu,
            Search(minimize, effort, time_limit, seed),
            None if path is None else _steps(path),
            None if memory_limit is None else _bytes(memory_limit),
        )
        self._again = partial(
            Plan,
            *(expression, *extents),
            shapes=True,
            dtype=_types.name_of(self._dtype),
            gpu=gpu,
            memory_limit=memory_limit,
            minimize=minimize,
        )

    def __call__(self, *operands: Any) -> Any:
        """Contracts operands whose types can be cast safely to the plan's."""
        arrays = [borrow(operand) for operand in operands]
        check_same_device(arrays)
        arrays = _types.convert_all(arrays, self._dtype, "safe")
        if _types.is_integer(self._dtype):
            exact = contract_exactly(self._plan.run, arrays, self._dtype)
            return scalar_if_possible(in_kind(exact, operands))
        return scalar_if_possible(in_kind(self._plan.run(arrays), operands))

    @property
    def path(self) -> Path:
        """The order, in opt_einsum's format."""
        return _steps(self._plan.path)

    @property
    def flops(self) -> float:
        """The real operations of a call: 2 for a multiply-add, or 8 for a complex one."""
        return self._plan.flops

    @property
    def peak_bytes(self) -> int:
        """The memory that a call needs beside its operands."""
        return self._plan.peak_bytes

    @property
    def slices(self) -> int:
        """The number of slices, which is 1 if nothing is sliced."""
        return self._plan.slices

    @property
    def overhead(self) -> float:
        """The cost of a call, as a multiple of what it would be without slicing."""
        return self._plan.overhead

    def __repr__(self) -> str:
        return f"<cutensor_rs.Plan: {self._plan.summary}>"

    def __reduce__(self) -> tuple[Callable[[], "Plan"], tuple[()]]:
        """Another process slices the same order again."""
        return partial(self._again, path=self.path), ()


def _shape(operand: Any, is_shape: bool) -> tuple[int, ...]:
    if not is_shape:
        return tuple(operand.shape) if is_foreign(operand) else np.shape(operand)
    shape = tuple(map(operator.index, operand))
    if min(shape, default=0) < 0:
        raise ValueError(f"the shape {shape} has a negative extent")
    return shape


def _steps(path: Sequence[Any]) -> Path:
    """A path of NumPy's starts with a word."""
    steps = [tuple(step) for step in path if not isinstance(step, str)]
    if any(position < 0 for step in steps for position in step):
        raise ValueError("invalid contraction path: it has a negative position")
    return steps


def _bytes(limit: float) -> int:
    if not limit >= 0:
        raise ValueError(f"memory_limit is {limit}, which is no number of bytes")
    return int(min(limit, _UNLIMITED))
