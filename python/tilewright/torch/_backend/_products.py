"""A graph's matrix products, in one form."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from typing import Any

import torch
from torch.fx import Node

from .._arrays import FLOATS, TYPE_NAMES
from .._terms import Term
from . import _quantized
from ._graph import QUANTIZED, argument, aten, first, hint, same, size_of, value
from ._quantized import ACC, Quantization

_FP8 = (torch.float8_e4m3fn, torch.float8_e5m2)
_ROWWISE = 1  # Among torch.nn.functional.ScalingType, after the one for whole tensors.
_ADDING = (aten.addmm, aten.baddbmm)
_SCALED = (aten._scaled_mm, aten._scaled_mm_v2)
_UNSERVED = {
    aten._int_mm: "its integer sums would pass through f32",
    aten._scaled_grouped_mm: "it has scales for each group",
    aten.convolution: "its windows are not a tiling of its input",
    aten.convolution_backward: "its windows are not a tiling of its input",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Product:
    """node = `epilogue`(left @ right) * each of `scales` + `beta` * `addend`"""

    node: Node
    left: Node
    right: Node
    scales: tuple[Node | float, ...] = ()
    addend: Node | None = None
    beta: float = 1
    group_ends: Node | None = None
    quantization: Quantization | None = None  # With one, `right` is the codes.
    epilogue: Term = ACC

    def reader(self) -> Node:
        """The node whose arguments the operands are."""
        return first(self.node) if self.quantization else self.node

    def weights(self) -> list[Node]:
        return [self.right, *(self.quantization.parts.values() if self.quantization else ())]

    def is_grouped(self) -> bool:
        return self.group_ends is not None or self.node.target is aten._grouped_mm.default

    def kind(self) -> Hashable:
        """What the right operands of one kernel must agree in."""
        return value(self.right).dtype, self.quantization and self.quantization.kind()

    def sizes(self) -> tuple[int, ...]:
        """Of the batch if there is one, then M, N and K."""
        return tuple(map(hint, (*value(self.node).shape, value(self.left).shape[-1])))

    def shape(self) -> list[Any]:
        """The result's, with nodes for symbolic sizes."""
        return [*(size_of(self.left, i) for i in range(value(self.left).ndim - 1)), size_of(self.right, -1)]

    def may_skip_promotion(self) -> bool:
        """Whether PyTorch may keep FP8 sums in the tensor cores' short format. We never do."""
        return value(self.left).dtype in _FP8 and bool(argument(self.node, "use_fast_accum"))

    def __str__(self) -> str:
        kind = self.quantization.format if self.quantization else TYPE_NAMES[value(self.left).dtype]
        return f"{self.reader().name} {'x'.join(map(str, self.sizes()))} {kind}"


def read_product(node: Node) -> Product | str:
    """The product, or why our kernels cannot compute it."""
    if QUANTIZED in node.meta:
        return _read_quantized(node)
    packet = getattr(node.target, "overloadpacket")  # noqa: B009
    if packet in _UNSERVED:
        return _UNSERVED[packet]
    args: Any = node.args
    product = Product(node, *args[packet in _ADDING :][:2])
    operands, result = [value(x).dtype for x in (product.left, product.right)], value(node).dtype
    if result not in FLOATS or not set(operands) <= set(_FP8 if packet in _SCALED else FLOATS):
        return f"it multiplies {operands[0]} into {result}"
    if 0 in product.sizes():
        return "it is empty"
    if packet in _ADDING:
        alpha, beta = argument(node, "alpha"), argument(node, "beta")
        if isinstance(alpha, Node) or isinstance(beta, Node) or alpha == 0:
            return "its factors are symbolic, or alpha is 0"
        scales = () if alpha == 1 else (alpha,)
        return dataclasses.replace(product, scales=scales, addend=args[0] if beta else None, beta=beta)
    if packet in _SCALED:
        return _with_scales(product)
    if packet is aten._grouped_mm:
        if value(product.left).ndim != 2 or argument(node, "bias"):
            return "only rows and K can be grouped"
        return dataclasses.replace(product, group_ends=argument(node, "offs"))
    return product


def _read_quantized(node: Node) -> Product:
    left, codes, quantization, epilogue, group_ends = _quantized.read(node)

    def peeled(op: str, x: Term) -> tuple[Term, tuple[Node, ...]]:
        is_outermost = x.op == op and x.operands[1].op == "input"
        return (x.operands[0], (x.operands[1].key,)) if is_outermost else (x, ())

    epilogue, addends = peeled("+", epilogue)
    epilogue, scales = peeled("*", epilogue)
    return Product(
        node, left, codes, scales, next(iter(addends), None), 1, group_ends, quantization, epilogue
    )


def _with_scales(product: Product) -> Product | str:
    node = product.node
    scales = argument(node, "scale_a"), argument(node, "scale_b")
    if node.target is aten._scaled_mm_v2.default:
        recipes = [*argument(node, "recipe_a"), *argument(node, "recipe_b")]
        if len(recipes) != 2 or max(recipes) > _ROWWISE or argument(node, "contraction_dim"):
            return "it has block scales"
        scales = scales[0][0], scales[1][0]
    for scale, along in zip(map(value, scales), (0, 1), strict=True):
        is_line = scale.ndim == 2 and same(scale.shape[1 - along], 1)
        is_line = is_line and same(scale.shape[along], value(node).shape[along])
        if scale.dtype is not torch.float32 or not (is_line or same(scale.numel(), 1)):
            return "it has block scales"
    return dataclasses.replace(product, scales=scales, addend=argument(node, "bias"))
