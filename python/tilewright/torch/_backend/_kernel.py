"""One launch: its formula, its predicted time, and its place in the graph."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx import Node

from ..._call import Array, Options, compact_strides, describe_formula
from ..._core import Request
from .._arrays import TYPE_NAMES
from .._schema import COMPUTE, Compute
from .._terms import spell
from ._cut import Cut
from ._graph import RESHAPES, argument, call, erase_unused, hint, replace, reshaped, to_hoist, value
from ._lowering import MARK
from ._pitch import is_misaligned, may_be_padded
from ._region import Input


def _array(x: Tensor, shape: tuple[int, ...] | None = None) -> Array:
    """As it is, or compact in another shape."""
    dtype, gpu = "i8" if x.dtype is torch.bool else TYPE_NAMES[x.dtype], x.device.index if x.is_cuda else None
    if shape is not None:
        return Array(dtype, shape, compact_strides(shape), 0, gpu)
    return Array(dtype, tuple(map(hint, x.shape)), tuple(map(hint, x.stride())), 0, gpu)


class _Call(NamedTuple):
    formula: str
    inputs: tuple[tuple[str, Array], ...]
    ends: Array | None
    outputs: tuple[tuple[str, str], ...]
    options: Options

    def request(self) -> Request:
        inputs, outputs = dict(self.inputs), dict(self.outputs)
        return describe_formula(self.formula, inputs, self.ends, outputs, self.options).request


@functools.lru_cache(maxsize=4096)
def _predicted_us(call: _Call) -> float | str:
    try:
        return call.request().predicted_us()
    except (ValueError, RuntimeError) as error:
        return str(error).partition("\n")[0]


class Kernel:
    """Cuts of regions whose products share their left operand."""

    def __init__(self, cuts: Sequence[Cut], precision: str | None) -> None:
        self.cuts, self.precision = cuts, precision
        self.products = [product for cut in cuts for product in cut.region.products]
        stored = {node: cut.region.members[node] for cut in cuts for node in cut.stored}
        folded = [x for cut in cuts for fold in cut.folds for x in cut.terms_of(fold)]
        text, names, rights, inputs = spell([*stored.values(), *folded])
        dtypes = [*(TYPE_NAMES[value(node).dtype] for node in stored), *["f32"] * len(folded)]
        self.dtypes = dict(zip(names, dtypes, strict=True))
        self.operands = {"x": self.products[0].left}
        lines = ""
        for name, x in rights.items():
            line, arrays = x.quantization.spelled(name, x.right) if x.quantization else ("", {name: x.right})
            lines, self.operands = lines + line, self.operands | arrays
        self.formula = lines + text
        self.inputs: dict[str, Input] = inputs
        is_static = all(isinstance(value(x.node).shape[-1], int) for x in self.products)
        self.padded = (
            is_static and any(is_misaligned(value(x)) for x in stored) and all(map(may_be_padded, stored))
        )

    def __str__(self) -> str:
        outputs = ", ".join(f"{name} in {dtype}" for name, dtype in self.dtypes.items())
        return f"{', '.join(map(str, self.products))}: {self.formula}  [{outputs}]"

    def _owner(self, x: Input) -> Node:
        """The product against which an input is broadcast."""
        return next(cut for cut in self.cuts if x in cut.inputs).region.products[0].node

    @functools.cached_property
    def _call(self) -> _Call:
        arrays = {name: _array(value(node)) for name, node in self.operands.items()}
        for name, x in self.inputs.items():
            sizes = zip(value(self._owner(x)).shape, x.axes, strict=True)
            shape = tuple(hint(size) if varies else 1 for size, varies in sizes)
            arrays[name] = _array(value(x.node), shape)
        ends, options = self.products[0].group_ends, Options(precision=self.precision, padded=self.padded)
        return _Call(
            self.formula,
            tuple(arrays.items()),
            _array(value(ends)) if ends else None,
            tuple(self.dtypes.items()),
            options,
        )

    @functools.cached_property
    def prediction(self) -> float | str:
        """Microseconds, or why the compiler refuses it."""
        return _predicted_us(self._call)

    def us(self) -> float:
        return math.inf if isinstance(self.prediction, str) else self.prediction

    def emit(self) -> None:
        self._call.request().start_compiling()  # While Inductor compiles the rest.
        place = self.cuts[0].region.place
        ends: Any = self.products[0].group_ends
        graph = place.graph
        needed = [*self.operands.values(), *(x.node for x in self.inputs.values()), *([ends] if ends else [])]
        for node in to_hoist(needed, place) or ():
            place.prepend(node)
        with graph.inserting_before(place):
            tensors: Any = [*self.operands.values(), *map(self._as_matrix, self.inputs.values())]
            names, dtypes = [*self.operands, *self.inputs], list(self.dtypes.values())
            arguments = Compute(
                tensors, ends, 0, self.formula, names, [], list(self.dtypes), dtypes, self.precision
            )
            launch = call(graph, COMPUTE, *arguments._replace(padded=self.padded))
            launch.meta |= {key: place.meta[key] for key in ("stack_trace", "from_node") if key in place.meta}
            launch.meta[MARK] = True
            results = iter([call(graph, operator.getitem, launch, i) for i in range(len(dtypes))])
        stored = [(node, _shape_of(node, cut), next(results)) for cut in self.cuts for node in cut.stored]
        for fold, shape in [(fold, _shape_of(fold.source, cut)) for cut in self.cuts for fold in cut.folds]:
            fold.rewire([next(results) for _ in fold.functions()], shape[:-1] if shape else [-1])
        for node, shape, result in reversed(stored):
            with graph.inserting_before(node):
                result = reshaped(result, shape) if shape else result
            replace(node, result)
        for product in self.products:
            erase_unused(product.node)

    def _as_matrix(self, x: Input) -> Node:
        product = next(p for p in self.products if p.node is self._owner(x))
        if value(x.node).ndim <= 1 and not any(x.axes[:-1]):
            return x.node
        return reshaped(
            x.node, [size if varies else 1 for size, varies in zip(product.shape(), x.axes, strict=True)]
        )


def _shape_of(node: Node, cut: Cut) -> list[Any] | None:
    """As the graph gave it to a member. None if it is still its product's."""
    while node.target not in RESHAPES:
        if any(node is product.node for product in cut.region.products):
            return None
        node = next(x for x in node.all_input_nodes if x in cut.members)
    return list(argument(node, "shape" if node.target is RESHAPES[0] else "size"))
