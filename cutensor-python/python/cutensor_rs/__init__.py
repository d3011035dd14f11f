"""Fast einsum, tensor networks and decompositions, on the CPU and on NVIDIA GPUs."""

import os
from typing import TYPE_CHECKING, Any

from . import _native
from ._einsum import contract, einsum, tensordot, transpose
from ._linalg import EighResult, QRResult, SVDResult, eigh, qr, svd
from ._native import Tensor
from ._network import PathInfo, Plan, contract_path

if TYPE_CHECKING:
    from ._optimizer import Optimizer

__all__ = [
    "EighResult",
    "Optimizer",
    "PathInfo",
    "Plan",
    "QRResult",
    "SVDResult",
    "Tensor",
    "contract",
    "contract_path",
    "eigh",
    "einsum",
    "qr",
    "svd",
    "tensordot",
    "transpose",
]
__version__ = _native.VERSION

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # Only those who use it pay for importing opt_einsum.
        if name == "Optimizer":
            from ._optimizer import Optimizer

            return Optimizer
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_native.before_fork,
        after_in_parent=_native.after_fork_in_parent,
        after_in_child=_native.after_fork_in_child,
    )
