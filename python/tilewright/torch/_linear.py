"""A linear layer on our kernels, alone or fused with what follows it."""

from __future__ import annotations

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .._api import dispatch
from ._arrays import FLOATS, PLAIN_TYPES, in_forward_mode


class Linear(nn.Linear):
    """What `accelerate` turns an nn.Linear into. It leaves to PyTorch what we cannot run."""

    precision: str | None = None  # For f32 weights.

    def forward(self, input: Tensor) -> Tensor:
        weight, bias = self.weight, self.bias
        if not can_run(input, weight):
            return F.linear(input, weight, bias)
        if bias is None:
            return _product(self, input, weight, weight, None, None)
        return _product(self, input, weight, weight, "acc + bias", {"bias": bias})


def can_run(x: Tensor, weight: Tensor) -> bool:
    # Our operator has no rule for torch.func or forward mode, and the older tracers cannot record it.
    if not isinstance(x, Tensor) or torch.jit.is_tracing():  # type: ignore[attr-defined]
        return False
    if torch._C._are_functorch_transforms_active() or in_forward_mode():
        return False
    # Other subclasses, such as quantised weights, have their own idea of a linear layer.
    known = type(weight) in PLAIN_TYPES or hasattr(weight, "device_mesh") or torch.compiler.is_exporting()
    return known and weight.dtype in FLOATS and (x.is_cuda or x.is_cpu) and not (x.is_nested or x.is_sparse)


def _product(
    layer: Linear, x: Tensor, weight: Tensor, weights: Any, epilogue: str | None, inputs: Any
) -> Tensor:
    precision = layer.precision if weight.dtype is torch.float32 else None
    options = (epilogue, None, precision, None, None, None, None)
    return dispatch(x, weights, None, None, inputs, options, True)  # type: ignore[no-any-return]


def activated(layer: Linear, x: Tensor, activation: str) -> Tensor:
    """activation(layer(x))"""
    weight, bias = layer.weight, layer.bias
    if bias is None:
        return _product(layer, x, weight, weight, f"{activation}(acc)", None)
    return _product(layer, x, weight, weight, f"{activation}(acc + bias)", {"bias": bias})


def gated(gate: Linear, up: Linear, x: Tensor, activation: str) -> Tensor:
    """activation(gate(x)) * up(x)"""
    weight, bias, bias2 = gate.weight, gate.bias, up.bias
    inputs, first, second = {}, "acc", "acc2"
    if bias is not None:
        inputs["bias"], first = bias, "acc + bias"
    if bias2 is not None:
        inputs["bias2"], second = bias2, "(acc2 + bias2)"
    return _product(gate, x, weight, (weight, up.weight), f"{activation}({first}) * {second}", inputs)


def added(layer: Linear, x: Tensor, residual: Any) -> Any:
    """layer(x) + residual"""
    weight, bias = layer.weight, layer.bias
    same_kind = type(residual) is Tensor and residual.dtype is x.dtype
    if not same_kind or residual.shape != (*x.shape[:-1], layer.out_features):
        return layer.forward(x) + residual  # This sum may promote the type or widen the shape.
    if bias is None:
        return _product(layer, x, weight, weight, "acc + residual", {"residual": residual})
    return _product(layer, x, weight, weight, "acc + bias + residual", {"bias": bias, "residual": residual})
