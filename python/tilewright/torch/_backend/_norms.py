"""Moves an RMS norm into the products on either side of it.

    (x * r * g) @ w  ==  ((x * g) @ w) * r,  where r has one value a row

The product that gives x can then write x * g, and the sums from which r comes, so the norm needs no kernel.
"""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch.fx import Node

from . import _quantized
from ._graph import (
    CAST,
    RESHAPES,
    aten,
    call,
    cast,
    first,
    hint,
    is_pointwise,
    is_product,
    replace,
    reshaped,
    same_shape,
    value,
)
from ._products import Product, read_product

_NEAR = 8  # Operations between a product and its norm.
_LEAST_ROWS = 16  # With fewer, the norm's own kernel is as quick as the one that finishes a row's sum.


def _is_transparent(node: Node) -> bool:
    keeps_rows = node.target in RESHAPES and same_shape(value(node).shape[-1:], value(first(node)).shape[-1:])
    return keeps_rows or (node.target is CAST and value(first(node)).is_floating_point())


def _peeled(node: Node) -> Node:
    while _is_transparent(node):
        node = first(node)
    return node


def _factors(node: Node) -> list[Node]:
    is_product_of_two = node.target is aten.mul.Tensor and len(node.all_input_nodes) == 2
    return node.all_input_nodes if is_product_of_two else []


def _consumers(node: Node) -> Iterable[tuple[Node, Node]]:
    for user in node.users:
        if user.target is not aten.sym_size.int:
            yield from _consumers(user) if _is_transparent(user) else [(user, node)]


def _follows_product(node: Node, depth: int = _NEAR) -> bool:
    passes = depth > 0 and (is_pointwise(node) or node.target in RESHAPES)
    return is_product(node) or (passes and any(_follows_product(x, depth - 1) for x in node.all_input_nodes))


def _read_norm(normed: Node) -> tuple[Node, Node, Node] | None:
    """x, r and g."""
    for scaled, gain in (pair := _factors(normed), pair[::-1]) if _factors(normed) else ():
        inner, shape = _factors(_peeled(scaled)), value(normed).shape
        for x, scale in (inner, inner[::-1]) if inner and value(gain).ndim == 1 else ():
            is_scale = scale.target is aten.rsqrt.default and same_shape(value(scale).shape, (*shape[:-1], 1))
            if is_scale and same_shape(value(x).shape, shape) and _is_mean_square(first(scale), x):
                return x, scale, gain
    return None


def _is_mean_square(node: Node, x: Node) -> bool:
    """Perhaps plus an epsilon. A layer norm is not: its rows are centred only once their mean is known."""
    node = node.all_input_nodes[0] if len(node.all_input_nodes) == 1 and is_pointwise(node) else node
    is_mean = node.target is aten.mean.dim and _follows_product(x)
    return is_mean and [_peeled(y) for y in first(node).all_input_nodes] == [_peeled(x)]


def move_into_products(products: Iterable[Product]) -> None:
    """Only where nothing else needs the normed rows, and their type has f32's range."""
    by_node = {product.reader(): product for product in products}
    for normed in dict.fromkeys(_peeled(product.left) for product in by_node.values()):
        uses = list(_consumers(normed))
        takers = [by_node[user] for user, left in uses if user in by_node and by_node[user].left is left]
        if len(takers) < len(uses) or not all(map(_can_scale, takers)) or not (norm := _read_norm(normed)):
            continue
        graph, (x, scale, gain), left = normed.graph, norm, takers[0].left
        with graph.inserting_before(normed):
            rows = cast(call(graph, aten.mul.Tensor, x, gain), value(left).dtype)
            rows, scale = reshaped(rows, [-1, value(left).shape[1]]), reshaped(scale, [-1, 1])
        for product in takers:
            _rewrite(product.node, rows, scale)


def _rewrite(node: Node, rows: Node, scale: Node) -> None:
    """The product is read anew, since its addend may be one that has just been rewritten."""
    graph, product, dtype = node.graph, read_product(node), value(node).dtype
    assert isinstance(product, Product)
    with graph.inserting_before(node):
        if product.quantization:
            result = _quantized.multiply(rows, product.right, product.quantization, dtype)
        else:
            result = call(graph, aten.mm.default, rows, product.right)
        for factor in (scale, *product.scales):
            result = call(graph, aten.mul.Tensor, result, factor)
        if product.addend is not None:
            result = call(graph, aten.add.Tensor, result, product.addend, alpha=product.beta)
        result = cast(result, dtype)
    replace(node, result)


def _can_scale(product: Product) -> bool:
    left = value(product.left)
    is_matrix = product.quantization or product.node.target in (aten.mm.default, aten.addmm.default)
    is_plain = bool(is_matrix) and not product.group_ends and product.epilogue is _quantized.ACC
    others = [x for x in (product.right, product.addend, *product.scales) if isinstance(x, Node)]
    is_alone = _peeled(product.left) not in map(_peeled, others)
    fits = isinstance(left.shape[1], int) and hint(left.shape[0]) >= _LEAST_ROWS
    return is_plain and is_alone and fits and torch.float16 not in (left.dtype, value(product.node).dtype)
