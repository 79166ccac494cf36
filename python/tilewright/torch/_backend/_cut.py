"""Where a kernel stops within its region, and what that leaves for Inductor."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator

import torch
from torch.fx import Node

from .._terms import Term, term, walk
from ._folds import Fold
from ._graph import (
    CAST,
    RESHAPES,
    bytes_of,
    first,
    is_generated,
    is_pointwise,
    is_product,
    is_stored,
    is_view,
    readers,
    value,
)
from ._region import Input, Region, inputs_of

# One of Inductor's kernels on an H100, with the gap before it, since its launch does not overlap the last
# kernel's end as ours does. Only their ratio to our cost model's times matters.
_LAUNCH_US, _BYTES_PER_US = 3.0, 2.6e6
_MOST_STORED = 3
_ROUNDINGS = {torch.bfloat16: "round_bf16", torch.float16: "round_f16"}


@dataclasses.dataclass(frozen=True)
class Cut:
    """The members and folds of a region that its kernel computes."""

    region: Region
    members: frozenset[Node]
    folds: tuple[Fold, ...]

    @functools.cached_property
    def stored(self) -> list[Node]:
        """The members that the kernel writes."""
        folded = {fold.node for fold in self.folds}
        needed = {node for node in self.members if node.users.keys() - self.members - folded}
        for node in reversed(self.region.members):
            if node in needed and self._stays(node):
                needed = needed - {node} | (self.members & {*node.all_input_nodes})
        return [node for node in self.region.members if node in needed]

    def _stays(self, node: Node) -> bool:
        """Whether the graph is better off computing it again from its operands."""
        if node.target in RESHAPES or value(node).dtype is torch.bool:
            return True
        widens = node.target is CAST and value(node).dtype.itemsize > value(first(node)).dtype.itemsize
        return widens and not is_stored(node)

    def terms_of(self, fold: Fold) -> list[Term]:
        source, node = self.region.members[fold.source], fold.source
        while self._stays(node) and node not in self.stored:
            node = first(node)
        if fold.total and value(node).dtype in _ROUNDINGS:  # Or the stored row's softmax would not sum to 1.
            source = term(_ROUNDINGS[value(node).dtype], source)
        return [term(function, source) for function in fold.functions()]

    @functools.cached_property
    def inputs(self) -> list[Input]:
        sources = [*self.stored, *(fold.source for fold in self.folds)]
        return inputs_of([self.region.members[node] for node in sources])

    def _users(self, node: Node) -> Iterator[Node]:
        """Those outside the kernel that read a stored member."""
        for user in node.users:
            if is_view(user) or (user in self.members and self._stays(user)):
                yield from self._users(user)
            elif user not in self.members:
                yield user

    def rest_us(self, whole: Cut) -> float:
        """The time of what Inductor must then do, less whatever is the same for every cut of the region."""
        terms, left = self.region.members, [fold for fold in whole.folds if fold not in self.folds]
        aside = {fold.node for fold in whole.folds if fold in self.folds or fold.has_own_pass()}
        read = [
            node
            for node in self.stored
            if any(user not in aside and _is_inductors(user, self.region) for user in self._users(node))
        ]
        pending = [node for node in whole.stored if node not in self.members]
        written = [node for node in pending if is_stored(node) or len(set(readers(node))) > 1]
        # A row's sum shares the kernel of whatever uses it, as in a norm, and so its reads too.
        sources = [*pending, *(fold.source for fold in left if fold.has_own_pass())]
        remaining = walk([terms[x] for x in sources], [terms[x] for x in self.stored])
        made = [x.node for x in self.inputs if not is_stored(x.node)]
        traffic = [*read, *written, *made, *(x.key.node for x in remaining if x.op == "input")]
        passes = {fold.name for fold in left if fold.has_own_pass()}
        moved = sum(map(bytes_of, traffic)) + len(passes) * bytes_of(self.region.products[0].node)
        return (bool(read) + len(passes) + len(made)) * _LAUNCH_US + moved / _BYTES_PER_US


def _is_inductors(node: Node, region: Region) -> bool:
    """A sum with a later product is likely to go into that one's kernel."""

    def follows_product(x: Node) -> bool:
        while is_view(x) or x.target is CAST:
            x = first(x)
        return is_product(x) and x > region.place and x not in region.members

    return is_generated(node) and not (is_pointwise(node) and any(map(follows_product, node.all_input_nodes)))


def cuts_of(region: Region) -> list[Cut]:
    """From the bare products upwards: each beginning of the region, with and without its folds."""
    members, found = list(region.members), {}
    apart = [fold for fold in region.folds if fold.has_own_pass()]
    for count in range(len(region.products), len(members) + 1):
        for folds in ((), apart, region.folds):
            taken = {*members[:count], *(fold.source for fold in folds)}
            for node in reversed(members):
                if node in taken:
                    taken.update(x for x in node.all_input_nodes if x in region.members)
            cut = Cut(region, frozenset(taken), tuple(folds))
            if len(cut.stored) <= _MOST_STORED:
                found[(*cut.stored, *cut.folds)] = cut
    return list(found.values())


def whole_of(region: Region) -> Cut:
    return Cut(region, frozenset(region.members), tuple(region.folds))
