"""Each library's way to compute a case into a row-major array."""

import ctypes
import json
import math
import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pytblis
import torch
from numpy.typing import NDArray

Array = NDArray[Any]
Call = Callable[[], Any]

_library = ctypes.CDLL(os.environ["PEERS_LIBRARY"])
_library.prepare.restype = ctypes.c_void_p
_library.run.restype = ctypes.c_bool
_library.peak.restype = ctypes.c_double

PLAIN_PRODUCT = "ab,bc->ac"


@dataclass
class Problem:
    """An expression and its operands, which all contestants share."""

    expr: str
    extents: dict[str, int]
    inputs: list[Array]
    output: Array
    unary: str | None = None
    is_streamed: bool = False

    @property
    def labels(self) -> list[str]:
        return split_labels(self.expr)

    @property
    def summed(self) -> tuple[int, ...]:
        """The axes of a lone input that the output lacks."""
        source, *_, target = self.labels
        is_lone = len(self.inputs) == 1
        return tuple(i for i, label in enumerate(source) if is_lone and label not in target)

    @property
    def counts_bytes(self) -> bool:
        return self.is_streamed or len(self.inputs) == 1

    @property
    def work(self) -> int:
        """The flops of a contraction, or else the bytes that are read and written."""
        if self.counts_bytes:
            return sum(array.nbytes for array in (*self.inputs, self.output))
        return math.prod(self.extents.values()) * (8 if np.iscomplexobj(self.output) else 2)


def split_labels(expr: str) -> list[str]:
    return expr.replace("->", ",").split(",")


def in_rust(contestant: str, problem: Problem, *, count: int = 1, **settings: object) -> Call:
    """A call that computes the problem `count` times."""
    arrays = [
        {"labels": labels, "shape": array.shape, "address": array.ctypes.data}
        for labels, array in zip(problem.labels, [*problem.inputs, problem.output], strict=True)
    ]
    request = {"contestant": contestant, "dtype": problem.output.dtype.name, "arrays": arrays}
    settings["unary"] = problem.unary
    job = ctypes.c_void_p(_library.prepare(json.dumps(request | settings).encode()))
    if not job:
        raise RuntimeError(f"{contestant} cannot plan {problem.expr}")

    def call() -> Array:
        if not _library.run(job, count):
            raise RuntimeError(f"{contestant} failed on {problem.expr}")
        return problem.output

    weakref.finalize(call, _library.release, job)
    return call


def peak() -> float:
    """The multiply-adds of all threads in f64, in GFLOP/s."""
    return float(max(_library.peak() for _ in range(50)) / 1e9)


def by_3m(problem: Problem) -> Call | None:
    applies = problem.expr == PLAIN_PRODUCT and np.iscomplexobj(problem.output)
    return in_rust("cutensor 3m", problem) if applies else None


def with_numpy(problem: Problem) -> Call:
    first, out = problem.inputs[0], problem.output
    if problem.unary == "Sigmoid":
        return lambda: np.reciprocal(np.exp(-first) + 1, out=out)
    if problem.unary:
        return partial(getattr(np, problem.unary.lower()), first, out=out)
    if problem.expr == PLAIN_PRODUCT:
        return lambda: np.matmul(first, problem.inputs[1], out=out)
    return lambda: np.asarray(np.einsum(problem.expr, *problem.inputs, optimize=True), order="C")


def with_pytblis(problem: Problem) -> Call | None:
    if problem.unary or problem.summed:
        return None
    function = pytblis.contract if len(problem.inputs) == 2 else pytblis.transpose_add
    return lambda: function(problem.expr, *problem.inputs, beta=0.0, out=problem.output)


def with_torch(problem: Problem) -> Call:
    *tensors, out = (torch.from_numpy(array) for array in (*problem.inputs, problem.output))
    if problem.unary:
        return partial(getattr(torch, problem.unary.lower()), *tensors, out=out)
    if problem.summed:
        return partial(torch.sum, *tensors, problem.summed, out=out)
    if problem.expr == PLAIN_PRODUCT:
        return partial(torch.matmul, *tensors, out=out)
    return lambda: torch.einsum(problem.expr, *tensors).contiguous()


def with_tcontract(problem: Problem) -> Call | None:
    return None if problem.unary or problem.summed else in_rust("tcontract", problem)


def yardstick(problem: Problem) -> Call | None:
    """NumPy's matrix product of the same size, or torch's threaded copy of the same bytes."""
    if problem.summed or problem.expr == PLAIN_PRODUCT:
        return None
    if problem.counts_bytes:
        source, target = (
            torch.from_numpy(x).view(-1) for x in (problem.inputs[-1], problem.output)
        )
        return lambda: target.copy_(source)
    a, b, d = (set(labels) for labels in problem.labels)
    batch, m, n, k = (
        math.prod(problem.extents[label] for label in group)
        for group in (a & b & d, a - b, b - a, (a & b) - d)
    )
    left, right = problem.inputs[0].reshape(batch, m, k), problem.inputs[1].reshape(batch, k, n)
    return lambda: np.matmul(left, right, out=problem.output.reshape(batch, m, n))


# Each gives None for what it cannot compute.
CONTESTANTS: dict[str, Callable[[Problem], Call | None]] = {
    "cutensor": partial(in_rust, "cutensor"),
    "numpy": with_numpy,
    "pytblis": with_pytblis,
    "torch": with_torch,
    "tcontract": with_tcontract,
    "yardstick": yardstick,
    "our 3M": by_3m,
}
