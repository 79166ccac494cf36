"""The gradients of a product and its epilogue."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
from torch import Tensor

from .. import _api
from .._call import Options
from ._arguments import Arguments
from ._arrays import in_forward_mode
from ._epilogue import Expression, is_sum

_ACCUMULATORS = ["acc", "acc2"]


def record(x: Arguments, run: Callable[[Arguments], Tensor]) -> Tensor:
    """run(x), with a node in the graph if it needs one. In forward mode the node refuses any tangent."""
    tensors = (x.a, *x.b, *x.tensors)
    if in_forward_mode() or (torch.is_grad_enabled() and any(t.requires_grad for t in tensors)):
        return cast(Tensor, _Matmul.apply(x, run, *tensors))
    return run(x)


class _Matmul(torch.autograd.Function):
    """torch.library.register_autograd would do the same, at several times the host time."""

    @staticmethod
    def forward(ctx: Any, x: Arguments, run: Callable[[Arguments], Tensor], *tensors: Tensor) -> Tensor:
        # A sum's gradient needs no input's value, and the caller may go on to change a residual in place.
        ctx.save_for_backward(x.group_ends, x.a, *x.b, *(() if is_sum(x.epilogue) else x.tensors))
        ctx.input_kinds = [(t.shape, t.dtype) for t in x.tensors]
        ctx.b_count, ctx.settings = len(x.b), x[x._fields.index("sm_limit") :]
        return run(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        group_ends, a, *saved = ctx.saved_tensors
        x = Arguments(a, saved[: ctx.b_count], saved[ctx.b_count :], group_ends, *ctx.settings)
        with torch._C._DisableAutocast():
            return None, None, *_gradients(x, grad, ctx.needs_input_grad[2:], ctx.input_kinds)


def _gradients(
    x: Arguments, grad: Tensor, needs: Sequence[bool], input_kinds: Sequence[tuple[torch.Size, torch.dtype]]
) -> list[Tensor | None]:
    """Of a, each b and each of the epilogue's tensors, where `needs` asks for one."""
    a, count = x.a, len(x.b)
    need_a, need_b, need_inputs = needs[0], needs[1 : 1 + count], needs[1 + count :]
    wanted = [name for name, need in zip(_ACCUMULATORS, need_b, strict=False) if need or need_a]
    if wanted and a.dtype.itemsize == 1:
        raise NotImplementedError(f"{a.dtype} operands have no gradient; detach them")
    wanted += [name for name, need in zip(x.names, need_inputs, strict=False) if need]

    def leaf(name: str) -> Any:
        if name in _ACCUMULATORS:  # Computed again, which costs less memory than keeping it.
            return _product(x, a, x.b[_ACCUMULATORS.index(name)], x.group_ends, torch.float32)
        return x.inputs()[name]

    found = Expression(x.epilogue, leaf, grad).gradients(grad, wanted)
    if x.group_ends is not None:  # Rows in no group were never written.
        in_a_group = (torch.arange(a.shape[0], device=a.device) < x.group_ends[-1])[:, None]
        found = {name: torch.where(in_a_group, g, 0) for name, g in found.items()}
    grad_a, grad_b = None, [None] * count
    for i, (name, b) in enumerate(zip(_ACCUMULATORS, x.b, strict=False)):
        if name in found:
            part, grad_b[i] = _operand_gradients(x, b, found[name].to(a.dtype), need_a, need_b[i])
            grad_a = part if grad_a is None else grad_a + part
    if x.group_ends is not None and grad_a is not None:
        grad_a = torch.where(in_a_group, grad_a, 0)
    grad_inputs = [
        found[name].sum_to_size(shape).to(dtype) if name in found else None
        for name, (shape, dtype) in zip(x.names, input_kinds, strict=False)
    ]
    return [grad_a, *grad_b, *grad_inputs]


def _product(
    x: Arguments, a: Tensor, b: Tensor, group_ends: Tensor | None = None, out_dtype: Any = None
) -> Any:
    options = Options(None, out_dtype, x.precision, None, False, x.batch_invariant, x.sm_limit)
    return _api.dispatch(a, b, group_ends, None, None, options)


def _operand_gradients(x: Arguments, b: Tensor, g: Tensor, need_a: bool, need_b: bool) -> tuple[Any, Any]:
    a, b_shape = x.a, b.shape
    if b.ndim == 1:
        b, g = b[:, None], g[..., None]
    if a.ndim == 1:
        a, g = a[None], g[..., None, :]
    grad_a = _product(x, g, b.mT, x.group_ends).sum_to_size(a.shape).reshape(x.a.shape) if need_a else None
    if not need_b:
        return grad_a, None
    if x.group_ends is not None:
        ends = x.group_ends.tolist()
        rows = [slice(start, end) for start, end in zip([0, *ends], ends, strict=False)]
        return grad_a, torch.stack([_product(x, a[group].T, g[group]) for group in rows])
    if b.ndim == 2:
        a, g = a.flatten(0, -2), g.flatten(0, -2)
    # In b's own layout, or autograd would copy it.
    grad_b = _product(x, g.mT, a).mT if b.stride(-2) == 1 else _product(x, a.mT, g)
    return grad_a, grad_b.sum_to_size(b.shape).reshape(b_shape)
