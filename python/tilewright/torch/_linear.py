"""A linear layer on our kernels, forward and backward."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.compiler import is_dynamo_compiling

from . import _autocast
from ._arrays import PLAIN_TYPES
from ._autograd import unchecked_apply
from ._layer import Layer, by_operator, multiply, note, obstacle, operator_obstacle, parameters_of, watcher


class Linear(Layer, nn.Linear):
    def forward(self, input: Tensor) -> Tensor:
        if not torch.jit.is_scripting():  # type: ignore[attr-defined]
            result = run(self, input)
            if result is not None:
                return result
        return F.linear(input, self.weight, self.bias)


def _check_for_data(*tensors: Any) -> None:
    """Some releases of PyTorch return uninitialised memory here."""
    if len({x.is_meta for x in tensors if isinstance(x, Tensor)}) > 1:
        raise RuntimeError(
            "some of this layer's input, weight and bias are on the meta device, and so have no data; "
            "load the weights first, or move them all there"
        )


def run(layer: Layer, x: Tensor) -> Tensor | None:
    """layer(x); None leaves the call to the original class."""
    weight, bias = parameters_of(layer)
    if not isinstance(x, Tensor):
        return None
    why = obstacle(layer, x, weight)
    takes_operator = not why and (is_dynamo_compiling() or type(weight) not in PLAIN_TYPES)
    if takes_operator:
        why = operator_obstacle(layer, x, weight)
    elif not why and type(x) not in PLAIN_TYPES:
        why = f"its input is a {type(x).__name__}"
    elif not why and (x.is_nested or x.layout is not torch.strided or (bias is not None and bias.ndim != 1)):
        why = "its tensors are not plain arrays"
    if why:
        note(layer, why)
        _check_for_data(x, weight, bias)
        return None
    epilogue, inputs = (None, None) if bias is None else ("acc + bias", {"bias": bias})
    if takes_operator:
        note(layer, None)
        return by_operator(layer, x, weight, epilogue, inputs)
    if torch._C._is_any_autocast_enabled() and torch.is_autocast_enabled(device := x.device.type):
        dtype = torch.get_autocast_dtype(device)
        x, weight = _autocast.cast(x, dtype), _autocast.cast(weight, dtype)

    def theirs() -> Tensor:
        return F.linear(x, weight if layer.transposed else weight.T, bias)

    result = multiply(layer, x, weight, layer.transposed, epilogue, inputs, theirs)
    if isinstance(result, str):
        note(layer, result)
        _check_for_data(x, weight, bias)
        return theirs()
    layer.__dict__["_last_call"] = None
    if torch.is_grad_enabled() and (
        weight.requires_grad or x.requires_grad or (bias is not None and bias.requires_grad)
    ):
        return _attach(x, weight, bias, (layer, result))  # type: ignore[no-any-return]
    return result


class _LayerNode(torch.autograd.Function):
    """Puts a finished product in the graph. It keeps what PyTorch's node would keep."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Any, done: tuple[Layer, Tensor]) -> Tensor:
        ctx.save_for_backward(x if weight.requires_grad else None, weight if x.requires_grad else None)
        ctx.layer, ctx.bias_dtype = done[0], None if bias is None else bias.dtype
        return done[1]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        layer, (need_x, need_weight, need_bias, _) = ctx.layer, ctx.needs_input_grad
        is_ours = not (torch.is_grad_enabled() or is_dynamo_compiling() or watcher()) and _is_dense(grad)

        def product(a: Tensor, b: Tensor, transposed: bool) -> Tensor:
            def theirs() -> Tensor:
                return a @ (b.T if transposed else b)

            result = multiply(layer, a, b, transposed, None, None, theirs) if is_ours else ""
            return theirs() if isinstance(result, str) else result

        grad_x = product(grad, weight, not layer.transposed) if need_x else None
        grad_weight = None
        if need_weight:
            left, right = (grad, x) if layer.transposed else (x, grad)
            grad_weight = product(_as_rows(left).t(), _as_rows(right), False)
        return grad_x, grad_weight, _as_rows(grad).sum(0, dtype=ctx.bias_dtype) if need_bias else None, None


_attach = unchecked_apply(_LayerNode)


def _is_dense(x: Tensor) -> bool:
    return type(x) is Tensor and torch._C._has_storage(x)


def _as_rows(x: Tensor) -> Tensor:
    return x if x.ndim == 2 else x.reshape(x.shape[:-1].numel(), x.shape[-1])
