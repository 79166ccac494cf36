"""All that a kernel could compute of what follows its products.

The result is a matrix, or a batch of them. The graph may reshape it, so long as the last axis (for a batch,
the last two) stays as it is; the others then merge into the first.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Node

from .._arrays import FLOATS
from .._terms import Term, leaves, number, substituted, term, walk
from ._folds import Fold, read_fold
from ._graph import RESHAPES, aten, first, is_pointwise, is_stored, same, same_shape, to_hoist, value
from ._pointwise import translate
from ._products import Product
from ._quantized import ACC

Axes = tuple[bool, ...]  # For each axis of the result, whether a tensor varies along it.

_INPUT_TYPES = (*FLOATS, torch.bool)
_MOST_MEMBERS, _DEEPEST = 96, 24


class Input(NamedTuple):
    node: Node
    axes: Axes

    def is_full(self) -> bool:
        return all(self.axes)


def inputs_of(terms: Sequence[Term]) -> list[Input]:
    return [x.key for x in walk(terms) if x.op == "input"]


class Region:
    """`members` maps nodes to their terms, in the graph's order. The kernel would run just before `place`."""

    def __init__(self, products: Sequence[Product], place: Node, may_join: Callable[[Node], bool]) -> None:
        self.products, self.place = products, place
        self.members: dict[Node, Term] = {}
        self.folds: list[Fold] = []
        self._result = value(products[0].node)
        self._full = (True,) * self._result.ndim
        self._outside: dict[tuple[Node, Axes], Term | None] = {}
        for product in products:
            if (own := self._product(product)) is None:
                self.members.clear()
                return
            self.members[product.node] = own
        self._grow(may_join)

    def _product(self, product: Product) -> Term | None:
        def operand(x: Node | float) -> Term | None:
            return self._operand(x, self._result.shape, self._full) if isinstance(x, Node) else number(x)

        changes = {ACC: term("product", key=product)}
        for x in leaves("input", product.epilogue):
            if (found := operand(x.key)) is None:
                return None
            changes[x] = found
        result = substituted(product.epilogue, changes)
        for scale in map(operand, product.scales):
            if scale is None:
                return None
            result = term("*", result, scale)
        if product.addend is None:
            return result
        if (addend := operand(product.addend)) is None:
            return None
        return term("+", result, addend if product.beta == 1 else term("*", addend, number(product.beta)))

    def _grow(self, may_join: Callable[[Node], bool]) -> None:
        seen = {user for node in self.members for user in node.users}
        pending = sorted(seen)
        while pending and len(self.members) < _MOST_MEMBERS:
            node = heapq.heappop(pending)
            if not may_join(node):
                continue
            if (found := self._member(node)) is not None:
                self.members[node] = found
                for user in node.users.keys() - seen:
                    seen.add(user)
                    heapq.heappush(pending, user)
            elif self._result.ndim == 2 and not self.products[0].group_ends and (fold := read_fold(node)):
                self.folds.append(fold)

    def _member(self, node: Node) -> Term | None:
        if node.target in RESHAPES:
            shape, kept = value(node).shape, self._result.shape[1:]
            return self.members.get(first(node)) if same_shape(shape[-len(kept) :], kept) else None
        if not is_pointwise(node) or not isinstance(value(node), torch.Tensor):
            return None
        shape = value(node).shape

        def term_of(x: Node) -> Term | None:
            if x in self.members:
                return self.members[x] if same_shape(value(x).shape, shape) else None
            # Rows in no group are not written, so a mask that would clear them must stay outside.
            return None if self.products[0].group_ends else self._operand(x, shape, self._full)

        return translate(node, term_of)

    def _operand(self, node: Node, shape: Sequence[Any], axes: Axes, depth: int = 0) -> Term | None:
        """For a tensor that is broadcast to `shape`, which varies along `axes`."""
        own = [*[1] * (len(shape) - value(node).ndim), *value(node).shape]
        if same_shape(own, shape):
            return self._outer(node, axes, depth)
        if all(same(size, 1) for size in own):
            return self._outer(node, (False,) * len(axes), depth)
        kept = [size if varies else 1 for size, varies in zip(self._result.shape[1:], axes[1:], strict=True)]
        lead = len(shape) - len(kept)
        if not same_shape(shape[lead:], kept):
            return None
        leads = not all(same(size, 1) for size in own[:lead])
        if leads and not same_shape(own[:lead], shape[:lead]):
            return None
        trails = (varies and same(x, y) for varies, x, y in zip(axes[1:], own[lead:], kept, strict=True))
        return self._outer(node, (leads, *trails), depth)

    def _outer(self, node: Node, axes: Axes, depth: int) -> Term | None:
        """A value from outside: computed in the kernel from what is in memory anyway, or else an input."""
        if (node, axes) not in self._outside:
            found = self._expanded(node, axes, depth + 1) if depth < _DEEPEST else None
            self._outside[node, axes] = found or self._input(node, axes)
        return self._outside[node, axes]

    def _expanded(self, node: Node, axes: Axes, depth: int) -> Term | None:
        if node.target in (*RESHAPES, aten.unsqueeze.default, aten.squeeze.dim):
            return self._outer(first(node), axes, depth)
        if node.target is aten.expand.default:
            return self._operand(first(node), value(node).shape, axes, depth)
        if is_pointwise(node) and is_stored(node):
            return None
        found = translate(node, lambda x: self._operand(x, value(node).shape, axes, depth))
        return found if found and sum(x.is_full() for x in inputs_of([found])) <= 1 else None

    def _input(self, node: Node, axes: Axes) -> Term | None:
        x = value(node)
        if x.dtype not in _INPUT_TYPES or x.device != self._result.device:
            return None
        if all(axes) and not same_shape(x.shape, self._result.shape) and not _has_rows(x):
            return None  # It would be copied.
        return None if to_hoist([node], self.place) is None else term("input", key=Input(node, axes))


def _has_rows(x: torch.Tensor) -> bool:
    """Whether one stride describes all the axes but the last."""
    lead = [
        (size, stride) for size, stride in zip(x.shape[:-1], x.stride(), strict=False) if not same(size, 1)
    ]
    return all(same(outer, size * stride) for (_, outer), (size, stride) in itertools.pairwise(lead))
