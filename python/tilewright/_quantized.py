"""Quantized operands, and how a formula names their parts."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Mapping
from typing import Any, Literal

from ._arrays import Placeholder, library_of
from ._call import Options, Shape, read_epilogue, read_formula, result_shape, type_name
from ._imported import imported_torch

Format = Literal["int4", "int8", "e2m1", "e4m3"]

_CODE_TYPES = {"int4": "uint8", "e2m1": "uint8", "int8": "int8", "e4m3": "float8_e4m3fn"}
_RUN = 32  # 4-bit codes are packed so many at a time.


@dataclasses.dataclass(frozen=True, eq=False)
class Quantized:
    """What `quantized` returns. The layout of `codes` may change between releases, so do not store it."""

    codes: Any
    scales: Any
    zeros: Any
    format: Format
    block: tuple[int, int]
    shape: Shape
    _transposed: bool = False

    @property
    def mT(self) -> Quantized:
        """A view with the last two dimensions swapped."""
        shape = (*self.shape[:-2], self.shape[-1], self.shape[-2])
        codes, scales, zeros = _swapped(self.codes), _swapped(self.scales), _swapped(self.zeros)
        block = (self.block[1], self.block[0])
        return Quantized(codes, scales, zeros, self.format, block, shape, not self._transposed)

    @property
    def T(self) -> Quantized:
        if len(self.shape) != 2:
            raise ValueError(f"T is for one matrix, but the shape is {self.shape}; use mT")
        return self.mT

    def dequantize(self, dtype: Any) -> Any:
        """The values as a PyTorch tensor of that type."""
        from .torch._dequantize import dequantize

        return self.mT.dequantize(dtype).mT if self._transposed else dequantize(self, dtype)


def quantized(
    codes: Any, scales: Any, zeros: Any = None, *, format: Format, block: tuple[int, int]
) -> Quantized:
    """An operand whose elements are `(the value of a code - a zero) * a scale`.

    Args:
        codes: (N, K) or (experts, N, K), one code an element. 4-bit codes are checked and packed, on their
            device. The others are not copied.
        scales: One for each block, in f32, f16, bf16, e4m3 or e8m0. With None, 16-bit activations stand in
            for the codes, and each product turns them into e4m3 by blocks of (1, 128).
        zeros: For "int4": one uint8 for each block. By default each is 8.
        format: "int4" or "e2m1", for uint8 codes from 0 to 15; "int8"; or "e4m3".
        block: The rows and columns that share a scale. The last blocks may be partial.
    """
    library, shape = library_of(codes), tuple(codes.shape)
    if format not in _CODE_TYPES:
        raise ValueError(f"unknown format {format!r}; use one of {', '.join(_CODE_TYPES)}")
    if len(shape) < 2:
        raise ValueError(f"the codes have shape {shape}; give them as (N, K) or (experts, N, K)")
    if not (
        isinstance(block, (tuple, list))
        and len(block) == 2
        and all(isinstance(n, int) and n > 0 for n in block)
    ):
        raise ValueError(f"block is {block!r}; give its rows and columns, such as (1, 128)")
    rows, cols = block
    if zeros is not None and format != "int4":
        raise ValueError(f"{format} has no zeros; leave them out")
    if scales is None:
        if (format, rows, cols) != ("e4m3", 1, 128):
            raise ValueError('scales may be None only for format="e4m3" and block=(1, 128)')
        return Quantized(codes, None, None, format, (rows, cols), shape)

    blocks = (*shape[:-2], (shape[-2] + rows - 1) // rows, (shape[-1] + cols - 1) // cols)
    for name, x in (("scales", scales), ("zeros", zeros)):
        if x is not None and not library.owns(x):
            raise TypeError(f"the {name} are a {type(x).__name__}; give them as the codes are")
        if x is not None and tuple(x.shape) != blocks:
            raise ValueError(
                f"the {name} have shape {tuple(x.shape)}, "
                f"but codes of {shape} in blocks of {(rows, cols)} need {blocks}"
            )
    if isinstance(codes, Placeholder):
        if _CODE_TYPES[format] == "uint8":
            codes = Placeholder((*shape[:-1], (shape[-1] + _RUN - 1) // _RUN * 4), "i32")
        zeros = zeros and Placeholder(blocks, "i8")
    else:
        _check_codes("codes", codes, _CODE_TYPES[format])
        if _CODE_TYPES[format] == "uint8":
            codes = _packed(codes)
        if zeros is not None:
            _check_codes("zeros", zeros, "uint8")
            zeros = _viewed(zeros, "i8")
    return Quantized(codes, scales, zeros, format, (rows, cols), shape)


def _swapped(x: Any) -> Any:
    return x if x is None else x.mT if isinstance(x, Placeholder) else x.swapaxes(-1, -2)


def _viewed(x: Any, dtype: str) -> Any:
    return x.view(library_of(x).empty((0,), dtype, x).dtype)


def _check_codes(name: str, x: Any, wanted: str) -> None:
    if (found := str(x.dtype).removeprefix("torch.")) != wanted:
        raise ValueError(f"the {name} are {found}; give them as {wanted}")
    has_values = all(x.shape) and not getattr(x, "is_meta", False)
    if wanted == "uint8" and has_values and (largest := int(x.max())) > 15:
        raise ValueError(f"one of the {name} is {largest}, but 4 bits hold only 0 to 15; give one an element")


def _packed(codes: Any) -> Any:
    """The words that `nibble_of` in the compiler describes."""
    *outer, k = codes.shape
    runs = (k + _RUN - 1) // _RUN
    if k % _RUN:
        codes = codes[..., (*range(k), *[0] * (-k % _RUN))]
    parts = codes.reshape(*outer, runs, 2, 2, 4, 2)
    pairs = parts[..., 0, :, :] | parts[..., 1, :, :] << 4
    return _viewed(pairs.swapaxes(-3, -2).swapaxes(-2, -1).reshape(-1), "i32").reshape(*outer, 4 * runs)


def _unused_name(name: str, text: str) -> str:
    while name in text:
        name += "_"
    return name


def _is_traced() -> bool:
    """torch.compile cannot follow a call into the parser. The operator that it records does the checks."""
    torch = imported_torch()
    return torch is not None and torch.compiler.is_dynamo_compiling()


def _check_product(left: Any, right: Any, name: str) -> None:
    if not isinstance(right, Quantized):
        return
    result_shape(getattr(left, "shape", ())[-1:], right.shape[-2:])
    if not right._transposed and _CODE_TYPES[right.format] == "uint8":
        raise ValueError(f"the codes of {name} are packed along its last axis, which must be K; pass its mT")


def as_formula(
    a: Any, b: list[Any], out: Any, inputs: Mapping[str, Any], options: Options
) -> tuple[str, dict[str, Any], dict[str, Any]]:
    """A call of `matmul` as the text, inputs and outputs of one of `compute`, on plain arrays."""
    epilogue = "acc" if options.epilogue is None else options.epilogue
    if not _is_traced():
        read_epilogue(epilogue, tuple(inputs), len(b))
    if (
        out is not None
        and options.out_dtype is not None
        and type_name(options.out_dtype) != type_name(out.dtype)
    ):
        raise ValueError(f"out is {out.dtype} but out_dtype is {options.out_dtype}; leave out_dtype out")
    taken = " ".join(inputs)
    left, result = _unused_name("x", taken), _unused_name("out", taken)
    text, operands = "", {left: a}
    for suffix, right in zip(("", "2"), b, strict=False):
        _check_product(a, right, "b")
        name = _unused_name(f"w{suffix}", taken)
        text, operands[name] = f"{text}acc{suffix} = {left} @ {name}; ", right
    text, plain = _spelled_out(f"{text}{result} = {epilogue}", {**operands, **inputs})
    return text, plain, {result: options.out_dtype if out is None else out}


def as_plain_formula(
    text: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any]
) -> tuple[str, dict[str, Any]]:
    if not _is_traced():
        formula = read_formula(text, tuple(outputs), tuple(inputs), ())
        for name, role, _, _ in formula.tensors:
            if role == "right":
                _check_product(inputs[formula.tensors[0].name], inputs[name], name)
    return _spelled_out(text, inputs)


def _spelled_out(formula: str, inputs: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The same formula over plain arrays: a line before it puts each quantized input together."""
    lines, plain = "", {}
    for name, x in inputs.items():
        if not isinstance(x, Quantized):
            plain[name] = x
            continue
        arguments = []
        for part, array in (("codes", x.codes), ("scales", x.scales), ("zeros", x.zeros)):
            if array is not None:
                arguments.append(_unused_name(f"{name}_{part}", formula))
                plain[arguments[-1]] = array
        for size, extent in zip(x.block, x.shape[-2:], strict=True):
            is_whole = x.scales is not None and size > 1 and size >= extent > 0
            arguments.append(
                "0" if is_whole else str(operator.index(size))
            )  # Not a symbol, under torch.compile.
        lines += f"{name} = {x.format}({', '.join(arguments)}); "
    return lines + formula, plain
