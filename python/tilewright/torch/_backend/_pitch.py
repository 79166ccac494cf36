"""Pads the rows of matrices that only the graph sees, so that no kernel has to repack them."""

from __future__ import annotations

import collections
from collections.abc import Hashable, Iterable

import torch
from torch import Tensor
from torch._inductor import ir, lowering
from torch.fx import Graph, Node

from ..._call import padded_strides
from .._schema import library
from ._graph import (
    aten,
    base_of,
    call,
    first,
    identity,
    is_generated,
    is_pointwise,
    is_product,
    is_view,
    same_shape,
    value,
)
from ._products import Product

library.define("_pitched(Tensor x) -> Tensor")
_PITCHED = torch.ops.tilewright._pitched.default


@torch.library.impl(library, "_pitched", "CompositeExplicitAutograd")  # type: ignore[untyped-decorator]
def _pitched(x: Tensor) -> Tensor:
    return x.new_empty_strided(x.shape, padded_strides(x.shape, x.itemsize)).copy_(x)


@lowering.register_lowering(_PITCHED, type_promotion_kind=None)  # type: ignore[untyped-decorator]
def _lower(x: ir.TensorBox) -> ir.IRNode:
    strides = padded_strides(x.get_size(), x.get_dtype().itemsize)
    return ir.ExternKernel.require_exact_strides(x, strides)


lowering.add_needs_realized_inputs(_PITCHED)


def is_misaligned(x: Tensor) -> bool:
    """Whether its rows, if compact, are known to be out of TMA's reach."""
    return isinstance(x.shape[-1], int) and x.shape[-1] * x.itemsize % 16 != 0


def pad_operands(products: Iterable[Product]) -> None:
    """Those that Inductor can as well write padded, and those that several kernels would each repack."""
    uses: dict[Hashable, list[tuple[Node, Node]]] = collections.defaultdict(list)
    for product in products:
        for operand in dict.fromkeys(
            [product.left] if product.quantization else [product.left, product.right]
        ):
            x = value(operand)
            rows = x.mT if x.ndim == 2 and not _is_compact(x) else x
            if _is_compact(rows) and is_misaligned(rows):
                place = str((rows.dtype, rows.shape, rows.storage_offset()))
                uses[identity(base_of(operand)), place].append((product.reader(), operand))
    for alike in uses.values():
        reader, operand = min(alike)
        base = base_of(operand)
        is_free = is_pointwise(base) or is_generated(base)
        if not is_free and (len(alike) == 1 or (is_product(base) and may_be_padded(base))):
            continue
        with reader.graph.inserting_before(reader):
            padded = call(reader.graph, _PITCHED, _by_rows(operand)) if is_free else _copy(_by_rows(operand))
        for reader, operand in alike:
            with reader.graph.inserting_before(reader):
                reader.replace_input_with(
                    operand, padded if _is_compact(value(operand)) else _flipped(padded)
                )


def _is_compact(x: Tensor) -> bool:
    return x.ndim == 2 and same_shape(x.stride(), (x.shape[1], 1))


def _flipped(matrix: Node) -> Node:
    return call(matrix.graph, aten.permute.default, matrix, [1, 0])


def _by_rows(matrix: Node) -> Node:
    while matrix.target is aten.permute.default:
        matrix = first(matrix)
    return matrix if _is_compact(value(matrix)) else _flipped(matrix)


def _copy(matrix: Node) -> Node:
    """It writes the padding too, so that its stores are whole vectors."""
    graph, x = matrix.graph, value(matrix)
    width, (pitch, _) = x.shape[1], padded_strides(x.shape, x.itemsize)
    wide = call(graph, _PITCHED, call(graph, aten.constant_pad_nd.default, matrix, [0, pitch - width]))
    return call(graph, aten.slice.Tensor, wide, 1, 0, width)


def share_padded(graph: Graph) -> None:
    """Has Inductor's later kernels read the padded matrix, so that it need not write a compact one too."""
    for padded in graph.find_nodes(op="call_function", target=_PITCHED):
        for user in list(first(padded).users):
            if user > padded and is_generated(user) and not is_view(user) and "strid" not in str(user.target):
                user.replace_input_with(first(padded), padded)


def may_be_padded(node: Node) -> bool:
    """Not if the caller gets it or a view of it, or if its strides are read."""
    for user in node.users:
        if user.op == "output":
            results = user.args[0] if isinstance(user.args[0], tuple | list) else user.args
            if any(
                results[i] is node for i in user.meta.get("user_visible_output_idxs", range(len(results)))
            ):
                return False
        elif "strid" in str(user.target) or (is_view(user) and not may_be_padded(user)):
            return False
    return True
