"""The operators through which autograd, autocast, tracing and subclasses see a product."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _call
from .._call import Options
from .._library import check_group_ends, is_array, is_scalar
from . import _autocast, _autograd, _experts
from ._arrays import DTYPES, FLOATS, PLAIN_TYPES, TYPE_NAMES, is_watched
from ._schema import COMPUTE, MATMUL, Arguments, Compute, Matmul, library

Layer = Callable[[Arguments], list[Tensor]]


def matmul(
    a: Tensor,
    b: Sequence[Tensor],
    group_ends: Tensor | None,
    out: Any,
    inputs: Mapping[str, Any],
    options: Options,
) -> Tensor:
    """`tw.matmul` by way of the operator. torch.compile traces this function."""
    if group_ends is not None and out is None and not inputs and len(b) == 1 and not is_watched():
        result = _experts.record(a, b[0], group_ends, options, _route)
        if result is not None:
            return result
    tensors, scalars = _split(inputs)
    _check_kinds([*b, *tensors.values(), group_ends, out])
    out_dtype = None if options.out_dtype is None else _dtype(options.out_dtype)
    if out is not None:
        if out_dtype not in (None, out.dtype):
            raise ValueError(f"out is {out.dtype} but out_dtype is {out_dtype}; leave out_dtype out")
        out_dtype = out.dtype
    arguments = Matmul(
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
    return _written(_route(arguments)[0], "out", out)


def compute(
    formula: str, inputs: Mapping[str, Any], group_ends: Any, outputs: Mapping[str, Any], options: Options
) -> list[Tensor]:
    """`tw.compute` by way of the operator. torch.compile traces this function."""
    tensors, scalars = _split(inputs)
    given = {name: x for name, x in outputs.items() if isinstance(x, Tensor) or is_array(x)}
    _check_kinds([*tensors.values(), group_ends, *given.values()])
    dtypes = [x.dtype if name in given else x for name, x in outputs.items()]
    arguments = Compute(
        list(tensors.values()),
        group_ends,
        options.sm_limit or 0,
        formula,
        [*tensors, *scalars],
        list(scalars.values()),
        list(outputs),
        ["" if x is None else TYPE_NAMES.get(x) or _call.type_name(x) for x in dtypes],
        options.precision,
        options.schedule,
        bool(options.static),
        bool(options.batch_invariant),
    )
    return [_written(x, name, given.get(name)) for name, x in zip(outputs, _route(arguments), strict=True)]


def _split(inputs: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, float]]:
    tensors = {name: x for name, x in inputs.items() if not is_scalar(x)}
    return tensors, {name: float(x) for name, x in inputs.items() if is_scalar(x)}


def _check_kinds(arrays: Iterable[Any]) -> None:
    for x in arrays:
        if x is not None and not isinstance(x, Tensor):
            raise TypeError(f"one array is a PyTorch tensor but another is a {type(x).__name__}; convert it")


def _dtype(dtype: Any) -> torch.dtype:
    return dtype if isinstance(dtype, torch.dtype) else DTYPES[_call.type_name(dtype)]


def _written(result: Tensor, name: str, out: Tensor | None) -> Tensor:
    if out is None:
        return result
    _check_device(result, name, out)
    if out.shape != result.shape:
        raise ValueError(f"{name} has shape {tuple(out.shape)} but the result has {tuple(result.shape)}")
    return out.copy_(result)


def _check_device(left: Tensor, name: str, x: Tensor) -> None:
    if x.device != left.device:
        raise ValueError(
            f"the left operand is on {left.device} but {name} is on {x.device}; "
            "move one to the other's device"
        )


def _route(x: Arguments) -> list[Tensor]:
    if hasattr(x.all_tensors()[0], "device_mesh"):
        if not isinstance(x, Matmul):
            raise TypeError("compute takes no DTensor; give it the local shards, or use matmul")
        from . import _dtensor  # Importing DTensor takes seconds, so only its users do.

        return [_dtensor.matmul(x)]
    if is_watched() or any(type(tensor) not in PLAIN_TYPES for tensor in x.all_tensors()):
        return x.dispatch()
    return _with_autocast(x, _with_autograd)  # Nothing else would notice that we go round the dispatcher.


# An operator's layers, from the outermost in. Each calls the next itself where it can, since a pass through
# the dispatcher costs more than a launch.


def _with_autocast(x: Arguments, inner: Layer = lambda x: x.dispatch()) -> list[Tensor]:
    """Casts the operands to the type now in force; torch.library.register_autocast would pin one."""
    device = "cuda" if x.all_tensors()[0].is_cuda else "cpu"
    if torch.is_autocast_enabled(device) and x.left().dtype in FLOATS:
        dtype = torch.get_autocast_dtype(device)
        x = x.with_operands(lambda operand: _autocast.cast(operand, dtype))._replace(precision=None)
    with torch._C._DisableAutocast():
        return inner(x)


def _with_autograd(x: Arguments) -> list[Tensor]:
    return _autograd.record(x, _below_autograd, _route)


def _below_autograd(x: Arguments) -> list[Tensor]:
    if results := x.launch(False):
        return results
    with torch._C._AutoDispatchBelowAutograd():
        return x.dispatch()


def _run(x: Arguments) -> list[Tensor]:
    if x.group_ends is not None and x.group_ends.is_cpu and x.group_ends.ndim == 1:
        check_group_ends(x.group_ends.tolist())
    return x.launch(True) or []


def _fake(x: Arguments) -> list[Tensor]:
    """PyTorch also comes here if just one tensor is on the meta device."""
    formula, slots = x.slots()
    left, ends = slots[0], None if x.group_ends is None else x.group_ends.shape
    for name, tensor in [
        *((formula.tensors[i].name, t) for i, t in slots.items()),
        ("offsets", x.group_ends),
    ]:
        if isinstance(tensor, Tensor):
            _check_device(left, name, tensor)
    shapes = _call.output_shapes(formula, [slots[i].shape for i in (0, *formula.slots("right"))], ends)
    is_padded = isinstance(x, Compute) and x.padded
    return [
        left.new_empty_strided(shape, _call.padded_strides(shape, dtype.itemsize), dtype=dtype)
        if is_padded and len(shape) == 2
        else left.new_empty(shape, dtype=dtype)
        for shape, dtype in zip(shapes, x.result_dtypes(), strict=True)
    ]


def _register(op: Any, as_kernel: Callable[[Layer], Callable[..., Any]]) -> None:
    for device in ("CPU", "CUDA"):
        library.impl(op, as_kernel(_with_autocast), f"Autocast{device}")
        library.impl(op, as_kernel(_run), device)
    library.impl(op, as_kernel(_with_autograd), "Autograd")
    torch.library.register_fake(op, as_kernel(_fake), lib=library)


_register(MATMUL, lambda layer: lambda *values: layer(Matmul(*values))[0])
_register(COMPUTE, lambda layer: lambda *values: layer(Compute(*values)))
