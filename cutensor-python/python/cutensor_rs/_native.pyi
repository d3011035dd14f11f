from collections.abc import Mapping, Sequence
from typing import Any, final

from numpy.typing import NDArray

from ._arrays import Array
from ._linalg import Axes
from ._network import Search

VERSION: str

@final
class Tensor:
    @staticmethod
    def _from_capsule(capsule: object) -> Tensor: ...
    def _zeros_like(self, dtype: str) -> Tensor: ...
    @property
    def gpu(self) -> int | None: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> str: ...
    @property
    def __array_interface__(self) -> dict[str, Any]: ...
    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class Network:
    def __new__(
        cls, inputs: Sequence[Sequence[int]], output: Sequence[int], extents: Sequence[int]
    ) -> Network: ...
    @staticmethod
    def einsum(expression: str, shapes: Sequence[Sequence[int]]) -> Network: ...
    def plan(
        self,
        dtype: str,
        gpu: int | None,
        search: Search,
        path: Sequence[Sequence[int]] | None,
        memory_limit: int | None,
    ) -> Plan: ...

@final
class Plan:
    path: list[list[int]]
    steps: list[tuple[float, float]]
    flops: float
    peak_bytes: int
    slices: int
    overhead: float
    summary: str
    def run(self, operands: Sequence[Array]) -> Tensor: ...

def stream(gpu: int) -> int | None: ...
def is_usable(array: Array, for_writing: bool) -> bool: ...
def plain_einsum(
    expression: str, operands: tuple[object, ...], out: object = None
) -> NDArray[Any] | None: ...
def einsum(
    expression: str,
    operands: Sequence[Array],
    out: Array | None = None,
    alpha: complex = ...,
    beta: complex = ...,
) -> Array: ...
def copy(source: Array, target: Array) -> None: ...
def svd(a: Array, axes: Axes, cut: Mapping[str, float | None]) -> tuple[list[Tensor], float]: ...
def singular_values(a: Array, axes: Axes, cut: Mapping[str, float | None]) -> Tensor: ...
def qr(a: Array, axes: Axes) -> list[Tensor]: ...
def eigh(a: Array, axes: Axes) -> list[Tensor]: ...
def before_fork() -> None: ...
def after_fork_in_parent() -> None: ...
def after_fork_in_child() -> None: ...
