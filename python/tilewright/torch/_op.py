"""The operator through which autograd, autocast, tracing and subclasses see a product."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .. import _api, _call, _core
from .._arrays import is_scalar
from .._call import Options
from ._arrays import DTYPES, TORCH
from ._epilogue import Expression

library = torch.library.Library("tilewright", "DEF")
# DTensor keys its cache on the arguments from the first int onwards, so sm_limit must precede the epilogue.
library.define(
    "matmul(Tensor a, Tensor[] b, Tensor[] tensors, Tensor? group_ends, int sm_limit, str epilogue, "
    "str[] names, float[] scalars, ScalarType? out_dtype, str? precision, str? schedule, bool static, "
    "bool batch_invariant) -> Tensor",
    tags=(torch.Tag.pt2_compliant_tag, torch.Tag.flexible_layout),
)
OP = torch.ops.tilewright.matmul.default

_RESULT_TYPES = {dtype: DTYPES[_core.default_out_type(name)] for name, dtype in DTYPES.items()}


class Arguments(NamedTuple):
    """The operator's arguments. `names` names the epilogue's tensors, then its scalars."""

    a: Tensor
    b: list[Tensor]
    tensors: list[Tensor]
    group_ends: Tensor | None
    sm_limit: int
    epilogue: str
    names: list[str]
    scalars: list[float]
    out_dtype: torch.dtype | None
    precision: str | None
    schedule: str | None
    static: bool
    batch_invariant: bool

    def inputs(self) -> dict[str, Any]:
        return dict(zip(self.names, [*self.tensors, *self.scalars], strict=True))

    def options(self) -> Options:
        chosen = (self.out_dtype, self.precision, self.schedule, self.static, self.batch_invariant)
        return Options(self.epilogue, *chosen, self.sm_limit)

    def result_dtype(self) -> torch.dtype:
        return self.out_dtype or _RESULT_TYPES.get(self.a.dtype, self.a.dtype)


def matmul(
    a: Tensor,
    b: Sequence[Tensor],
    group_ends: Tensor | None,
    out: Any,
    inputs: Mapping[str, Any],
    options: Options,
) -> Tensor:
    """`tw.matmul` by way of the operator. torch.compile traces this function."""
    tensors = {name: x for name, x in inputs.items() if not is_scalar(x)}
    scalars = {name: float(x) for name, x in inputs.items() if is_scalar(x)}
    for x in [*b, *tensors.values(), *(x for x in (group_ends, out) if x is not None)]:
        if not isinstance(x, Tensor):
            raise TypeError(f"a is a PyTorch tensor but another operand is a {type(x).__name__}; convert it")
    out_dtype = options.out_dtype
    if out_dtype is not None and not isinstance(out_dtype, torch.dtype):
        out_dtype = DTYPES[_call.type_name(out_dtype)]
    if out is not None:
        if out_dtype not in (None, out.dtype):
            raise ValueError(f"out is {out.dtype} but out_dtype is {out_dtype}; leave out_dtype out")
        out_dtype = out.dtype
    arguments = Arguments(
        a,
        list(b),
        list(tensors.values()),
        group_ends,
        options.sm_limit or 0,
        "acc" if options.epilogue is None else options.epilogue,
        [*tensors, *scalars],
        list(scalars.values()),
        out_dtype,
        options.precision,
        options.schedule,
        bool(options.static),
        bool(options.batch_invariant),
    )
    result: Tensor
    if hasattr(a, "device_mesh"):
        from . import _dtensor  # Importing DTensor takes seconds, so only its users do.

        result = _dtensor.matmul(arguments)
    else:
        result = OP(*arguments)
    if out is not None and out.shape != result.shape:
        raise ValueError(f"out has shape {tuple(out.shape)} but the result has {tuple(result.shape)}")
    return result if out is None else out.copy_(result)


def _run(*values: Any) -> Tensor:
    x = Arguments(*values)
    call = (x.a, x.b, x.group_ends, None, x.inputs(), x.options())
    result: Tensor | None = _core.direct(*call, False, True)
    return TORCH.run(*call) if result is None else result


def _fake(*values: Any) -> Tensor:
    x = Arguments(*values)
    shape = _call.result_shape(x.a.shape, x.b[0].shape, grouped=x.group_ends is not None)
    return x.a.new_empty(shape, dtype=x.result_dtype())


def _autocast(device: str, key: Any, *values: Any) -> Tensor:
    """Casts the operands to the type now in force; torch.library.register_autocast would pin one."""
    x = Arguments(*values)
    dtype = torch.get_autocast_dtype(device)
    if x.a.dtype in (torch.float32, torch.float16, torch.bfloat16):
        x = x._replace(a=x.a.to(dtype), b=[b.to(dtype) for b in x.b], precision=None)
    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(key)):
        result: Tensor = OP(*x)
    return result


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x = Arguments(*inputs)
    # A sum's gradient needs no input's value, and the caller may go on to change a residual in place.
    ctx.needs_values = any(symbol != "+" for symbol, operands in _call.parse_epilogue(x.epilogue) if operands)
    ctx.save_for_backward(x.a, x.group_ends, *x.b, *(x.tensors if ctx.needs_values else ()))
    ctx.input_kinds = [(t.shape, t.dtype) for t in x.tensors]
    ctx.arguments = x._replace(a=None, b=[None] * len(x.b), tensors=[], group_ends=None)  # type: ignore[arg-type, list-item]


def _backward(ctx: Any, grad: Tensor) -> tuple[Any, ...]:
    a, group_ends, *saved = ctx.saved_tensors
    count = len(ctx.arguments.b)
    x = ctx.arguments._replace(a=a, b=saved[:count], tensors=saved[count:], group_ends=group_ends)
    need_a, need_b, need_tensors = ctx.needs_input_grad[:3]
    accumulators = ["acc", "acc2"][:count]
    wanted = [name for name, need in zip(accumulators, need_b, strict=True) if need or need_a]
    if wanted and a.dtype.itemsize == 1:
        raise NotImplementedError(f"{a.dtype} operands have no gradient; detach them")
    wanted += [name for name, need in zip(x.names, need_tensors, strict=False) if need]

    def leaf(name: str) -> Any:
        if name in accumulators:  # Computed again, which costs less memory than keeping it.
            return _product(x, a, x.b[accumulators.index(name)], group_ends, torch.float32)
        return x.inputs()[name]

    with torch.autocast(a.device.type, enabled=False):
        found = Expression(x.epilogue, leaf, grad).gradients(grad, wanted)
        if group_ends is not None:  # Rows in no group were never written.
            in_a_group = (torch.arange(a.shape[0], device=a.device) < group_ends[-1])[:, None]
            found = {name: torch.where(in_a_group, g, 0) for name, g in found.items()}
        grad_a, grad_b = None, [None] * count
        for i, (name, b) in enumerate(zip(accumulators, x.b, strict=True)):
            if name in found:
                part, grad_b[i] = _operand_gradients(x, b, found[name].to(a.dtype), need_a, need_b[i])
                grad_a = part if grad_a is None else grad_a + part
        if group_ends is not None and grad_a is not None:
            grad_a = torch.where(in_a_group, grad_a, 0)
        grad_tensors = [
            found[name].sum_to_size(shape).to(dtype) if name in found else None
            for name, (shape, dtype) in zip(x.names, ctx.input_kinds, strict=False)
        ]
    # PyTorch takes an empty list for a list of tensors, and wants one back.
    return grad_a, grad_b, grad_tensors, None, *([] if value == [] else None for value in x[4:])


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


library.impl("matmul", _run, "CPU")
library.impl("matmul", _run, "CUDA")
library.impl("matmul", functools.partial(_autocast, "cpu", torch._C.DispatchKey.AutocastCPU), "AutocastCPU")
library.impl(
    "matmul", functools.partial(_autocast, "cuda", torch._C.DispatchKey.AutocastCUDA), "AutocastCUDA"
)
torch.library.register_fake(OP, _fake, lib=library)
torch.library.register_autograd(OP, _backward, setup_context=_save, lib=library)
