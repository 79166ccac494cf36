"""Gives a graph's products, and what pays of their surroundings, to our kernels."""

from __future__ import annotations

import collections
import dataclasses
import itertools
from collections.abc import Hashable, Iterator

import torch
from torch._inductor import config
from torch.fx import Graph, Node

from .. import _settings
from .._terms import walk
from . import _convolutions, _norms, _pitch, _quantized, _timing
from ._cut import cuts_of, whole_of
from ._graph import QUANTIZED, identity, is_barrier, is_product, to_hoist, value
from ._kernel import Kernel
from ._products import Product, read_product
from ._region import Region

_LEAST_SAVING = 0.02  # Of the time, for which products are worth running early, beside a sibling.


@dataclasses.dataclass(frozen=True)
class Settings:
    """All that the pass depends on, but for the graph and Inductor's own settings."""

    matmul_precision: str
    convolution_precision: str
    takes_host_tensors: bool
    force: bool = False


@dataclasses.dataclass(frozen=True)
class _Choice:
    kernel: Kernel
    saving_us: float  # Over the bare products, with Inductor doing the rest.


class Rewriter:
    """`notes` has a line for each kernel, and for each product that is left."""

    def __init__(self, graph: Graph, settings: Settings) -> None:
        self.graph, self.settings = graph, settings
        self.notes: list[str] = []

    def run(self) -> None:
        # Then each rounding of eager PyTorch's has to stay where it is.
        self.may_fold = not config.emulate_precision_casts
        _convolutions.to_products(self.graph, self._serves)
        _quantized.to_products(self.graph, self._serves)
        if self.may_fold:
            _norms.move_into_products(self._products())
        _pitch.pad_operands(self._products())
        self.era = dict(
            zip(self.graph.nodes, itertools.accumulate(map(is_barrier, self.graph.nodes)), strict=True)
        )
        families: dict[Hashable, list[Node]] = collections.defaultdict(list)
        family_of = {}
        for x in self._products():
            family_of[x.node] = families[identity(x.left), self.era[x.node]]
            family_of[x.node].append(x.node)
        for node in [node for node in self.graph.nodes if is_product(node)]:
            if node._erased:
                continue
            product = self._read(node)
            why = product if isinstance(product, str) else self._take(product, family_of[node])
            if why:
                fate = "runs as it was written" if QUANTIZED in node.meta else "stays with PyTorch"
                self.notes.append(f"{node.name if isinstance(product, str) else product} {fate}: {why}")
        _pitch.share_padded(self.graph)
        self.graph.eliminate_dead_code()

    def _serves(self, device: torch.device) -> bool:
        return (device.type == "cuda" and torch.version.hip is None) or (
            device.type == "cpu" and self.settings.takes_host_tensors
        )

    def _read(self, node: Node) -> Product | str:
        device = value(node if QUANTIZED in node.meta else node.all_input_nodes[0]).device
        return read_product(node) if self._serves(device) else f"it is on the device {device}"

    def _products(self) -> list[Product]:
        found = (self._read(node) for node in self.graph.nodes if is_product(node))
        return [product for product in found if isinstance(product, Product)]

    def _precision(self, product: Product) -> str | None:
        if value(product.left).dtype is not torch.float32:
            return None
        is_convolution = product.node.meta.get("is_convolution")
        return self.settings.convolution_precision if is_convolution else self.settings.matmul_precision

    def _take(self, product: Product, family: list[Node]) -> str | None:
        """Replaces the product, and such siblings as gain by it; or says why not."""
        place = product.node
        siblings = list(self._siblings(product, family))
        choice = self._choose_among(product, siblings, place)
        if isinstance(choice, str):
            return choice
        if why := self._why_slower(product, choice):
            return why
        kernel = choice.kernel
        while siblings := [x for x in siblings if x not in kernel.products]:
            other = self._choose_among(siblings.pop(0), siblings, place, kernel)
            if not isinstance(other, str):
                joint = Kernel([*kernel.cuts, *other.kernel.cuts], kernel.precision)
                if joint.us() < (1 - _LEAST_SAVING) * (kernel.us() + other.kernel.us()):
                    kernel = joint
        self.notes.append(str(kernel))
        kernel.emit()
        return None

    def _siblings(self, product: Product, family: list[Node]) -> Iterator[Product]:
        """Later products with the same left operand, which could run now."""
        for node in family if not product.group_ends else ():
            other = None if node._erased or node <= product.node else self._read(node)
            if not isinstance(other, Product) or other.is_grouped() or other.kind() != product.kind():
                continue
            if to_hoist(other.weights(), product.node) is not None:
                yield other

    def _region(self, products: list[Product], place: Node, taken: Kernel | None) -> Region:
        def may_join(node: Node) -> bool:
            is_free = taken is None or not any(node in cut.members for cut in taken.cuts)
            return self.may_fold and is_free and self.era.get(node, self.era[place]) == self.era[place]

        return Region(products, place, may_join)

    def _choose_among(
        self, product: Product, siblings: list[Product], place: Node, taken: Kernel | None = None
    ) -> _Choice | str:
        """With a sibling that meets it in an element, as a gate does, if that pays."""
        for other in siblings:
            if other.sizes() != product.sizes() or str(value(other.node).shape) != str(
                value(product.node).shape
            ):
                continue
            region = self._region([product, other], place, taken)
            if any(_meets(region, node) for node in region.members):
                choice = self._choose(region)
                if isinstance(choice, _Choice) and any(
                    _meets(region, x) for x in choice.kernel.cuts[0].members
                ):
                    return choice
        return self._choose(self._region([product], place, taken))

    def _choose(self, region: Region) -> _Choice | str:
        if not region.members:
            return "its bias or scales are not of a kind that a kernel reads"
        whole, precision = whole_of(region), self._precision(region.products[0])
        kernels = [Kernel([cut], precision) for cut in cuts_of(region)]
        times = [kernel.us() + kernel.cuts[0].rest_us(whole) for kernel in kernels]
        best = min(range(len(kernels)), key=times.__getitem__)
        refusal = kernels[best].prediction
        return refusal if isinstance(refusal, str) else _Choice(kernels[best], times[0] - times[best])

    def _why_slower(self, product: Product, choice: _Choice) -> str | None:
        device, precision = value(product.node).device, choice.kernel.precision
        if device.type != "cuda" or precision == "split" or product.quantization or self.settings.force:
            return None
        if product.group_ends or config.deterministic or torch.are_deterministic_algorithms_enabled():
            return None if _settings.is_fitted(device.index) else "it cannot be timed against PyTorch's"
        if not (config.max_autotune or _timing.is_doubtful(product, precision)):
            return None
        loss = _timing.loss_us(product, precision) * len(choice.kernel.products) - choice.saving_us
        return f"that is {loss:.1f} us faster, as timed" if loss > 0 else None


def _meets(region: Region, node: Node) -> bool:
    return sum(x.op == "product" for x in walk([region.members[node]])) > 1
