"""Contractions as torch operators.

torch has two ways to add one, and each lacks something. A custom operator is what tracing and
`torch.compile` see, but it has no forward mode. An `autograd.Function` has that and `torch.func`,
and costs far less. So a function does the differentiation, and calls the operator only while
something traces it.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.autograd.function import Function

from . import _native
from ._notation import Terms, resolve, spell, sums_nothing, tensordot_expression
from ._plan import PLANS, Plan
from ._torch import TORCH, are_plain, device_of, from_native, lend, torch_einsum


class Network(NamedTuple):
    expression: str
    precision: str
    plan: Plan | None = None


def einsum(expression: str, operands: Sequence[Tensor], dtype: Any, precision: str) -> Tensor:
    wanted = _common_type(operands) if dtype is None else _torch_type(dtype)
    operands = [it if it.dtype is wanted else it.to(wanted) for it in operands]
    if len(operands) == 1 and expression.isascii() and sums_nothing(expression):
        return torch_einsum(expression, operands[0])
    return _contract(Network(expression, precision), operands)


def tensordot(a: Tensor, b: Tensor, axes: Any, precision: str) -> Tensor:
    return einsum(_tensordot_expression(a.ndim, b.ndim, axes), (a, b), None, precision)


def run(plan: Plan, operands: Sequence[Tensor]) -> Tensor:
    dtype = getattr(torch, plan._type_name)
    if any(torch.promote_types(it.dtype, dtype) != dtype for it in operands):
        raise TypeError(f"an operand cannot be cast safely to the plan's {plan._type_name}")
    network = Network(plan._terms.expression, plan._options.precision, plan)
    return _contract(network, [it.to(dtype) for it in operands])


def _common_type(operands: Sequence[Tensor]) -> torch.dtype:
    """As torch's own products do, it takes autocast's type unless there are doubles."""
    dtype = operands[0].dtype
    for operand in operands:
        if operand.dtype is not dtype:
            dtype = torch.promote_types(dtype, operand.dtype)
    if torch._C._is_any_autocast_enabled() and len(operands) > 1:
        place = operands[0].device.type
        if torch.is_autocast_enabled(place) and dtype.is_floating_point and dtype != torch.float64:
            return torch.get_autocast_dtype(place)
    return dtype


def _torch_type(dtype: Any) -> torch.dtype:
    return dtype if isinstance(dtype, torch.dtype) else TORCH.type_named(dtype)


@torch.compiler.assume_constant_result
def _tensordot_expression(left: int, right: int, axes: Any) -> str:
    return tensordot_expression((1,) * left, (1,) * right, axes, True)


def _contract(network: Network, operands: Sequence[Tensor]) -> Tensor:
    if torch.compiler.is_compiling():
        return _operator(list(operands), *_flat(network))
    function = _Transformed if torch._C._are_functorch_transforms_active() else _Eager
    return function.apply(network, *operands)


def _flat(network: Network) -> tuple[str, str, int]:
    return network.expression, network.precision, network.plan._number if network.plan else 0


def _value(network: Network, operands: Sequence[Tensor]) -> Tensor:
    first = operands[0]
    terms = resolve(network.expression, tuple([it.shape for it in operands]), True)
    device, result = device_of(operands), first.new_empty(terms.shape)
    arrays, memory = [lend(it) for it in operands], lend(result)
    if network.plan is None:
        _native.einsum(device, terms.expression, arrays, memory, 1, 0, network.precision)
    else:
        network.plan._on_device(device).run(arrays, memory)
    return result


def _gradients(
    network: Network, operands: Sequence[Tensor], cotangent: Tensor, wanted: Sequence[int]
) -> list[Tensor]:
    """All in one call, which shares their intermediates."""
    device, arrays, given = device_of(operands), [lend(it) for it in operands], lend(cotangent)
    if network.plan is None:
        text = network.expression
        if "." in text:  # Only an ellipsis may need spelling out.
            text = _labels(network, operands).expression
        found = _native.einsum_gradients(device, text, arrays, given, wanted, network.precision)
    else:
        found = network.plan._on_device(device).gradients(arrays, given, wanted)
    return [from_native(gradient) for gradient in found]


def _labels(network: Network, operands: Sequence[Tensor]) -> Terms:
    """Only the ranks decide them, so they serve symbolic shapes too."""
    return resolve(network.expression, tuple([(1,) * it.ndim for it in operands]), True)


@lru_cache(maxsize=1024)
def _unused_labels(used: tuple[str, ...], count: int) -> str:
    taken = set("".join(used))
    candidates = (spell([number]) for number in range(len(taken) + count))
    return "".join(label for label in candidates if label not in taken)[:count]


def _differentiable_gradient(
    network: Network, operands: Sequence[Tensor], cotangent: Tensor, number: int
) -> Tensor:
    """The gradient of one operand as another einsum, through which torch can go on."""
    terms, own = _labels(network, operands), operands[number]
    others = [(labels, it.conj()) for labels, it in zip(terms.inputs, operands, strict=True)]
    others[number] = (terms.output, cotangent)
    twins, output = iter(_unused_labels(terms.inputs, own.ndim)), ""
    for label, extent in zip(terms.inputs[number], own.shape, strict=True):
        if extent == 1:
            continue
        axes = (axis for labels, it in others for axis in zip(labels, it.shape, strict=True))
        if label in output:
            output += next(twins)
            eye = torch.eye(extent, dtype=own.dtype, device=own.device)
            others.append((label + output[-1], eye))
            continue
        if (label, extent) not in axes:
            others.append((label, torch.ones(extent, dtype=own.dtype, device=own.device)))
        output += label
    expression = ",".join(labels for labels, _ in others) + "->" + output
    gradient = _contract(Network(expression, network.precision), [it for _, it in others])
    return gradient.reshape(own.shape)


def _backward(
    network: Network, operands: Sequence[Tensor], cotangent: Tensor, needs: Sequence[bool]
) -> list[Tensor | None]:
    wanted = [number for number, is_needed in enumerate(needs) if is_needed]
    everything = (*operands, cotangent)
    if TORCH.has_derivatives(everything) or torch._C._are_functorch_transforms_active():
        found = [_differentiable_gradient(network, operands, cotangent, it) for it in wanted]
    elif are_plain(everything):
        found = _gradients(network, operands, cotangent, wanted)
    else:
        found = _gradients_operator(list(operands), cotangent, wanted, *_flat(network))
    gradients = iter(found)
    return [next(gradients) if is_needed else None for is_needed in needs]


def _traceable_value(network: Network, operands: Sequence[Tensor]) -> Tensor:
    if are_plain(operands):
        return _value(network, operands)
    return _operator(list(operands), *_flat(network))


class _Derivatives(Function):
    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
        needs = ctx.needs_input_grad[1:]
        return None, *_backward(ctx.network, ctx.saved_tensors, cotangent, needs)

    @staticmethod
    def jvp(ctx: Any, _: None, *tangents: Tensor | None) -> Tensor:
        operands = ctx.saved_tensors
        terms = [
            _contract(ctx.network, [*operands[:number], tangent, *operands[number + 1 :]])
            for number, tangent in enumerate(tangents)
            if tangent is not None
        ]
        return sum(terms[1:], terms[0])


def _remember(ctx: Any, network: Network, operands: Sequence[Tensor]) -> None:
    ctx.network = network
    ctx.save_for_backward(*operands)


class _Eager(_Derivatives):
    """A function without `setup_context`, for which torch would bind the signature on each call."""

    @staticmethod
    def forward(ctx: Any, network: Network, *operands: Tensor) -> Tensor:
        _remember(ctx, network, operands)
        if forward_ad._current_level >= 0:
            ctx.save_for_forward(*operands)
        return _traceable_value(network, operands)


class _Transformed(_Derivatives):
    """The form that `torch.func` needs."""

    @staticmethod
    def forward(network: Network, *operands: Tensor) -> Tensor:
        return _traceable_value(network, operands)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _remember(ctx, inputs[0], inputs[1:])
        ctx.save_for_forward(*inputs[1:])

    @staticmethod
    def vmap(_: Any, axes: tuple[Any, ...], network: Network, *operands: Tensor) -> Any:
        return _batched(network, operands, axes[1:]), 0


def _batched(network: Network, operands: Sequence[Tensor], axes: Sequence[int | None]) -> Tensor:
    """One more label, for which a plan has no order."""
    pairs = list(zip(operands, axes, strict=True))
    shapes = tuple([(1,) * (it.ndim - (axis is not None)) for it, axis in pairs])
    terms = resolve(network.expression, shapes, True)
    label = _unused_labels(terms.inputs, 1)
    inputs = [
        labels if axis is None else labels[:axis] + label + labels[axis:]
        for labels, axis in zip(terms.inputs, axes, strict=True)
    ]
    expression = f"{','.join(inputs)}->{label}{terms.output}"
    return _contract(Network(expression, network.precision), operands)


@torch.library.custom_op("cutensor_rs::einsum", mutates_args=())
def _operator(operands: list[Tensor], expression: str, precision: str, plan: int) -> Tensor:
    return _value(Network(expression, precision, PLANS.get(plan)), operands)


@_operator.register_fake
def _(operands: list[Tensor], expression: str, precision: str, plan: int) -> Tensor:
    terms = _labels(Network(expression, precision), operands)
    extents: dict[str, Any] = {}
    for labels, operand in zip(terms.inputs, operands, strict=True):
        for label, extent in zip(labels, operand.shape, strict=True):
            if label not in extents or extents[label] == 1:
                extents[label] = extent
    return operands[0].new_empty([extents[label] for label in terms.output])


@_operator.register_vmap
def _(
    _: Any, axes: Any, operands: list[Tensor], expression: str, precision: str, plan: int
) -> tuple[Tensor, int]:
    return _batched(Network(expression, precision), operands, axes[0]), 0


def _set_up(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    operands, expression, precision, plan = inputs
    _remember(ctx, Network(expression, precision, PLANS.get(plan)), operands)


def _pull(ctx: Any, cotangent: Tensor) -> tuple[Any, ...]:
    gradients = _backward(ctx.network, ctx.saved_tensors, cotangent, ctx.needs_input_grad[0])
    return gradients, None, None, None


_operator.register_autograd(_pull, setup_context=_set_up)


@torch.library.custom_op("cutensor_rs::einsum_gradients", mutates_args=())
def _gradients_operator(
    operands: list[Tensor],
    cotangent: Tensor,
    wanted: list[int],
    expression: str,
    precision: str,
    plan: int,
) -> list[Tensor]:
    return _gradients(Network(expression, precision, PLANS.get(plan)), operands, cotangent, wanted)


@_gradients_operator.register_fake
def _(operands: list[Tensor], cotangent: Tensor, wanted: list[int], *_: Any) -> list[Tensor]:
    return [operands[number].new_empty(operands[number].shape) for number in wanted]
