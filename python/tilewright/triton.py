"""Runs Triton kernels on the simulator, with CPU tensors and no GPU."""

from __future__ import annotations

import contextlib
import ctypes
import dataclasses
import functools
import struct
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime import Autotuner, Heuristics, JITFunction, OutOfResources

from . import _core

__all__ = ["HazardError", "HazardWarning", "check"]


class HazardError(RuntimeError):
    """The kernel could go wrong on a GPU."""


class HazardWarning(RuntimeWarning):
    """The kernel does what the PTX ISA frowns on, and working kernels commonly do."""


def check(
    kernel: Any, arch: str = "sm_90", *, strict: bool = False, tensors: Sequence[torch.Tensor] = ()
) -> _Checked:
    """`check(kernel)[grid](*arguments)` compiles it for `arch`, and runs it on the simulator.

    A hazard raises HazardError, and with `strict` so does a warning. `tensors` are those that the kernel
    reaches without their being arguments, as through a table of pointers.
    """
    if not isinstance(kernel, JITFunction | Autotuner | Heuristics):
        raise TypeError(
            f"check takes a function under @triton.jit, with TRITON_INTERPRET unset, not {kernel!r}"
        )
    return _Checked(kernel, *_core.architecture(arch), strict, tensors)


@dataclasses.dataclass(frozen=True)
class _Driver:
    """As much of a driver as Triton needs to compile. Its caches take this for a device of its own."""

    sm: int

    def get_current_device(self) -> _Driver:
        return self

    def get_current_stream(self, device: _Driver) -> None:
        return None

    def get_current_target(self) -> Any:
        return GPUTarget("cuda", self.sm, 32)

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        drivers = triton.runtime.driver
        before = drivers._active
        drivers.set_active(self)
        try:
            yield
        finally:
            drivers.set_active(before)


def _memory_of(name: str, value: Any) -> Iterator[tuple[str, int, int]]:
    """The name, address and size of what each tensor in an argument spans."""
    if isinstance(value, tuple | list):
        for index, each in enumerate(value):
            yield from _memory_of(f"{name}[{index}]", each)
    elif isinstance(value, torch.Tensor):
        if value.device.type != "cpu":
            raise ValueError(f"{name} is on {value.device}, but the simulator takes CPU tensors")
        last = sum((size - 1) * stride for size, stride in zip(value.shape, value.stride(), strict=True))
        yield name, value.data_ptr(), (last + 1) * value.element_size() if value.numel() else 0
    elif isinstance(getattr(value, "base", None), torch.Tensor):  # A descriptor, or a reinterpreted tensor.
        yield from _memory_of(name, value.base)


def _descriptor(value: Any, layout: dict[str, Any] | None) -> list[Any]:
    if layout is None:  # The architecture has no TMA.
        rounds = [value.round_f32_to_tf32] if hasattr(value, "round_f32_to_tf32") else []  # Not in 3.6.
        extents = [*value.shape, *value.strides]
        return [value.base, *extents, value.padding == "nan", *rounds, *extents]
    if layout.get("fp4_padded") or layout.get("is_im2col"):
        raise ValueError("descriptors of padded FP4, and of im2col, are not simulated")
    tf32 = 11
    encoded = _core.tensor_map(
        tf32 if getattr(value, "round_f32_to_tf32", False) else layout["elem_type"],
        value.base.data_ptr(),
        list(value.shape)[::-1],
        [stride * layout["elem_size"] for stride in value.strides[:-1]][::-1],
        layout["block_size"][::-1],
        layout["swizzle"] and 16 << layout["swizzle"],
        value.padding == "nan",
    )
    return [encoded, *value.shape, *value.strides]


def _flattened(kind: Any, value: Any, layouts: Iterator[dict[str, Any]]) -> list[Any]:
    """The kernel's parameters for one argument: bytes, integers, and tensors."""
    if isinstance(kind, tuple):
        return [part for pair in zip(kind, value, strict=True) for part in _flattened(*pair, layouts)]
    if kind == "constexpr":
        return []
    if kind.startswith("tensordesc"):
        return _descriptor(value, next(layouts, None))
    if kind == "bf16":
        return [struct.pack("<f", value)[2:]]
    if kind in ("fp16", "fp32", "fp64"):
        dtype = getattr(torch, f"float{kind[2:]}")
        return [bytes(torch.tensor([value], dtype=dtype).view(torch.uint8).tolist())]
    return [value]


