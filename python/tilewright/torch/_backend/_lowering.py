"""How Inductor writes the launches that the pass has put in its graph."""

from __future__ import annotations

from typing import Any

import torch
from torch._inductor import ir, lowering
from torch._inductor.virtualized import V

from .._schema import COMPUTE
from . import _launch

MARK = "is_tilewrights"  # In a node's meta. A user's own call of the operator stays one.


class _Call(ir.FallbackKernel):
    def codegen(self, wrapper: Any) -> None:
        if not (V.graph.cpp_wrapper or V.graph.fx_wrapper):
            wrapper.add_import_once(f"from {_launch.__name__} import launch as tilewright_compute")
            self.python_kernel_name = "tilewright_compute"
        super().codegen(wrapper)


def _lower(*args: Any, **kwargs: Any) -> list[Any]:
    node: torch.fx.Node = V.graph.current_node
    results: Any = (_Call if node.meta.get(MARK) else ir.FallbackKernel).create(COMPUTE, *args, **kwargs)
    for result in results:  # Each is new, but Inductor would doubt it whenever it doubts an operand.
        V.graph.unaligned_buffers.discard(result.get_name())
    return [ir.TensorBox.create(result) for result in results]


def register() -> None:
    lowering.register_lowering(COMPUTE, type_promotion_kind=None)(_lower)
    lowering.add_needs_realized_inputs(COMPUTE)
