"""The gradients of a formula."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._formula import Formula, parse_formula
from .._quantized import Quantized
from ._arrays import FLOATS, epilogue_dtype, in_forward_mode
from ._operations import evaluate
from ._schema import Arguments, Matmul, spelled
from ._slopes import preactivations, slopes_of, slots_read
from ._terms import Spelling, Term, leaves, outputs_of, spell, substituted, term

Run = Callable[[Arguments], list[Tensor]]

# The K at which computing a product again takes as long as writing it and reading it back, on Hopper.
_LONGEST_RECOMPUTED = {None: 1280, "tf32": 1280, "split": 400, "split16": 400, "fma": 96}
_EMPTY = term("product", key="empty")  # Of no steps along K. It makes a kernel of ours a pointwise one.


def record(x: Arguments, run: Run, route: Run) -> list[Tensor]:
    """run(x), with a node in the graph if it needs one. `route` runs the launches of its backward pass."""
    # In forward mode the node refuses any tangent.
    if in_forward_mode() or (torch.is_grad_enabled() and any(t.requires_grad for t in x.all_tensors())):
        formula, slots = x.slots()
        return list(_Node.apply((x, formula, tuple(slots), run, route), *slots.values()))
    return run(x)


@functools.lru_cache(maxsize=256)
def _spelling(outputs: tuple[Term, ...]) -> Spelling | None:
    """None if that is more than one kernel can do."""
    spelling = spell(outputs)
    try:
        parse_formula(spelling.text, tuple(spelling.outputs), ())
    except ValueError:
        return None
    return spelling


def unchecked_apply(function: type[torch.autograd.Function]) -> Callable[..., Tensor]:
    """Its `apply`, less the checks for transforms, which cost a third of the call."""
    return super(torch.autograd.Function, function).apply  # type: ignore[misc, no-any-return]


def _is_sharded(x: Tensor) -> bool:
    return hasattr(x, "device_mesh")


def _keeping_pays(x: Arguments, left: Tensor) -> bool:
    if (
        x.group_ends is not None
        or x.schedule
        or left.dtype not in FLOATS
        or left.ndim == 0
        or _is_sharded(left)
    ):
        return False
    precision = (x.precision or "fma") if left.dtype is torch.float32 else None
    return left.shape[-1] > _LONGEST_RECOMPUTED.get(precision, 0)


class _Node(torch.autograd.Function):
    """torch.library.register_autograd would do the same, at several times the host time."""

    @staticmethod
    def forward(ctx: Any, call: tuple[Any, ...], *given: Any) -> tuple[Tensor, ...]:
        x, formula, order, run, ctx.route = call
        values, rights = dict(zip(order, given, strict=True)), formula.slots("right")
        needs = [slot for slot, need in zip(order, ctx.needs_input_grad[1:], strict=True) if need]
        wanted = tuple(slot for slot in order[1:] if slot in needs or (slot in rights and 0 in needs))
        outputs, extra = tuple(outputs_of(formula).values()), preactivations(formula, wanted)
        if frozen := [
            formula.tensors[i].name
            for i in needs
            if formula.schemes and i in (*rights, *formula.slots("scale"))
        ]:
            raise NotImplementedError(f"a quantized product has no gradient for {frozen[0]}; detach it")
        if (
            extra
            and not formula.schemes
            and _keeping_pays(x, values[0])
            and (spelling := _spelling(outputs + extra))
        ):
            results = run(spelled(x, spelling, values, [*x.result_dtypes(), *[values[0].dtype] * len(extra)]))
        else:
            results = run(x)
        known = dict(zip(extra, results[len(outputs) :], strict=False))
        known |= {
            output: result
            for output, result in zip(outputs, results, strict=False)
            if output.op == "row_logsumexp" and result.dtype is torch.float32
        }
        # An operand serves the other's gradient.
        read = {*slots_read(formula, wanted), *(0 for i in rights if i in needs), *rights * (0 in needs)}
        read.update(formula.slots("scale"))
        tensors = {slot: t for slot, t in values.items() if isinstance(t, Tensor)}
        kept = {slot: t for slot, t in tensors.items() if slot in read} | known
        ctx.save_for_backward(x.group_ends, *kept.values())
        ctx.set_materialize_grads(False)
        ctx.formula, ctx.order, ctx.needs, ctx.wanted, ctx.kept = formula, order, needs, wanted, list(kept)
        ctx.scalars = {slot: t for slot, t in values.items() if slot not in tensors}
        ctx.kinds = {slot: (t.shape, t.dtype) for slot, t in tensors.items()}
        ctx.by_columns = [slot for slot in rights if values[slot].ndim > 1 and values[slot].stride(-2) == 1]
        ctx.options = {name: getattr(x, name) for name in ("sm_limit", "precision", "batch_invariant")}
        return tuple(results[: len(outputs)])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        given = {slot: g for slot, g in zip(ctx.formula.slots("output"), grads, strict=True) if g is not None}
        # A complex formula is a polynomial, and PyTorch wants g times the conjugates of its derivatives.
        conjugates = ctx.kinds[0][1].is_complex
        if conjugates:
            given = {slot: g.conj() for slot, g in given.items()}
        with torch._C._DisableAutocast():
            found = _Backward(ctx, given).gradients() if given else {}
        if conjugates:
            found = {slot: g.conj().resolve_conj() for slot, g in found.items()}
        return None, *map(found.get, ctx.order)


class _Backward:
    """Vectors are matrices here. Every sum of gradients is taken in the epilogue's type, and rounded once."""

    def __init__(self, ctx: Any, grads: dict[int, Tensor]) -> None:
        self.ctx, self.grads = ctx, grads
        self.formula: Formula = ctx.formula
        self.rights: list[int] = self.formula.slots("right")
        self.shapes: dict[int, torch.Size] = {slot: shape for slot, (shape, _) in ctx.kinds.items()}
        self.dtypes: dict[int, torch.dtype] = {slot: dtype for slot, (_, dtype) in ctx.kinds.items()}
        self.wide = epilogue_dtype(self.dtypes[0])
        self.group_ends, *saved = ctx.saved_tensors
        kept = dict(zip(ctx.kept, saved, strict=True)) | grads
        if self.formula.schemes:
            self.dequantize(kept)
        self.values: dict[Any, Any] = ctx.scalars | {key: self.as_matrices(key, x) for key, x in kept.items()}
        self.like = self.values[next(iter(grads))]

    def dequantize(self, kept: dict[Any, Tensor]) -> None:
        """The gradient runs along N, across the blocks, so it takes dense operands."""
        dtype, k = self.dtypes[0] if self.dtypes[0] in FLOATS else torch.bfloat16, self.shapes[0][-1]
        for slot in self.rights:
            self.shapes[slot] = torch.Size((*self.shapes[slot][:-2], k, self.shapes[slot][-1]))
        for slot in kept.keys() & {0, *self.rights}:
            if (scheme := self.formula.schemes.get(slot)) is None:
                kept[slot] = kept[slot].to(dtype)
                continue
            block, (scales, zeros) = (
                (scheme.lines, scheme.depth),
                (kept[i] if i else None for i in scheme[-2:]),
            )
            parts = (kept[slot], scales, zeros, scheme.format, block[::-1] if slot else block)
            kept[slot] = Quantized(*parts, self.shapes[slot], slot > 0).dequantize(dtype)  # type: ignore[arg-type]

    def right_of(self, slot: int) -> int:
        """The first right operand in its section."""
        tensors = self.formula.tensors
        return next(right for right in self.rights if tensors[right].section == tensors[slot].section)

    def matrix_shape(self, key: int | Term, shape: Sequence[Any]) -> tuple[Any, ...]:
        """With the axes that vector operands and folds have taken."""
        slot = leaves("product", key)[0].key if isinstance(key, Term) else key
        tensor = self.formula.tensors[slot]
        role, fold = ("output", key.op) if isinstance(key, Term) else (tensor.role, tensor.fold or "")
        if role != "left" and (fold.startswith("row_") or len(self.shapes[self.right_of(slot)]) == 1):
            shape = (*shape, 1)
        if role != "right" and (fold.startswith("col_") or len(self.shapes[0]) == 1):
            shape = (*shape[:-1], 1, *shape[-1:])
        return tuple(shape)

    def as_matrices(self, key: int | Term, x: Tensor) -> Tensor:
        shape = self.matrix_shape(key, x.shape)
        return x if len(shape) == x.ndim else x.reshape(shape)

    def full_shape(self, slot: int) -> tuple[Any, ...]:
        """Of the products in its section."""
        left, right = (self.matrix_shape(i, self.shapes[i]) for i in (0, self.right_of(slot)))
        return *self.like.shape[:-2], left[-2], right[-1]

    def gradients(self) -> dict[int, Tensor]:
        slopes = slopes_of(self.formula, self.ctx.wanted, tuple(self.grads))
        if self.dtypes[0].itemsize == 1 and any(slot in slopes for slot in self.rights):
            raise NotImplementedError(f"{self.dtypes[0]} operands have no gradient; detach them")
        found: dict[int, Tensor] = {}
        for right in dict.fromkeys(map(self.right_of, slopes)):
            found |= self.of_section(right, {i: x for i, x in slopes.items() if self.right_of(i) == right})
        products = {slot: found.pop(slot).to(self.dtypes[0]) for slot in self.rights if slot in found}
        found |= {slot: self.of_right(slot, g) for slot, g in products.items() if slot in self.ctx.needs}
        if products and 0 in self.ctx.needs:
            found[0] = self.of_left(products)
        return {slot: self.reduced(g, slot) for slot, g in found.items()}

    def of_section(self, right: int, slopes: Mapping[int, Term]) -> dict[int, Tensor]:
        """The slopes that depend on a product come from one kernel, with the sums that biases need."""
        # A pre-activation is in no graph, so a gradient that is to have a gradient cannot use it.
        known = [
            x
            for x in self.values
            if isinstance(x, Term) and (x.op == "row_logsumexp" or not torch.is_grad_enabled())
        ]
        slopes = dict(zip(slopes, _given(tuple(slopes.values()), tuple(known)), strict=True))
        shape = self.full_shape(right)
        requests = {slot: self.request(slot, x, shape) for slot, x in slopes.items() if _has_product(x)}
        distinct = list(dict.fromkeys(requests.values()))
        found = {}
        if distinct and not _is_sharded(self.like) and (spelling := _spelling(tuple(x for x, _ in distinct))):
            results = self.launch(spelling, [dtype for _, dtype in distinct], right)
            for slot, request in requests.items():
                result, axis = (
                    results[distinct.index(request)],
                    {"row_sum": -1, "col_sum": -2}.get(request[0].op),
                )
                found[slot] = result if axis is None else result.unsqueeze(axis)
        rest = {slot: x for slot, x in slopes.items() if slot not in found}
        for slot, g in zip(rest, evaluate(rest.values(), self.leaf, self.like), strict=True):
            found[slot] = g if g.shape == shape else g.expand(shape)
        if self.group_ends is None or len(self.shapes[right]) == 2:
            return found
        # Rows in no group were never written. A product skips them, but a sum does not.
        summed = [slot for slot in found if slot not in self.rights or torch.is_grad_enabled()]
        return found | {slot: torch.where(self.in_groups(shape[0]), found[slot], 0) for slot in summed}

    def request(self, slot: int, slope: Term, shape: Sequence[Any]) -> tuple[Term, torch.dtype]:
        if slot in self.rights:
            return slope, self.dtypes[0]
        own = (1, 1, *self.matrix_shape(slot, self.shapes[slot]))
        if self.wide is not torch.float32:  # Those kernels neither narrow nor fold.
            return slope, self.wide
        if own[2:] == shape:
            return slope, self.dtypes[slot]
        fold = (
            None
            if self.group_ends is not None
            else "col_sum"
            if own[-2] == 1
            else "row_sum"
            if own[-1] == 1
            else None
        )
        return term(fold, slope) if fold else slope, torch.float32

    def launch(self, spelling: Spelling, dtypes: Iterable[torch.dtype], right: int) -> list[Tensor]:
        left, batch = self.values[0], self.like.shape[:-2] if self.group_ends is None else ()
        values = self.values | {0: left.expand(*batch, *left.shape[-2:])}
        if _EMPTY.key in spelling.rights.values():
            values |= {0: values[0][..., :0], _EMPTY.key: left.new_empty(0, self.full_shape(right)[-1])}
        like = Matmul(left, [], [], self.group_ends, **self.ctx.options)
        if "row_sum" in spelling.text:  # Its order follows the tile.
            like = like._replace(batch_invariant=False)
        return self.ctx.route(spelled(like, spelling, values, list(dtypes)))  # type: ignore[no-any-return]

    def leaf(self, x: Term) -> Any:
        if x is _EMPTY:
            return 0.0
        value = self.values[x.key]
        return self.product(self.values[0], value, True, self.group_ends) if x.op == "product" else value

    def in_groups(self, rows: int) -> Tensor:
        return (torch.arange(rows, device=self.like.device, dtype=torch.int32) < self.group_ends[-1])[:, None]  # type: ignore[no-any-return]

    def product(self, a: Tensor, b: Tensor, wide: bool, group_ends: Tensor | None = None) -> Tensor:
        x = Matmul(a, [b], [], group_ends, out_dtype=self.wide if wide else None, **self.ctx.options)
        return self.ctx.route(x)[0]  # type: ignore[no-any-return]

    def product_by_rows(self, a: Tensor, b: Tensor, wide: bool) -> Tensor:
        """The last group takes in the rows that are in none, to zero them without a pass of its own."""
        ends = torch.cat([self.group_ends[:-1], self.group_ends.new_full((1,), a.shape[0])])
        mask, dtype = self.in_groups(a.shape[0]), self.wide if wide else None
        x = Matmul(a, [b], [mask], ends, epilogue="where(m, acc, 0)", names=["m"], out_dtype=dtype)
        return self.ctx.route(x._replace(**self.ctx.options))[0]  # type: ignore[no-any-return]

    def reduced(self, g: Tensor, slot: int) -> Tensor:
        """Summed over the axes along which that tensor was broadcast."""
        shape = self.matrix_shape(slot, self.shapes[slot])
        added = g.ndim - len(shape)
        if axes := [i for i in range(g.ndim) if i < added or (shape[i - added] == 1 and g.shape[i] != 1)]:
            g = g.sum(axes, keepdim=True, dtype=self.wide)
        if g.is_complex() and not self.dtypes[slot].is_complex:
            g = g.real
        return (g if g.ndim == len(self.shapes[slot]) else g.reshape(self.shapes[slot])).to(self.dtypes[slot])

    def of_left(self, slopes: Mapping[int, Tensor]) -> Tensor:
        wide, parts = len(slopes) > 1, []
        for slot, g in slopes.items():
            b = self.values[slot]
            if self.group_ends is None:
                parts.append(self.product(g, b.mT, wide or g.shape[:-2] != self.shapes[0][:-2]))
            elif b.ndim == 3:
                parts.append(self.product_by_rows(g, b.mT, wide))
            else:
                parts.append(self.product_by_rows(b, g.mT, wide).mT)
        return sum(parts[1:], parts[0])

    def of_right(self, slot: int, g: Tensor) -> Tensor:
        a, shape, ends = self.values[0], self.shapes[slot], self.group_ends
        if ends is not None and len(shape) == 2:
            return self.product_by_rows(a.mT, g, False)
        if len(shape) <= 2 < g.ndim:
            a, g = a.expand(*g.shape[:-1], -1).flatten(0, -2), g.flatten(0, -2)
        wide = ends is None and g.shape[:-2] != shape[:-2]
        # In the operand's own layout, or autograd would copy it.
        if slot in self.ctx.by_columns:
            return self.product(g.mT, a, wide, ends).mT
        return self.product(a.mT, g, wide, ends)


@functools.lru_cache(maxsize=256)
def _given(slopes: tuple[Term, ...], known: tuple[Term, ...]) -> list[Term]:
    """With inputs in place of the terms whose values were kept."""
    inputs = {x: term("input", key=x) for x in known}
    changes = {
        x: value if x.op == "row_logsumexp" else term("+", value, _EMPTY) for x, value in inputs.items()
    }
    return [substituted(slope, changes) for slope in slopes]


@functools.lru_cache(maxsize=256)
def _has_product(x: Term) -> bool:
    return bool(leaves("product", x))
