"""Running a product."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from ._arrays import library_of
from ._call import Options
from ._core import direct, direct_formula
from ._imported import imported_torch
from ._library import Precision, check_formula_call, is_complex_number, left_operand
from ._quantized import Quantized, as_formula, as_plain_formula

ArrayT = TypeVar("ArrayT")


def matmul(
    a: ArrayT,
    b: Any | Sequence[Any],
    *,
    epilogue: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    out: Any = None,
    out_dtype: Any = None,
    precision: Precision | None = None,
    schedule: str | None = None,
    static: bool | None = None,
    batch_invariant: bool | None = None,
    sm_limit: int | None = None,
) -> ArrayT:
    """`a @ b` for PyTorch, NumPy, CuPy or JAX arrays, with any strides and NumPy's broadcasting.

    Args:
        a: The left operand: f32, f16, bf16, FP8, int8, f64, complex64 or complex128.
        b: The right operand, or a pair of them whose products are the epilogue's `acc` and `acc2`. Either
            side may be `quantized`.
        epilogue: An expression of the product `acc` and the inputs, such as "gelu(acc + bias)".
        inputs: The epilogue's other names: numbers, or arrays that broadcast against the result.
        out: Where to write the result. It may be one of the inputs.
        out_dtype: By default the operands' type, but bf16 for FP8 and int32 for int8.
        precision: How f32 and complex64 are multiplied: by "fma", or on tensor cores as "tf32" or "split".
            For f32 there is also "split16", which is unsafe on badly scaled data.
        schedule: "PRESET[,key=value...]", instead of the tuned or predicted best.
        static: Compile the sizes and strides into the kernel.
        batch_invariant: Make the bits of each row independent of how many rows there are.
        sm_limit: The most SMs to use.
    """
    options = (epilogue, out_dtype, precision, schedule, static, batch_invariant, sm_limit)
    return dispatch(a, b, None, out, inputs, options)  # type: ignore[no-any-return]


def grouped_matmul(
    a: ArrayT,
    b: Any | Sequence[Any],
    offsets: Any,
    *,
    epilogue: str | None = None,
    inputs: Mapping[str, Any] | None = None,
    out: Any = None,
    out_dtype: Any = None,
    precision: Precision | None = None,
    schedule: str | None = None,
    static: bool | None = None,
    batch_invariant: bool | None = None,
    sm_limit: int | None = None,
) -> ArrayT:
    """Multiplies rows `offsets[g - 1]:offsets[g]` of `a` by `b[g]`, for each group, in one launch.

    `a` is (M, K) and `b` is (groups, K, N). `offsets` holds the group ends, and is read on the device. Rows
    after the last end are not written.

    If `b` is (K, N), the groups divide K instead, and the result is (groups, M, N). The options are
    those of `matmul`.
    """
    if offsets is None:
        raise TypeError("offsets must be an array of group ends, not None")
    options = (epilogue, out_dtype, precision, schedule, static, batch_invariant, sm_limit)
    offsets = library_of(a.codes if isinstance(a, Quantized) else a).group_ends(offsets)
    return dispatch(a, b, offsets, out, inputs, options)  # type: ignore[no-any-return]


def compute(
    formula: str,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    *,
    offsets: Any = None,
    precision: Precision | None = None,
    schedule: str | None = None,
    static: bool | None = None,
    batch_invariant: bool | None = None,
    sm_limit: int | None = None,
) -> dict[str, Any]:
    """Several results from products that share their left operand, in one launch.

    Args:
        formula: Lines such as "pre = x @ w + bias; y = gelu(pre); squares = row_sum(y * y)".
        inputs: An array or a number for each name that no line sets.
        outputs: The lines to return. Each maps to None for the default type, a type, or an array to write.
        offsets: Group ends, as in `grouped_matmul`. The other options are those of `matmul`.
    """
    options = (None, None, precision, schedule, static, batch_invariant, sm_limit)
    if offsets is not None:
        offsets = library_of(offsets).group_ends(offsets)
    return dict(zip(outputs, _dispatch_formula(formula, inputs, offsets, outputs, options), strict=True))


def _dispatch_formula(
    text: str, inputs: Any, group_ends: Any, outputs: Any, options: tuple[Any, ...]
) -> list[Any]:
    torch = imported_torch()
    if torch is not None and not torch.compiler.is_dynamo_compiling():
        results = direct_formula(text, inputs, group_ends, outputs, options, False)
        if results is not None:
            return results
    check_formula_call(text, inputs, outputs)
    if any(isinstance(x, Quantized) for x in inputs.values()):
        text, inputs = as_plain_formula(text, inputs, outputs)
        return _dispatch_formula(text, inputs, group_ends, outputs, options)
    if any(is_complex_number(x) for x in inputs.values()):
        like = left_operand(text, inputs, outputs)
        inputs = library_of(like).with_complex_as_arrays(inputs, like)
    if torch is not None and any(isinstance(x, torch.Tensor) for x in inputs.values()):
        from .torch import _op

        return _op.compute(text, inputs, group_ends, outputs, Options(*options))
    library = library_of(left_operand(text, inputs, outputs))
    return library.compute(text, inputs, group_ends, outputs, Options(*options))


def dispatch(a: Any, b: Any, group_ends: Any, out: Any, inputs: Any, options: tuple[Any, ...]) -> Any:
    """Takes the direct path if it can, and otherwise PyTorch's operator or the array's own library."""
    torch = imported_torch()
    if torch is not None and not torch.compiler.is_dynamo_compiling():
        result = direct(a, b, group_ends, out, inputs, options, False, False)
        if result is not None:
            return result
    if not isinstance(inputs, Mapping) and inputs is not None:
        raise TypeError(
            f"inputs must map the epilogue's names to values, but it is a {type(inputs).__name__}"
        )
    b = list(b) if isinstance(b, (tuple, list)) else [b]
    if any(isinstance(x, Quantized) for x in (a, *b)):
        text, inputs, outputs = as_formula(a, b, out, inputs or {}, Options(*options))
        return _dispatch_formula(text, inputs, group_ends, outputs, (None, None, *options[2:]))[0]
    if inputs and any(is_complex_number(x) for x in inputs.values()):
        inputs = library_of(a).with_complex_as_arrays(inputs, a)
    if torch is not None and isinstance(a, torch.Tensor):
        from .torch import _op

        return _op.matmul(a, b, group_ends, out, inputs or {}, Options(*options))
    return library_of(a).run(a, b, group_ends, out, inputs or {}, Options(*options))
