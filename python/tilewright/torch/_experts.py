"""A short way through autograd for a bare grouped product. The general one would outlast its kernels."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .._call import Options
from .._core import direct
from ._arrays import FLOATS, in_forward_mode, is_watched
from ._autograd import Run, unchecked_apply
from ._schema import Matmul


def record(a: Tensor, b: Tensor, ends: Tensor, options: Options, route: Run) -> Tensor | None:
    """None unless the call is plain. `route` runs a product the general way."""
    if in_forward_mode() or torch._C._is_any_autocast_enabled() or not torch.is_grad_enabled():
        return None
    if (
        options.epilogue is not None
        or options.out_dtype
        or options.schedule
        or getattr(b, "ndim", 0) != 3
        or a.dtype not in FLOATS
    ):
        return None
    result = direct(a, b, ends, None, None, options, False, True)
    return None if result is None else _attach(a, b, ends, (result, options, route))


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor, ends: Tensor, rest: tuple[Any, ...]) -> Any:
        result, ctx.options, ctx.route = rest
        ctx.save_for_backward(a, b, ends)
        return result

    @staticmethod
    def backward(ctx: Any, g: Tensor) -> tuple[Tensor | None, ...]:
        a, b, ends = ctx.saved_tensors
        needs, is_recorded = ctx.needs_input_grad[:2], torch.is_grad_enabled()
        if not is_recorded and not is_watched():
            of_a = of_b = None
            if needs[1] and b.stride(-2) == 1:  # In the operand's own layout, or autograd would copy it.
                of_b = direct(g.mT, a, ends, None, None, ctx.options, False, True)
                of_b = None if of_b is None else of_b.mT
            elif needs[1]:
                of_b = direct(a.mT, g, ends, None, None, ctx.options, False, True)
            if needs[0]:  # Rows in no group stay zero.
                of_a = direct(g, b.mT, ends, a.new_zeros(a.shape), None, ctx.options, False, True)
            if needs == (of_a is not None, of_b is not None):
                return of_a, of_b, None, None
        with torch.enable_grad(), torch._C._DisableAutocast():
            a, b = a.view_as(a), b.view_as(b)  # Or a path from one to the other would count twice.
            wanted = [x for x, need in zip((a, b), needs, strict=True) if need]
            again = Matmul(a, [b], [], ends, ctx.options.sm_limit or 0, precision=ctx.options.precision)
            found = iter(torch.autograd.grad(ctx.route(again), wanted, g, create_graph=is_recorded))
        return *(next(found) if need else None for need in needs), None, None


_attach = unchecked_apply(_Node)
