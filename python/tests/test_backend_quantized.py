"""Quantized products under torch.compile(backend="tilewright") fold and share launches as dense ones do."""

import re
from pathlib import Path
from typing import Any

import checkpoints as ck
import pytest
import torch
import torch.nn.functional as F
from test_quantized import BF16, DEVICE, F16, assert_near, normal, weight
from torch import Tensor
from torch._dynamo.utils import counters

import tilewright as tw

pytestmark = pytest.mark.usefixtures("seed", "formulas")


def compiled(function: Any, dynamic: bool | None = None) -> Any:
    return torch.compile(function, backend="tilewright", fullgraph=True, dynamic=dynamic)


def check(function: Any, *args: Tensor) -> None:
    for ours, theirs in zip(compiled(function)(*args), function(*args), strict=True):
        assert (ours.dtype, ours.stride()) == (theirs.dtype, theirs.stride())
        assert_near(ours, theirs, 0.02)


def without_weights(formulas: list[str]) -> list[str]:
    return [re.sub(r"w\d? = \w+\(w.*?\); ", "", formula) for formula in formulas]


def test_siblings_share_a_launch_and_a_norm_needs_none(formulas: list[str]) -> None:
    o, q, gate, up = (weight((n, 64), has_zeros=True)[0].T for n in (64, 16, 32, 32))

    def block(x: Tensor, gain: Tensor, bias: Tensor) -> Any:
        x = x + tw.matmul(x, o)
        h = F.rms_norm(x, (64,), gain, 0.25)
        gated = F.silu(tw.matmul(h, gate)) * tw.matmul(h, up)
        return (
            gated,
            tw.matmul(h, q, epilogue="acc * factor + bias", inputs={"factor": gain[0], "bias": bias}),
            x,
        )

    check(block, normal(2, 9, 64), normal(64), normal(16))
    assert formulas[0].startswith("w = int4(w_codes, w_scales, w_zeros, 32, 1); ")
    assert without_weights(formulas) == [
        "y = u + x @ w; y2 = y * u2; y3 = row_sum(y * y)",
        "t0 = rsqrt(u / 64.0 + 0.25); y = silu(x @ w * t0) * (x @ w2 * t0); y2 = x @ w3 * t0 * u2 + u3",
    ]


def test_only_weights_of_one_kind_share_a_launch(formulas: list[str]) -> None:
    kinds = [{}, {"block": (1, 64)}, {"scale_type": F16}, {"format": "int8"}, {}]
    weights = [weight((16, 64), **kind)[0].T for kind in kinds]
    check(lambda x, dense: [tw.matmul(x, w) for w in weights] + [x @ dense], normal(3, 64), normal(64, 16))
    assert [formula.count("@") for formula in formulas] == [2, 1, 1, 1, 1]


@pytest.mark.parametrize("rows", [(), (3,), (2, 3)])
def test_a_calls_own_epilogue_stays_in_its_kernel(rows: tuple[int, ...], formulas: list[str]) -> None:
    w = weight((16, 64))[0].T

    def product(x: Tensor, c: Tensor) -> Any:
        y = tw.matmul(x, w, epilogue="tanh(acc * s - c)", inputs={"s": 0.5, "c": c}, out_dtype=torch.float32)
        return [y.relu()]

    check(product, normal(*rows, 64), normal(*rows, 16))
    assert without_weights(formulas)[0].count("tanh(x @ w * 0.5 - u)") == 1


def test_an_experts_activation_is_folded(formulas: list[str]) -> None:
    w, ends = weight((2, 16, 64))[0].mT, torch.tensor([3, 8], dtype=torch.int32, device=DEVICE)
    check(lambda x: [F.silu(tw.grouped_matmul(x, w, ends))], normal(8, 64))
    assert without_weights(formulas) == ["y = silu(x @ w)"]


def test_other_calls_run_as_they_were_written(formulas: list[str]) -> None:
    w, fp8 = weight((16, 128))[0].T, weight((16, 128), "e4m3", (128, 128), torch.float32)[0].T

    def products(x: Tensor, c: Tensor) -> Any:
        return (
            tw.matmul(x, w, batch_invariant=True).relu(),
            tw.matmul(x, (w, w), epilogue="acc * acc2"),
            tw.matmul(x, w, epilogue="acc + c", inputs={"c": c}),  # It varies along one axis of the rows.
            tw.matmul(tw.quantized(x[0], None, format="e4m3", block=(1, 128)), fp8),
        )

    check(products, normal(2, 3, 128), normal(3, 16))
    assert formulas == []


def test_one_graph_serves_every_size_and_the_inputs_gradient(formulas: list[str]) -> None:
    (gate, dense_gate), (up, dense_up) = weight((32, 64)), weight((32, 64))
    ours = compiled(lambda x: F.silu(tw.matmul(x, gate.T)) * tw.matmul(x, up.T), dynamic=True)
    counters.clear()
    for rows in [(3, 5), (4, 7)]:
        x, slope = normal(*rows, 64).requires_grad_(), normal(*rows, 32)
        found, wanted = ours(x), F.silu(x.double() @ dense_gate.T) * (x.double() @ dense_up.T)
        assert_near(found, wanted)
        assert_near(*(torch.autograd.grad(y, x, slope.to(y.dtype))[0] for y in (found, wanted)), 0.02)
    assert counters["stats"]["unique_graphs"] == 1
    assert without_weights(formulas) == ["y = x @ w; y2 = x @ w2; y3 = silu(y) * y2"] * 2


@pytest.mark.parametrize("format", [ck.awq(), ck.nvfp4()], ids=["awq", "nvfp4"])
@torch.no_grad()
def test_a_checkpoints_layer_takes_four_launches(
    format: ck.Format, tmp_path: Path, formulas: list[str]
) -> None:
    checkpoint = ck.Checkpoint(tmp_path, ck.llama(attention_bias=True, use_cache=False), format)
    model = compiled(tw.torch.from_pretrained(checkpoint.save(), device_map=DEVICE, dtype=BF16))
    for shape in [(2, 9), (3, 4)]:
        formulas.clear()
        tokens = torch.randint(24, shape, device=DEVICE)
        torch._dynamo.maybe_mark_dynamic(tokens, (0, 1))
        ck.assert_near(model(tokens).logits, checkpoint.dense()(tokens.cpu()).logits)
        assert [formula.count("@") for formula in formulas if "codes" in formula] == [3, 1, 2, 1]
        assert "row_sum" in formulas[1]