def _packed(value: Any, size: int) -> bytes:
    if isinstance(value, bytes):
        return value
    number: int = value.data_ptr() if hasattr(value, "data_ptr") else int(value or 0)
    return (number & ((1 << 8 * size) - 1)).to_bytes(size, "little")


@dataclasses.dataclass(frozen=True)
class _Checked:
    kernel: Any
    sm: int
    max_shared_bytes: int
    strict: bool
    tensors: Sequence[torch.Tensor]

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return lambda *args, **kwargs: self._run(self.kernel, grid, args, kwargs)

    def _memory(self, named: dict[str, Any]) -> list[tuple[str, int, int]]:
        return [span for pair in [*named.items(), ("tensors", self.tensors)] for span in _memory_of(*pair)]

    def _run(self, kernel: Any, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        named = dict(zip(kernel.arg_names, args, strict=False)) | kwargs
        if isinstance(kernel, Autotuner):
            return self._run_configs(
                kernel, functools.partial(self._run, kernel.fn, grid, args), named, kwargs
            )
        if isinstance(kernel, Heuristics):
            for name, heuristic in kernel.values.items():
                named[name] = kwargs[name] = heuristic(named)
            return self._run(kernel.fn, grid, args, kwargs)

        with _Driver(self.sm).active():
            compiled = kernel.run(*args, grid=grid, warmup=True, **kwargs)
        if compiled.metadata.shared > self.max_shared_bytes:
            raise OutOfResources(compiled.metadata.shared, self.max_shared_bytes, "shared memory")
        named = {p.name: named.get(p.name, p.default) for p in kernel.params}
        extents = (*(grid(named) if callable(grid) else grid), 1, 1)[:3]
        if all(extents):
            self._launch(compiled, extents, named)
        return compiled

    def _run_configs(
        self, tuner: Any, run: Callable[[dict[str, Any]], Any], named: dict[str, Any], kwargs: dict[str, Any]
    ) -> Any:
        """Runs each that the tuner might choose, from the same memory."""
        tuner.nargs = named
        memory = self._memory(named)

        def contents() -> list[bytes]:
            return [ctypes.string_at(address, size) for _, address, size in memory]

        def restore(saved: list[bytes]) -> None:
            for (_, address, size), data in zip(memory, saved, strict=True):
                ctypes.memmove(address, data, size)

        before, compiled, too_large = contents(), None, None
        after = before
        for config in tuner.prune_configs(kwargs):
            restore(before)
            if config.pre_hook is not None:
                config.pre_hook(named | config.all_kwargs())
            try:
                compiled, after = run(kwargs | config.all_kwargs()), contents()
            except OutOfResources as error:  # A tuner passes over these.
                too_large = error
        restore(after)
        if compiled is None and too_large:
            raise too_large
        return compiled

    def _launch(self, compiled: Any, grid: tuple[int, ...], named: dict[str, Any]) -> None:
        meta = compiled.metadata
        kernel = _core.Kernel(compiled.asm["ptx"], meta.name, self.sm)
        layouts = iter(getattr(meta, "tensordesc_meta", None) or ())
        values = [
            part
            for name, kind in compiled.src.signature.items()
            for part in _flattened(kind, named[name], layouts)
        ]
        grid = (grid[0] * meta.num_ctas, *grid[1:])
        scratch_bytes = grid[0] * grid[1] * grid[2] * meta.global_scratch_size
        scratch = torch.zeros(scratch_bytes + meta.global_scratch_align, dtype=torch.uint8)
        scratch = scratch[-scratch.data_ptr() % meta.global_scratch_align :]
        sizes = kernel.parameter_bytes
        values += [scratch, None][: len(sizes) - len(values)]  # The last is the profiler's.
        hazards, frowns = kernel.run(
            [grid, (32 * meta.num_warps, 1, 1), (meta.num_ctas, 1, 1)],
            meta.shared,
            meta.launch_cooperative_grid,
            self.strict,
            [_packed(*pair) for pair in zip(values, sizes, strict=True)],
            self._memory(named | {"Triton's scratch": scratch}),
            lambda text: sys.stdout.write(text.decode(errors="replace")),
        )
        for frown in frowns:
            warnings.warn(f"{meta.name}: {frown}", HazardWarning, stacklevel=4)
        if hazards:
            raise HazardError(
                "\n  ".join([f"{len(hazards)} hazard(s) in {meta.name} on sm_{self.sm}:", *hazards])
            )
