"""From arrays of any rank, with NumPy's broadcasting, to the batch of matrices that the compiler takes."""

from __future__ import annotations

import functools
import itertools
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from . import _core

Shape = tuple[int, ...]

# Our name for each element type, then the one that NumPy, PyTorch, CuPy and JAX share, and its size.
TYPES = {
    "f32": ("float32", 4),
    "f16": ("float16", 2),
    "bf16": ("bfloat16", 2),
    "e4m3": ("float8_e4m3fn", 1),
    "e5m2": ("float8_e5m2", 1),
    "i8": ("int8", 1),
    "i32": ("int32", 4),
}
_NAMES = {name: ours for ours, (theirs, _) in TYPES.items() for name in (ours, theirs)}
_SLOT_A, _SLOT_B, _SLOT_OUT, _SLOT_GROUP_ENDS, _FIRST_INPUT = _core.SLOTS

parse_epilogue = functools.lru_cache(maxsize=256)(_core.parse_epilogue)


class Options(NamedTuple):
    """A call's options, as the caller gave them."""

    epilogue: str | None = None
    out_dtype: Any = None
    precision: str | None = None
    schedule: str | None = None
    static: bool | None = None
    batch_invariant: bool | None = None
    sm_limit: int | None = None


class Array(NamedTuple):
    """Any library's array. Strides count elements, and `gpu` is None on the host."""

    dtype: str
    shape: Shape
    strides: Shape
    address: int = 0
    gpu: int | None = None

    def transposed(self) -> Array:
        return self._replace(shape=self.shape[::-1], strides=self.strides[::-1])


class Call(NamedTuple):
    """A product whose values are, in order: a, each b, any group ends, the inputs, and the output."""

    request: _core.Request
    out: Array
    slots: list[int]
    offsets: list[list[int]]

    def prepare(self) -> _core.Product:
        if self.out.gpu is None and not os.environ.get("TILEWRIGHT_DEVICE") and self.request.is_simulated():
            warnings.warn(
                "there is no GPU, so Tilewright is using its simulator, which is very slow; "
                "set TILEWRIGHT_DEVICE=sim to silence this",
                stacklevel=1,
            )
        return self.request.prepare(self.slots, self.offsets)


class _Axis(NamedTuple):
    extent: int
    strides: Shape  # One for each array.


def type_name(dtype: Any) -> str:
    """Our name for a type, given that or any library's."""
    name = getattr(dtype, "__name__", None) or str(dtype).removeprefix("torch.")
    if name not in _NAMES:
        raise ValueError(
            f"{name} is not supported; convert to one of {', '.join(x for x, _ in TYPES.values())}"
        )
    return _NAMES[name]


def compact_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """`order` lists the axes from the outermost in memory to the innermost. By default it is row-major."""
    strides, size = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = size
        size *= max(shape[axis], 1)
    return tuple(strides)


def result_shape(a: Sequence[Any], b: Sequence[Any], grouped: bool) -> Shape:
    """As in numpy.matmul. The extents may be PyTorch's symbolic integers."""
    a, b = tuple(a), tuple(b)
    if grouped and (len(a) != 2 or len(b) != 3):
        raise ValueError(f"a grouped product takes shapes (M, K) and (groups, K, N), not {a} and {b}")
    if not a or not b:
        raise ValueError(f"operands need at least one dimension, but their shapes are {a} and {b}")
    k = b[-2] if len(b) > 1 else b[0]
    if a[-1] != k:
        raise ValueError(
            f"cannot multiply {a} by {b}: K is {a[-1]} in a but {k} in b; is a transpose missing?"
        )
    batch = []
    for x, y in itertools.zip_longest(a[-3::-1], () if grouped else b[-3::-1], fillvalue=1):
        if x != 1 and y != 1 and x != y:
            raise ValueError(f"cannot multiply {a} by {b}: the batch dimensions {x} and {y} do not broadcast")
        batch.append(y if x == 1 else x)
    return (*batch[::-1], *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))


