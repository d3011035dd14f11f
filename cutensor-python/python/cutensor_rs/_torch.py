"""torch's tensors. This is imported when the first of them appears."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.utils.dlpack import to_dlpack

from . import _devices, _native, _types
from ._libraries import Allocating
from ._native import Device, Tensor
from ._notation import resolve
from ._types import Array, DType, Shape

# Bound now, since a program may replace it by ours.
torch_einsum = torch.einsum
_PLAIN_CLASSES = (torch.Tensor, torch.nn.Parameter)
_CPU = torch.device("cpu")
_FLOATS = {
    getattr(torch, name)
    for name in ("float16", "bfloat16", "float32", "float64", "complex64", "complex128")
}


class Torch(Allocating):
    stretches_tensordot = True
    widens_sums = True

    def gpu_of(self, array: Any) -> int | None:
        return int(array.get_device()) if array.is_cuda else None

    def device(self, gpu: int) -> Device:
        stream = torch.cuda.current_stream(gpu)
        return _devices.on_callers_stream(gpu, stream.cuda_stream, stream, _allocate)

    def borrow(self, array: Any, device: Device, is_own_stream: bool) -> Array:
        _refuse_what_torch_records(array)
        if array.is_conj() or array.is_neg():
            # torch keeps these signs in flags, which DLPack cannot carry.
            array = array.resolve_conj().resolve_neg()
        if device.gpu is None or is_own_stream:
            return Tensor._from_capsule(to_dlpack(array))
        return super().borrow(array.detach(), device, is_own_stream)

    def borrow_output(self, array: Any, device: Device, is_own_stream: bool) -> Array:
        if array.is_conj() or array.is_neg():
            raise ValueError("the output is a conjugated or negated view")
        if array.is_inference() and not torch.is_inference_mode_enabled():
            raise ValueError("the output is an inference tensor, and read-only outside that mode")
        return self.borrow(array, device, is_own_stream)

    def note_write(self, array: Any) -> None:
        """A backward pass that has saved the tensor then fails, as after torch's own writes."""
        torch.autograd.graph.increment_version(array)

    def empty(self, shape: Shape, dtype: DType, device: Device) -> tuple[Any, Array]:
        place = _CPU if device.gpu is None else _cuda(device.gpu)
        array = torch.empty(shape, dtype=_torch_type(dtype), device=place)
        return array, Tensor._from_capsule(to_dlpack(array))

    def plain_einsum(self, expression: str, operands: tuple[Any, ...]) -> Any:
        """For ordinary tensors of one type of floats on one device, which torch does not follow."""
        first = operands[0]
        dtype, place = first.dtype, first.device
        if dtype not in _FLOATS:
            return None
        for it in operands:
            is_ordinary = type(it) in _PLAIN_CLASSES and not (it.is_conj() or it.is_neg())
            if not is_ordinary or it.dtype is not dtype or it.device != place:
                return None
        arrays = [Tensor._from_capsule(to_dlpack(it)) for it in operands]
        terms = resolve(expression, tuple([it.shape for it in operands]), True)
        device = self.device(place.index) if first.is_cuda else _devices.CPU
        result = first.new_empty(terms.shape)
        memory = Tensor._from_capsule(to_dlpack(result))
        _native.einsum(device, terms.expression, arrays, memory, 1, 0, "full")
        return result

    def has_derivatives(self, tensors: Sequence[Any]) -> bool:
        return any(map(_has_derivative, tensors))

    def type_named(self, dtype: Any) -> Any:
        return _torch_type(_types.named(dtype))

    def transpose(self, array: Any, axes: Sequence[int]) -> Any:
        return array.permute(tuple(axes))

    def einsum_view(self, expression: str, array: Any, dtype: DType | None) -> Any:
        if dtype is not None and _torch_type(dtype) != array.dtype:
            return None
        try:
            return torch_einsum(expression, array)
        except RuntimeError:  # The library takes more labels, and says more of what it refuses.
            return None


TORCH = Torch()


def follows(operands: Sequence[Any]) -> bool:
    """Whether they are tensors, some of floats, that torch differentiates, traces or casts."""
    is_followed, has_floats = torch.compiler.is_compiling(), False
    for it in operands:
        if not isinstance(it, torch.Tensor):
            return False
        is_followed = is_followed or _has_derivative(it) or _has_own_operators(it)
        has_floats = has_floats or it.dtype in _FLOATS
    return has_floats and (is_followed or _is_recording() or torch._C._is_any_autocast_enabled())


def are_plain(tensors: Sequence[Any]) -> bool:
    """Whether they have memory, and nothing is waiting to hear of an operator on them."""
    for it in tensors:
        if type(it) not in _PLAIN_CLASSES or it.is_meta:
            return False
    return not (torch._C._len_torch_dispatch_stack() or torch._C._get_tracing_state())


def device_of(tensors: Sequence[Any]) -> Device:
    """The first one's. The library refuses any that is elsewhere."""
    return TORCH.device(tensors[0].get_device()) if tensors[0].is_cuda else _devices.CPU


def lend(tensor: Any) -> Tensor:
    """Its memory, or that of a copy if it has a sign in a flag, which DLPack cannot carry."""
    if tensor.is_conj() or tensor.is_neg():
        tensor = tensor.resolve_conj().resolve_neg()
    return Tensor._from_capsule(to_dlpack(tensor))


def from_native(result: Tensor) -> Any:
    """Takes over a result that was computed on torch's current stream."""
    return torch._C._from_dlpack(result.__dlpack__())


def _refuse_what_torch_records(tensor: Any) -> None:
    """Outside our operators torch cannot see our work, so a derivative or a trace would lack it."""
    if _has_derivative(tensor):
        cause = "requires a gradient or has a tangent: detach it"
    elif _is_recording():
        cause = "is being traced, or is under a transform of torch.func"
    elif _has_own_operators(tensor):
        cause = f"is a {type(tensor).__name__}, which has its own operators"
    else:
        return
    raise BufferError(f"this call of cutensor_rs is no torch operator, and a tensor {cause}")


def _has_own_operators(tensor: Any) -> bool:
    kind = type(tensor)
    return (
        kind is not torch.Tensor and kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    )


def _has_derivative(tensor: Any) -> bool:
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    return forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None


def _is_recording() -> bool:
    """Whether `jit.trace`, `make_fx` or `torch.func` is at work. torch's tests are private."""
    return bool(
        torch._C._get_tracing_state()
        or torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY)
        or torch._C._are_functorch_transforms_active()
    )


def _allocate(gpu: int, size: int) -> Tensor:
    return Tensor._from_capsule(to_dlpack(torch.empty(size, dtype=torch.uint8, device=_cuda(gpu))))


@cache
def _cuda(gpu: int) -> Any:
    return torch.device("cuda", gpu)


@cache
def _torch_type(dtype: DType) -> Any:
    return getattr(torch, _types.name_of(dtype))
