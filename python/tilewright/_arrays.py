"""What differs between array libraries: how to read an array, allocate one, and find the stream."""

from __future__ import annotations

import dataclasses
import importlib
import sys
from typing import Any

from . import _call, _core
from ._call import Array, Shape
from ._imported import imported_torch
from ._library import Library, kind_of


@dataclasses.dataclass(frozen=True)
class Placeholder:
    """A compact array with no memory, for `compile`, `tune` and `warm_up`."""

    shape: tuple[int, ...]
    dtype: Any
    _transposed: bool = dataclasses.field(default=False, kw_only=True)

    @property
    def mT(self) -> Placeholder:
        """A view with the last two dimensions swapped."""
        return Placeholder(_swap_last_two(self.shape), self.dtype, _transposed=not self._transposed)


def _swap_last_two(values: Shape) -> Shape:
    return (*values[:-2], *values[:-3:-1])


def _is_a(x: object, module: str, name: str) -> bool:
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


def _element_strides(x: Any) -> Shape:
    if any(stride % x.itemsize for stride in x.strides):
        raise ValueError(f"the strides {x.strides} are not whole elements of {x.itemsize} B; pass a copy")
    strides = tuple(stride // x.itemsize for stride in x.strides)
    return strides if x.size else _call.compact_strides(x.shape)  # NumPy gives an empty array zero strides.


def _numpy_dtype(dtype: str) -> Any:
    name = _call.TYPES[dtype][0]
    if dtype != "bf16":
        return name
    try:
        return importlib.import_module("ml_dtypes").bfloat16
    except ImportError:
        raise ValueError(f"NumPy has no {name}; install ml_dtypes, or pass another out_dtype") from None


class _Placeholders(Library):
    def owns(self, x: object) -> bool:
        return isinstance(x, Placeholder)

    def to_int32(self, x: Placeholder) -> Placeholder:
        return Placeholder(x.shape, "i32")

    def number(self, value: complex, dtype: str, like: Any) -> Placeholder:
        return Placeholder((), dtype)

    def read(self, x: Placeholder, dtype: str) -> Array:
        order = _swap_last_two(tuple(range(len(x.shape)))) if x._transposed else None
        return Array(dtype, tuple(x.shape), _call.compact_strides(x.shape, order))


class _NumPy(Library):
    def owns(self, x: object) -> bool:
        return _is_a(x, "numpy", "ndarray")

    def is_on_host(self, x: Any) -> bool:
        return True

    def read(self, x: Any, dtype: str) -> Array:
        return Array(dtype, x.shape, _element_strides(x), x.ctypes.data)

    def empty(self, shape: Shape, dtype: str, like: Any) -> Any:
        return sys.modules["numpy"].empty(shape, _numpy_dtype(dtype))

    def check_writable(self, x: Any) -> None:
        if not x.flags.writeable:
            raise ValueError("out is read-only; pass an array that can be written")


class _CuPy(Library):
    def owns(self, x: object) -> bool:
        return _is_a(x, "cupy", "ndarray")

    def read(self, x: Any, dtype: str) -> Array:
        return Array(dtype, x.shape, _element_strides(x), x.data.ptr, x.device.id)

    def empty(self, shape: Shape, dtype: str, like: Any) -> Any:
        with like.device:
            return sys.modules["cupy"].empty(shape, _numpy_dtype(dtype))

    def stream(self, gpu: int) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(gpu).ptr)


class _Jax(Library):
    """JAX lends no stream to others, so we wait for its arrays, and then for our own work."""

    def owns(self, x: object) -> bool:
        return _is_a(x, "jax", "Array")

    def is_on_host(self, x: Any) -> bool:
        return not _is_a(x, "jax.core", "Tracer") and all(d.platform == "cpu" for d in x.devices())

    def read(self, x: Any, dtype: str) -> Array:
        if _is_a(x, "jax.core", "Tracer"):
            raise TypeError("Tilewright cannot run inside a JAX transformation such as jit; call it outside")
        device, *others = x.devices()
        if others or device.platform not in ("cpu", "gpu", "cuda"):
            raise ValueError(
                f"a JAX array must be on one GPU or the host, not on {x.devices()}; use device_put"
            )
        address = x.block_until_ready().unsafe_buffer_pointer()
        gpu = None if device.platform == "cpu" else device.local_hardware_id
        form = x.format
        layout = form.layout if hasattr(form, "layout") else form.device_local_layout  # Its name before 0.7.
        strides = _call.compact_strides(x.shape, None if layout is None else layout.major_to_minor)
        return Array(dtype, x.shape, strides, address, gpu)

    def empty(self, shape: Shape, dtype: str, like: Any) -> Any:
        (device,) = like.devices()
        return importlib.import_module("jax.numpy").zeros(shape, _call.TYPES[dtype][0], device=device)

    def number(self, value: complex, dtype: str, like: Any) -> Any:
        return self.empty((), dtype, like) + value

    def check_writable(self, x: Any) -> None:
        raise ValueError("JAX arrays cannot be changed; leave out `out`")

    def finish(self, gpu: int) -> None:
        _core.synchronize(gpu)


_LIBRARIES = (_NumPy(), _CuPy(), _Jax(), _Placeholders())


def library_of(x: object) -> Library:
    if (torch := imported_torch()) is not None and isinstance(x, torch.Tensor):
        from .torch._arrays import TORCH

        return TORCH
    for library in _LIBRARIES:
        if library.owns(x):
            return library
    raise TypeError(f"expected a PyTorch, NumPy, CuPy or JAX array, not {kind_of(x)}")
