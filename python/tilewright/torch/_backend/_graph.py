"""Questions about Inductor's graph, and edits to it. None of them specialises a symbolic size."""

from __future__ import annotations

import math
import operator
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._dispatch.python import enable_python_dispatcher
from torch._inductor import config, lowering
from torch._inductor.virtualized import V
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

aten, prims = torch.ops.aten, torch.ops.prims

CAST = prims.convert_element_type.default
QUANTIZED = "is_quantized_product"  # In the meta of such a product's result.
RESHAPES = (aten.reshape.default, aten.view.default)
_SOURCES = (aten.full.default, aten.scalar_tensor.default, aten.sym_size.int)
_RANDOM = ("inductor_random", "inductor_lookup_seed")  # Functions of a seed, so they may move.
_PRODUCTS = {"mm", "bmm", "addmm", "baddbmm", "_int_mm", "_scaled_mm", "_scaled_mm_v2", "_grouped_mm"}
_PRODUCTS |= {"_scaled_grouped_mm", "convolution", "convolution_backward"}
_MOST_MOVED = 64


def value(node: Any) -> Any:
    """A tensor with the node's type, shape and strides, and no data."""
    return node.meta.get("val")


def first(node: Node) -> Node:
    source = node.args[0]
    assert isinstance(source, Node)
    return source


def argument(node: Node, name: str) -> Any:
    schema: Any = getattr(node.target, "_schema")  # noqa: B009
    index, formal = next((i, x) for i, x in enumerate(schema.arguments) if x.name == name)
    return node.args[index] if index < len(node.args) else node.kwargs.get(name, formal.default_value)


def same(x: Any, y: Any) -> bool:
    return statically_known_true(x == y)


def same_shape(x: Sequence[Any], y: Sequence[Any]) -> bool:
    return len(x) == len(y) and all(map(same, x, y))


def hint(size: Any) -> int:
    """A size as it was in the example, or Inductor's guess at one that depends on data."""
    known = size if isinstance(size, int) else size.node.hint
    return int(config.unbacked_symint_fallback if known is None else known)


def bytes_of(node: Node) -> int:
    x = value(node)
    held = (hint(size) for size, stride in zip(x.shape, x.stride(), strict=True) if not same(stride, 0))
    return math.prod(held) * int(x.dtype.itemsize)


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(first(node))
    return bool(getattr(node.target, "is_view", False))


def is_pointwise(node: Node) -> bool:
    return node.target is CAST or torch.Tag.pointwise in getattr(node.target, "tags", ())


def is_generated(node: Node) -> bool:
    """Whether Inductor writes its code, and so can compute its operands on the way."""
    is_lowered = node.target in lowering.lowerings and node.target not in lowering.needs_realized_inputs
    return is_lowered and not is_product(node)


def is_product(node: Node) -> bool:
    is_atens = getattr(node.target, "namespace", "") == "aten"
    return QUANTIZED in node.meta or (is_atens and getattr(node.target, "_opname", "") in _PRODUCTS)


def base_of(node: Node) -> Node:
    while is_view(node):
        node = first(node)
    return node


def identity(node: Node) -> Hashable:
    """Equal for nodes that are the same views and casts of one tensor."""
    if is_view(node) or node.target is CAST:
        return node.target, identity(first(node)), str(node.args[1:]), str(node.kwargs)
    return node


def readers(node: Node) -> Iterator[Node]:
    """Its users, and those of its views."""
    for user in node.users:
        if is_view(user):
            yield from readers(user)
        elif user.target is not aten.sym_size.int:
            yield user


def is_stored(node: Node) -> bool:
    """Whether it will be in memory, whatever is fused."""
    base = base_of(node)
    return not is_pointwise(base) or not all(map(is_generated, readers(base)))


def is_barrier(node: Node) -> bool:
    """Nothing may move across a change in place, or a collective whose overlap was planned."""
    if not isinstance(node.target, torch._ops.OpOverload):
        return isinstance(node.target, torch._ops.HigherOrderOperator)
    return bool(node.target._schema.is_mutable) or "c10d" in node.target.namespace


def _is_movable(node: Node) -> bool:
    if node.op == "get_attr" or node.target in _SOURCES or isinstance(value(node), torch.SymInt):
        return "unbacked_bindings" not in node.meta
    return is_view(node) or is_pointwise(node) or getattr(node.target, "_opname", "") in _RANDOM


def to_hoist(nodes: Iterable[Node], place: Node) -> list[Node] | None:
    """What must move up for these to be ready at `place`. None if that is more than a little arithmetic."""
    moved, pending = set[Node](), list(nodes)
    while pending:
        node = pending.pop()
        if node in moved or node < place:
            continue
        if not _is_movable(node) or len(moved) == _MOST_MOVED:
            return None
        moved.add(node)
        pending += node.all_input_nodes
    return sorted(moved)


def call(graph: Graph, function: Any, *args: Any, **kwargs: Any) -> Node:
    """Adds a node at the graph's insertion point."""
    node = graph.call_function(function, args, kwargs)
    fake_args, fake_kwargs = torch.fx.map_arg((args, kwargs), value)
    with V.fake_mode, enable_python_dispatcher():
        node.meta["val"] = function(*fake_args, **fake_kwargs)
    return node


def size_of(node: Node, axis: int) -> Any:
    """An argument of the graph if one has that value, since asking the node keeps it alive."""
    size = value(node).shape[axis]
    if isinstance(size, int):
        return size
    for given in node.graph.find_nodes(op="placeholder"):
        if isinstance(value(given), torch.SymInt) and same(value(given), size):
            return given
    return call(node.graph, aten.sym_size.int, node, axis % value(node).ndim)


def reshaped(node: Node, shape: Sequence[Any]) -> Node:
    if same_shape(value(node).shape, torch.fx.map_arg(list(shape), value)):
        return node
    return call(node.graph, aten.reshape.default, node, list(shape))


def cast(node: Node, dtype: torch.dtype) -> Node:
    return node if value(node).dtype is dtype else call(node.graph, CAST, node, dtype)


def replace(old: Node, new: Node) -> None:
    old.replace_all_uses_with(new)
    erase_unused(old)


def erase_unused(node: Node) -> None:
    """With all that only it needed."""
    pending = [node]
    while pending:
        node = pending.pop()
        is_data = isinstance(value(node), Tensor | tuple | list) and node.op == "call_function"
        if is_data and not (node.users or node._erased or node.is_impure()):
            pending += node.all_input_nodes
            node.graph.erase_node(node)