def _broadcast(name: str, x: Array, shape: Shape) -> Shape:
    """The strides with which x has this shape."""
    added = len(shape) - len(x.shape)
    if added < 0 or any(have not in (1, want) for have, want in zip(x.shape, shape[added:], strict=True)):
        raise ValueError(f"{name} has shape {x.shape}, which does not broadcast to {shape}")
    kept = zip(x.strides, x.shape, shape[added:], strict=True)
    return (0,) * added + tuple(stride if have == want else 0 for stride, have, want in kept)


def _merge_axes(axes: list[_Axis], of_b: slice) -> tuple[_Axis, list[_Axis]]:
    """Joins neighbours that one stride describes. The last axis, the rows, takes batches that share B."""
    merged = [axes[-1]]
    for outer in reversed(axes[:-1]):
        inner = merged[-1]
        if outer.extent == 1:
            continue
        if inner.extent == 1 and not any(outer.strides[of_b]):
            merged[-1] = outer
        elif outer.strides == tuple(inner.extent * stride for stride in inner.strides):
            merged[-1] = _Axis(outer.extent * inner.extent, inner.strides)
        else:
            merged.append(outer)
    return merged[0], merged[1:]


def _input_names(epilogue: str, given: Mapping[str, object]) -> list[str]:
    leaves = [term for term, operands in parse_epilogue(epilogue) if not operands]
    names = [term for term in leaves if isinstance(term, str) and term not in ("acc", "acc2")]
    if set(names) != set(given):
        raise ValueError(f"the epilogue {epilogue!r} takes the inputs {names}, but was given {list(given)}")
    return names


def _output(a: Array, shape: Shape, out: Array | None, out_dtype: Any) -> Array:
    dtype = None if out_dtype is None else type_name(out_dtype)
    if out is None:
        return Array(dtype or _core.default_out_type(a.dtype), shape, compact_strides(shape), 0, a.gpu)
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape} but the result has {shape}")
    if dtype not in (None, out.dtype):
        raise ValueError(f"out is {out.dtype} but out_dtype is {dtype}; leave out_dtype out")
    if all(shape) and any(
        extent > 1 and stride == 0 for extent, stride in zip(shape, out.strides, strict=True)
    ):
        raise ValueError(f"out has strides {out.strides}, so it overlaps itself; use a compact output")
    return out


def _check_operands(
    a: Array, b: Sequence[Array], group_ends: Array | None, others: Mapping[str, Array]
) -> None:
    if len(b) not in (1, 2) or b[0].shape != b[-1].shape:
        raise ValueError(f"b must be an array, or two of one shape, not of shapes {[x.shape for x in b]}")
    for name, x in [*(("b", x) for x in b), ("offsets", group_ends or a), *others.items()]:
        if x.gpu != a.gpu:
            here, there = ("the host" if gpu is None else f"GPU {gpu}" for gpu in (a.gpu, x.gpu))
            raise ValueError(f"a is on {here} but {name} is on {there}; move one to the other's device")
    if group_ends is not None:
        dtype, shape, strides, _, _ = group_ends
        if dtype != "i32" or shape != b[0].shape[:1] or shape == (0,) or (shape != (1,) and strides != (1,)):
            raise ValueError(
                f"offsets must be contiguous int32, one for each matrix in {b[0].shape} (at least one), "
                f"but it is {dtype} with shape {shape} and strides {strides}"
            )


def _check_options(options: Options) -> None:
    for name in ("epilogue", "precision", "schedule"):
        if not isinstance(getattr(options, name), str | None):
            raise TypeError(f"{name} must be a string or None, not {getattr(options, name)!r}")
    if options.sm_limit is not None and not (
        isinstance(options.sm_limit, int) and 0 <= options.sm_limit < 2**31
    ):
        raise ValueError(f"sm_limit is {options.sm_limit!r}; give a number of SMs, or None for all of them")


