"""PyTorch's tensors, allocator and streams, for the general path and the direct one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from .. import _call, _core
from .._call import Array, Call, Options, Shape
from .._library import LAST_ROW, Library

DTYPES: dict[str, torch.dtype] = {
    ours: getattr(torch, theirs) for ours, (theirs, _, _) in _call.TYPES.items()
}
TYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}
FLOATS = (torch.bfloat16, torch.float16, torch.float32)
PLAIN_TYPES = (Tensor, torch.nn.Parameter)

# Without this table, which PyTorch has from 2.10, every call takes the operator.
HAS_DIRECT_PATH = hasattr(Tensor, "__dlpack_c_exchange_api__")

_count_modes = torch._C._len_torch_dispatch_stack
_is_transformed = torch._C._are_functorch_transforms_active
_is_traced = torch._C._is_tracing


def epilogue_dtype(dtype: torch.dtype) -> torch.dtype:
    """From that of the operands or of a result."""
    return dtype if dtype.itemsize > 4 else torch.float32


def is_watched() -> bool:
    """Whether a compiler, tracer, transform or dispatch mode must see every operator."""
    return bool(torch.compiler.is_compiling() or _count_modes() or _is_transformed() or _is_traced())


def in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


class _Torch(Library):
    def owns(self, x: object) -> bool:
        return isinstance(x, Tensor)

    def is_on_host(self, x: Tensor) -> bool:
        return x.is_cpu and not is_watched() and type(x) in PLAIN_TYPES

    def to_int32(self, x: Tensor) -> Tensor:
        return x.clamp(0, LAST_ROW).int()

    def read(self, x: Tensor, dtype: str) -> Array:
        if x.device.type not in ("cpu", "cuda", "meta"):
            raise ValueError(f"a tensor is on {x.device}; move it to a CUDA device")
        gpu = x.device.index if x.is_cuda else None
        return Array(dtype, tuple(x.shape), x.stride(), x.data_ptr(), gpu, x.is_conj())

    def empty(self, shape: Shape, dtype: str, like: Tensor) -> Tensor:
        return like.new_empty(shape, dtype=DTYPES[dtype])

    def number(self, value: complex, dtype: str, like: Tensor) -> Tensor:
        return like.new_full((), value, dtype=DTYPES[dtype])

    def allocate(self, array: Array, like: Tensor) -> Tensor:
        return like.new_empty_strided(array.shape, array.strides, dtype=DTYPES[array.dtype])

    def stream(self, gpu: int) -> int:
        return torch._C._cuda_getCurrentRawStream(gpu)


TORCH = _Torch()


def _allocator(array: Array) -> Callable[[], Tensor]:
    """Inductor's entry to the allocator is quicker than torch.empty, but knows only the current GPU."""
    guards: Any = torch._C._dynamo.guards
    shape, strides, torch_dtype, gpu = array.shape, array.strides, DTYPES[array.dtype], array.gpu
    if gpu is None:
        return functools.partial(guards._empty_strided_cpu, shape, strides, torch_dtype)
    current_gpu = torch._C._cuda_getDevice
    on_current_gpu = functools.partial(guards._empty_strided_cuda, shape, strides, torch_dtype)

    def allocate() -> Tensor:
        if current_gpu() == gpu:
            return on_current_gpu()  # type: ignore[no-any-return]
        return torch.empty_strided(shape, strides, dtype=torch_dtype, device=torch.device("cuda", gpu))

    return on_current_gpu if torch.cuda.device_count() == 1 else allocate


def _prepared(call: Call, *options: Any) -> tuple[Any, ...]:
    """For a call new to the direct path: its product, and how to get its results, workspace and stream.

    The path knows options by their addresses, so it must keep them alive.
    """
    product, gpu = call.prepare(), call.gpu
    workspace = Array("i8", (product.workspace_bytes,), (1,), 0, gpu)
    return (
        product,
        [_allocator(out) for out in call.outs],
        _allocator(workspace) if product.workspace_bytes else None,
        None if gpu is None else functools.partial(torch._C._cuda_getCurrentRawStream, gpu),
        options,
    )


def _prepare(a: Tensor, b: Any, ends: Any, out: Any, inputs: Any, options: Any, transpose_b: bool) -> Any:
    return _prepared(
        TORCH.describe(a, b, ends, out, inputs or {}, Options(*options), transpose_b)[0], options
    )


def _prepare_formula(text: str, inputs: Any, ends: Any, outputs: Any, options: Any) -> Any:
    call, _ = TORCH.describe_formula(text, inputs, ends, outputs, Options(*options))
    return _prepared(call, options, *(x for x in outputs.values() if not isinstance(x, Tensor)))


if HAS_DIRECT_PATH:
    _core.attach_torch(
        Tensor.__dlpack_c_exchange_api__,
        *PLAIN_TYPES,
        [torch._C._is_any_autocast_enabled, in_forward_mode, _count_modes, _is_transformed, _is_traced],
        torch.is_grad_enabled,
        torch._C._increment_version,
        _prepare,
        _prepare_formula,
    )
