"""A user's product with a quantized weight, which arrives as a call of the operator `compute`.

It remains such a call, of a matrix, until a kernel of the pass's replaces it. So it is never PyTorch's.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, Node

from .._arrays import DTYPES, FLOATS, TYPE_NAMES
from .._schema import COMPUTE, Compute
from .._terms import Term, leaves, number, outputs_of, substituted, term
from ._graph import QUANTIZED, call, first, hint, identity, replace, reshaped, same_shape, size_of, value

ACC = term("product")  # In an epilogue, whose inputs have nodes for keys.


class Quantization(NamedTuple):
    """What turns a right operand's codes into its values. The block is as the product sees it."""

    format: str
    block: tuple[int, int]
    parts: dict[str, Node]  # The scales, and any zeros.

    def kind(self) -> Hashable:
        """What the weights of one kernel must agree in."""
        return self.format, self.block, *(value(x).dtype for x in self.parts.values())

    def spelled(self, name: str, codes: Node) -> tuple[str, dict[str, Node]]:
        """The start of a formula that gives the weight that name, and what it reads."""
        arrays = {f"{name}_{part}": x for part, x in ({"codes": codes} | self.parts).items()}
        return f"{name} = {self.format}({', '.join([*arrays, *map(str, self.block)])}); ", arrays


def read(node: Node) -> tuple[Node, Node, Quantization, Term, Any]:
    """Of a result: its left operand, codes, quantization, epilogue and group ends."""
    arguments = _arguments(first(node))
    formula, slots = arguments.slots()
    scheme, (output,) = formula.schemes[1], outputs_of(formula).values()
    parts = {part: slots[slot] for part, slot in (("scales", scheme.scales), ("zeros", scheme.zeros)) if slot}
    changes = dict.fromkeys(leaves("product", output), ACC)
    for x in leaves("input", output):
        given = slots[x.key]
        changes[x] = term("input", key=given) if isinstance(given, Node) else number(given)
    quantization = Quantization(scheme.format, (scheme.depth, scheme.lines), parts)
    return slots[0], slots[1], quantization, substituted(output, changes), arguments.group_ends


def multiply(left: Node, codes: Node, quantization: Quantization, dtype: torch.dtype) -> Node:
    """Adds a bare product at the graph's insertion point."""
    line, arrays = quantization.spelled("w", codes)
    tensors: Any = [left, *arrays.values()]
    names, dtypes = ["x", *arrays], [TYPE_NAMES[dtype]]
    return _result(left.graph, Compute(tensors, None, 0, f"{line}y = x @ w", names, [], ["y"], dtypes))


def to_products(graph: Graph, is_served: Callable[[torch.device], bool]) -> None:
    """Takes the calls that the pass could have written. Their leading axes merge, as a linear layer's do."""
    matrices: dict[Hashable, Node] = {}
    for node in graph.find_nodes(op="call_function", target=COMPUTE):
        arguments = _arguments(node)
        if not _is_plain(arguments) or not is_served(value(node)[0].device):
            continue
        slots = arguments.slots()[1]
        left, codes = slots[0], slots[1]
        with graph.inserting_before(node):
            flat = {x: _as_matrix(x) for x in _inputs(arguments) if value(x).ndim > 2}
            if (key := identity(left)) not in matrices:
                matrices[key] = _as_matrix(left)
            flat[left] = matrices[key]
            tensors: Any = [flat.get(x, x) for x in node.args[0]]
            lead = [size_of(left, i) for i in range(value(left).ndim - 1)]
            result = reshaped(
                _result(graph, arguments._replace(tensors=tensors)), [*lead, size_of(codes, -1)]
            )
        for user in list(node.users):
            replace(user, result)


def _arguments(node: Node) -> Compute:
    """With nodes for its tensors."""
    args: Any = node.args
    return Compute(*args)


def _inputs(arguments: Compute) -> list[Node]:
    formula, slots = arguments.slots()
    return [slots[i] for i in formula.slots("input") if isinstance(slots[i], Node)]


def _is_plain(x: Compute) -> bool:
    """Whether it is one product of 16-bit rows and a quantized matrix, with one result and no options."""
    formula, slots = x.slots()
    if any((x.sm_limit, x.precision, x.schedule, x.static, x.batch_invariant, x.padded)):
        return False
    if [*formula.schemes] != [1] or formula.slots("right") != [1] or len(x.outputs) != 1:
        return False
    left, codes, (output,) = value(slots[0]), value(slots[1]), formula.slots("output")
    if left.dtype not in (torch.bfloat16, torch.float16) or DTYPES.get(x.dtypes[0], left.dtype) not in FLOATS:
        return False
    if formula.tensors[output].fold or codes.ndim != (2 if x.group_ends is None else 3):
        return False
    is_empty = any(hint(size) == 0 for size in (*left.shape, *codes.shape))
    return not is_empty and all(_merges(value(node), left.shape[:-1]) for node in _inputs(x))


def _merges(x: torch.Tensor, rows: Sequence[Any]) -> bool:
    """Whether an input varies along all the axes that make up the rows, or along none."""
    lead = [*[1] * (len(rows) + 1 - x.ndim), *x.shape][: len(rows)]
    return x.dtype in (*FLOATS, torch.bool) and (same_shape(lead, rows) or same_shape(lead, [1] * len(rows)))


def _as_matrix(node: Node) -> Node:
    return node if value(node).ndim == 2 else reshaped(node, [-1, size_of(node, -1)])


def _result(graph: Graph, arguments: Compute) -> Node:
    result = call(graph, operator.getitem, call(graph, COMPUTE, *arguments), 0)
    result.meta[QUANTIZED] = True
    return result