def _matrix_strides(a: Array, b: Sequence[Array], others: Mapping[str, Array], shape: Shape) -> list[Shape]:
    """The strides of a, each b and the others, as batches of matrices. A vector becomes a matrix."""
    a_is_vector, b_is_vector = len(a.shape) == 1, len(b[0].shape) == 1
    batch = shape[: len(shape) - 2 + a_is_vector + b_is_vector]

    def lifted(strides: Shape, add_row: bool, add_column: bool, columns: int) -> Shape:
        strides = (*strides, 1) if add_column else strides
        return (*strides[:-1], strides[-1] * columns, strides[-1]) if add_row else strides

    n = 1 if b_is_vector else shape[-1]
    return [
        lifted(_broadcast("a", a, batch + a.shape[-2:]), a_is_vector, False, a.shape[-1]),
        *(lifted(_broadcast("b", x, batch + x.shape[-2:]), False, b_is_vector, n) for x in b),
        *(lifted(_broadcast(name, x, shape), a_is_vector, b_is_vector, n) for name, x in others.items()),
    ]


def describe(
    a: Array,
    b: Sequence[Array],
    group_ends: Array | None,
    out: Array | None,
    inputs: Mapping[str, Array | float],
    options: Options,
) -> Call:
    _check_options(options)
    epilogue = "acc" if options.epilogue is None else options.epilogue
    names = _input_names(epilogue, inputs)
    tensors = {name: x for name, x in inputs.items() if isinstance(x, Array)}
    # No input can be named "the output", which is not an identifier.
    _check_operands(a, b, group_ends, tensors | {"the output": out or a})
    shape = result_shape(a.shape, b[0].shape, group_ends is not None)
    out = _output(a, shape, out, options.out_dtype)

    arrays, of_b = [a, *b, *tensors.values(), out], slice(1, 1 + len(b))
    one_b = b if group_ends is None else [x._replace(shape=x.shape[1:], strides=x.strides[1:]) for x in b]
    strides = _matrix_strides(a, one_b, tensors | {"the output": out}, shape)
    m, n = a.shape[-2] if len(a.shape) > 1 else 1, shape[-1] if len(b[0].shape) > 1 else 1
    axes = [_Axis(*axis) for axis in zip(shape, zip(*(x[:-2] for x in strides), strict=True), strict=False)]
    row_strides = [x[-2] for x in strides]
    b_row_strides, row_strides[of_b] = row_strides[of_b], [0] * len(b)
    rows, loops = _merge_axes([*axes, _Axis(m, tuple(row_strides))], of_b)
    loops.sort()
    batch = loops.pop() if loops else _Axis(1, (0,) * len(arrays))
    row_strides, batch_strides = list(rows.strides), list(batch.strides)
    row_strides[of_b] = b_row_strides
    if rows.extent == 1:  # As warm_up assumes, an input of one row counts as broadcast.
        row_strides[of_b.stop : -1] = [0] * len(tensors)
    if group_ends is not None:
        batch_strides[of_b] = [x.strides[0] for x in b]

    views, offsets = [], []  # For each array; its offsets are the bytes to add in each launch.
    for i, x in enumerate(arrays):
        steps = [
            [turn * loop.strides[i] * TYPES[x.dtype][1] for turn in range(loop.extent)] for loop in loops
        ]
        offsets.append([sum(parts) for parts in itertools.product(*steps)])
        views.append(
            (x.dtype, row_strides[i], strides[i][-1], batch_strides[i], math.gcd(16, x.address, *offsets[i]))
        )
    place = {name: of_b.stop + i for i, name in enumerate(tensors)}
    request = _core.make_request(
        (rows.extent, n, a.shape[-1], batch.extent, 0 if group_ends is None else group_ends.shape[0]),
        views[0],
        views[of_b],
        views[-1],
        [views[place[name]] if name in place else None for name in names],
        epilogue,
        options.precision or "fma",
        bool(options.static),
        bool(options.batch_invariant),
        options.schedule or "",
        options.sm_limit or 0,
        a.gpu,
    )
    fixed = [0] * len(offsets[0])
    values = [
        (_SLOT_A, offsets[0]),
        *enumerate(offsets[of_b], _SLOT_B),
        *([] if group_ends is None else [(_SLOT_GROUP_ENDS, fixed)]),
        *(
            (_FIRST_INPUT + names.index(name), offsets[place[name]] if name in place else fixed)
            for name in inputs
        ),
        (_SLOT_OUT, offsets[-1]),
    ]
    slots, columns = zip(*values, strict=True)
    return Call(request, out, list(slots), [list(launch) for launch in zip(*columns, strict=True)])
