"""What differs between array libraries: how to read an array, allocate one, and find the stream."""

from __future__ import annotations

import dataclasses
import importlib
import numbers
import sys
from collections.abc import Mapping
from typing import Any

from . import _call, _core
from ._call import Array, Call, Options, Shape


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


def is_scalar(x: object) -> bool:
    return isinstance(x, (int, float, numbers.Real))


class Library:
    """One library's arrays."""

    def read(self, x: Any) -> Array:
        raise NotImplementedError

    def empty(self, shape: Shape, dtype: str, like: Any) -> Any:
        raise TypeError("a Placeholder holds no data to multiply; it is for compile, tune and warm_up")

    def stream(self, gpu: int) -> int:
        return 0

    def check_writable(self, x: Any) -> None:
        pass

    def finish(self, gpu: int) -> None:
        """Called after a launch on a GPU."""

    def describe(
        self,
        a: Any,
        b: Any,
        group_ends: Any,
        out: Any,
        inputs: Mapping[str, Any],
        options: Options,
        transpose_b: bool = False,
    ) -> tuple[Call, list[int | float]]:
        """The call, and its values up to the output's."""

        def read(name: str, x: Any) -> Array:
            if library_of(x) is not self:
                raise TypeError(
                    f"a is a {_kind(a)} but {name} is a {_kind(x)}; convert one to the other's kind"
                )
            return self.read(x)

        first = self.read(a)
        bs = [read("b", x) for x in (b if isinstance(b, tuple | list) else [b])]
        if transpose_b:
            bs = [x.transposed() for x in bs]
        ends = None if group_ends is None else read("offsets", group_ends)
        named = {name: float(x) if is_scalar(x) else read(name, x) for name, x in inputs.items()}
        call = _call.describe(first, bs, ends, None if out is None else read("out", out), named, options)
        values = [first, *bs, *([ends] if ends else []), *named.values()]
        return call, [x.address if isinstance(x, Array) else x for x in values]

    def run(
        self, a: Any, b: Any, group_ends: Any, out: Any, inputs: Mapping[str, Any], options: Options
    ) -> Any:
        call, values = self.describe(a, b, group_ends, out, inputs, options)
        if out is None:
            out = self.empty(call.out.shape, call.out.dtype, a)
        else:
            self.check_writable(out)
        product, gpu = call.prepare(), call.out.gpu
        # The libraries' pools reuse this memory only for later work in the same stream.
        workspace = self.empty((product.workspace_bytes,), "i8", a) if product.workspace_bytes else None
        scratch = 0 if workspace is None else self.read(workspace).address
        product.launch([*values, self.read(out).address], scratch, 0 if gpu is None else self.stream(gpu))
        if gpu is not None:
            self.finish(gpu)
        return out


def _kind(x: object) -> str:
    return f"{type(x).__module__}.{type(x).__name__}".removeprefix("builtins.")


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
    def read(self, x: Placeholder) -> Array:
        order = _swap_last_two(tuple(range(len(x.shape)))) if x._transposed else None
        return Array(_call.type_name(x.dtype), tuple(x.shape), _call.compact_strides(x.shape, order))


class _NumPy(Library):
    def read(self, x: Any) -> Array:
        if not x.dtype.isnative:
            raise ValueError(f"{x.dtype} is not in this machine's byte order; convert it with astype")
        return Array(_call.type_name(x.dtype), x.shape, _element_strides(x), x.ctypes.data)

    def empty(self, shape: Shape, dtype: str, like: Any) -> Any:
        return sys.modules["numpy"].empty(shape, _numpy_dtype(dtype))

    def check_writable(self, x: Any) -> None:
        if not x.flags.writeable:
            raise ValueError("out is read-only; pass an array that can be written")


class _CuPy(Library):
    def read(self, x: Any) -> Array:
        return Array(_call.type_name(x.dtype), x.shape, _element_strides(x), x.data.ptr, x.device.id)

    def empty(self, shape: Shape, dtype: str, like: Any) -> Any:
        with like.device:
            return sys.modules["cupy"].empty(shape, _numpy_dtype(dtype))

    def stream(self, gpu: int) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(gpu).ptr)


class _Jax(Library):
    """JAX lends no stream to others, so we wait for its arrays, and then for our own work."""

    def read(self, x: Any) -> Array:
        if isinstance(x, sys.modules["jax"].core.Tracer):
            raise TypeError("Tilewright cannot run inside a JAX transformation such as jit; call it outside")
        device, *others = x.devices()
        if others or device.platform not in ("cpu", "gpu", "cuda"):
            raise ValueError(
                f"a JAX array must be on one GPU or the host, not on {x.devices()}; use device_put"
            )
        address = x.block_until_ready().unsafe_buffer_pointer()
        gpu = None if device.platform == "cpu" else device.local_hardware_id
        layout = x.format.layout
        strides = _call.compact_strides(x.shape, None if layout is None else layout.major_to_minor)
        return Array(_call.type_name(x.dtype), x.shape, strides, address, gpu)

    def empty(self, shape: Shape, dtype: str, like: Any) -> Any:
        (device,) = like.devices()
        return importlib.import_module("jax.numpy").zeros(shape, _call.TYPES[dtype][0], device=device)

    def check_writable(self, x: Any) -> None:
        raise ValueError("JAX arrays cannot be changed; leave out `out`")

    def finish(self, gpu: int) -> None:
        _core.synchronize(gpu)


_PLACEHOLDERS = _Placeholders()
_LIBRARIES = (("numpy", "ndarray", _NumPy()), ("cupy", "ndarray", _CuPy()), ("jax", "Array", _Jax()))


def library_of(x: object) -> Library:
    """Imports none of the libraries: an array of one that is not loaded cannot exist."""
    if isinstance(x, getattr(sys.modules.get("torch"), "Tensor", ())):
        from .torch._arrays import TORCH

        return TORCH
    for module, array_type, library in _LIBRARIES:
        if isinstance(x, getattr(sys.modules.get(module), array_type, ())):
            return library
    if isinstance(x, Placeholder):
        return _PLACEHOLDERS
    raise TypeError(f"expected a PyTorch, NumPy, CuPy or JAX array, not {_kind(x)}")
