import numpy as np
import pytest
import torch
from torch.testing import assert_close

import tilewright as tw

pytestmark = pytest.mark.usefixtures("seed")

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BF16, F16, F32, E4M3 = torch.bfloat16, torch.float16, torch.float32, torch.float8_e4m3fn
E2M1 = [0, 0.5, 1, 1.5, 2, 3, 4, 6]


def weight(shape, format="int4", block=(1, 32), scale_type=BF16, has_zeros=False):
    """It, and its values in f64."""
    blocks = (*shape[:-2], -(-shape[-2] // block[0]), -(-shape[-1] // block[1]))
    scales = (torch.randn(blocks) / 8).to(scale_type)
    zeros = torch.randint(16, blocks, dtype=torch.uint8) if has_zeros else None

    def spread(x):
        return (
            x.double()
            .repeat_interleave(block[0], -2)
            .repeat_interleave(block[1], -1)[..., : shape[-2], : shape[-1]]
        )

    if format == "int8":
        values = codes = torch.randint(-128, 128, shape, dtype=torch.int8)
    elif format == "e4m3":
        values = codes = (torch.randn(shape) * 64).clamp(-448, 448).to(E4M3)
    else:
        codes = torch.randint(16, shape, dtype=torch.uint8)
        values = codes.double() - (spread(zeros) if has_zeros else 8)
        if format == "e2m1":
            values = torch.tensor(E2M1 + [-x for x in E2M1])[codes.long()]
    parts = (None if x is None else x.to(DEVICE) for x in (codes, scales, zeros))
    return tw.quantized(*parts, format=format, block=block), (values.double() * spread(scales)).to(DEVICE)


def normal(*shape, dtype=BF16):
    return torch.randn(shape, device=DEVICE).to(dtype)


def assert_near(got, wanted, error=1e-2):
    assert got.shape == wanted.shape
    assert (got.double() - wanted.double()).norm() <= error * wanted.double().norm()


@pytest.mark.parametrize("dtype", [BF16, F16])
@pytest.mark.parametrize(
    "scheme",
    [
        ("int4", (1, 32), BF16, False),
        ("int4", (1, 64), F16, True),  # An f16 scale loses no bits beside bf16.
        ("e2m1", (1, 32), torch.float8_e8m0fnu, False),
        ("e2m1", (1, 16), E4M3, False),
        ("int8", (1, 72), BF16, False),
        ("e4m3", (16, 64), F16, False),
    ],
)
def test_each_weight_is_its_value_rounded_once(scheme, dtype):
    w, values = weight((40, 72), *scheme)
    assert torch.equal(w.dequantize(torch.float64), values)
    assert torch.equal(w.T.dequantize(dtype), values.T.to(dtype))
    assert torch.equal(tw.matmul(torch.eye(72, dtype=dtype, device=DEVICE), w.T), values.T.to(dtype))


def test_every_small_scale_of_nvfp4_is_exact_and_the_tensors_scale_cannot_overflow_f16():
    scales = torch.arange(127, dtype=torch.uint8, device=DEVICE).view(E4M3)[:, None]
    codes = torch.full((127, 16), 7, dtype=torch.uint8, device=DEVICE)
    w, x = (
        tw.quantized(codes, scales, format="e2m1", block=(1, 16)),
        torch.full((1, 16), 64, dtype=F16, device=DEVICE),
    )
    assert torch.equal(
        tw.matmul(x, w.T, epilogue="acc * s", inputs={"s": 2**-10}), (scales.float() * 6).half().T
    )


@pytest.mark.parametrize("schedule", ["mma-pipelined,tile=64x8x128,warps=4x1", "mma-pipelined,tile=64x64"])
@pytest.mark.parametrize("scale_type", [torch.float8_e8m0fnu, E4M3])
def test_every_byte_of_a_scale_has_its_value_in_each_place_of_a_word(scale_type, schedule):
    bytes_ = torch.arange(256, dtype=torch.uint8, device=DEVICE)
    codes = torch.full((256, 128), 2, dtype=torch.uint8, device=DEVICE)  # Ones.
    one = torch.ones(1).to(scale_type).view(torch.uint8).item()
    for place in range(4):
        scales = torch.full((256, 4), one, dtype=torch.uint8, device=DEVICE)
        scales[:, place] = bytes_
        w = tw.quantized(codes, scales.view(scale_type), format="e2m1", block=(1, 32))
        x = torch.eye(128, dtype=BF16, device=DEVICE)[32 * place]
        y = tw.matmul(x, w.T, out_dtype=F32, schedule=schedule)
        assert_close(y, bytes_.view(scale_type).float(), rtol=0, atol=0, equal_nan=True)


def test_batch_invariant_rows_keep_their_bits_where_few_tokens_would_scale_sums():
    (w, _), x = weight((64, 256), block=(1, 128)), normal(8, 256)
    few, many = (
        tw.matmul(
            x,
            w.T,
            out_dtype=F32,
            schedule=f"mma-pipelined,tile=64x{cols}x128,warps=4x1",
            batch_invariant=True,
        )
        for cols in (8, 64)
    )
    assert torch.equal(few, many)


def test_partial_sums_meet_in_f32():
    codes = torch.tensor([15] * 128 + [1] * 127 + [2], dtype=torch.uint8, device=DEVICE)[None]
    w = tw.quantized(codes, torch.ones(1, 2, dtype=F16, device=DEVICE), format="int4", block=(1, 128))
    x = torch.full((1, 256), 512, dtype=F16, device=DEVICE)
    assert tw.matmul(x, w.T, schedule="mma-pipelined,tile=64x8x32,warps=1x1,split=2").item() == 512


def test_epilogues_pairs_batches_and_outputs():
    (w, dense_w), (v, dense_v), x, bias = weight((24, 64)), weight((24, 64)), normal(2, 3, 64), normal(24)
    out = torch.empty(2, 3, 24, device=DEVICE)
    assert tw.matmul(x, (w.T, v.T), epilogue="silu(acc) * acc2 + x", inputs={"x": bias}, out=out) is out
    assert_near(out, torch.nn.functional.silu(x.double() @ dense_w.T) * (x.double() @ dense_v.T) + bias)
    r = tw.compute(
        "y = x @ w; z = x @ v; s = row_sum(z * z)", {"x": x[0, 0], "w": w.T, "v": v.T}, {"y": F32, "s": None}
    )
    assert_near(r["y"], dense_w @ x[0, 0].double())
    assert_near(r["s"], (dense_v @ x[0, 0].double()).square().sum())


@pytest.mark.parametrize(("m", "n", "k"), [(0, 8, 64), (3, 0, 64), (3, 8, 0), (1, 1, 1)])
def test_the_least_sizes(m, n, k):
    (w, dense), x = weight((n, k)), normal(m, k)
    assert_near(tw.matmul(x, w.T), x.double() @ dense.T)


def test_experts():
    (w, dense), x = weight((3, 24, 96), "e2m1"), normal(10, 96)
    y = tw.grouped_matmul(x, w.mT, torch.tensor([4, 4, 10], device=DEVICE))
    assert_near(y, torch.cat([x[:4].double() @ dense[0].T, x[4:].double() @ dense[2].T]))


def test_block_fp8_copies_nothing_and_quantizes_on_the_way():
    (w, dense_w), (x, dense_x) = (
        weight((136, 256), "e4m3", (128, 128), F32),
        weight((5, 256), "e4m3", (1, 128), F32),
    )
    assert tw.quantized(x.codes, x.scales, format="e4m3", block=(1, 128)).codes is x.codes
    y = tw.matmul(x, w.T)
    assert y.dtype is BF16
    assert_near(y, dense_x @ dense_w.T, 3e-3)

    plain = normal(5, 256) * torch.tensor([1, 1e-6, 1e6, 0, 1], dtype=BF16, device=DEVICE)[:, None]
    blocks = plain.float().unflatten(1, (2, 128))
    largest = blocks.abs().amax(2, keepdim=True).clamp(1e-30)
    rounded = ((blocks * (448 / largest)).to(E4M3).double() * largest / 448).flatten(1)
    y = tw.matmul(tw.quantized(plain, None, format="e4m3", block=(1, 128)), w.T)
    for got, wanted in zip(y, rounded @ dense_w.T, strict=True):
        assert_near(got, wanted, 6e-3)


@pytest.mark.parametrize("format", ["int4", "e4m3"])
def test_gradients_reach_the_input_and_the_epilogue(format):
    (w, dense), x, bias = (
        weight((24, 40), format),
        normal(6, 40).requires_grad_(),
        normal(24).requires_grad_(),
    )
    got = tw.matmul(x, w.T, epilogue="relu(acc + bias)", inputs={"bias": bias})
    wanted, slope = (x.double() @ dense.T + bias).relu(), normal(6, 24)
    for ours, theirs in zip(
        *(torch.autograd.grad(y, (x, bias), slope.to(y.dtype)) for y in (got, wanted)), strict=True
    ):
        assert_near(ours, theirs)
    w.scales.requires_grad_()
    with pytest.raises(NotImplementedError, match="no gradient for w_scales"):
        tw.matmul(x, w.T)


def test_autocast_and_torch_compile():
    (w, _), x = weight((24, 64)), normal(6, 64, dtype=F32).requires_grad_()
    wanted = tw.matmul(x.bfloat16(), w.T)
    with torch.autocast(DEVICE, BF16):
        assert torch.equal(tw.matmul(x, w.T), wanted)
    got = torch.compile(
        lambda x: tw.matmul(x.bfloat16(), w.T), backend="aot_eager", fullgraph=True, dynamic=True
    )(x)
    assert torch.equal(got, wanted)
    assert_close(*(torch.autograd.grad(y.sum(), x) for y in (got, wanted)))


def test_numpy_and_placeholders():
    codes = np.arange(8 * 40, dtype=np.uint8).reshape(8, 40) % 16
    w = tw.quantized(codes, np.full((8, 1), 0.5, np.float32), format="int4", block=(1, 40))
    np.testing.assert_array_equal(tw.matmul(np.eye(40, dtype=np.float16), w.T), (codes.T - 8.0) / 2)
    w = tw.quantized(
        tw.Placeholder((512, 256), "i8"), tw.Placeholder((512, 2), "bf16"), format="int4", block=(1, 128)
    )
    assert "fma_bf16x2" in tw.compile(tw.Placeholder((4, 256), "bf16"), w.T, emit="cuda")


def test_tracing_a_call_does_not_depend_on_what_else_is_imported():
    (w, _), x = weight((8, 64)), normal(2, 64)
    guards = torch._dynamo.explain(lambda x: tw.matmul(x, w.T) + tw.matmul(x, x.T).sum())(x).out_guards
    assert guards
    assert [guard.name for guard in guards if "sys.modules" in guard.name] == []


CODES, SCALES = torch.zeros(8, 64, dtype=torch.uint8), torch.ones(8, 2)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"format": "nf4"}, "unknown format 'nf4'"),
        ({"codes": CODES + 16}, "one of the codes is 16"),
        ({"codes": CODES.int()}, "the codes are int32; give them as uint8"),
        ({"zeros": CODES[:, :2] + 200}, "one of the zeros is 200"),
        ({"zeros": CODES[:, :2], "format": "e2m1"}, "e2m1 has no zeros"),
        ({"scales": SCALES.T}, r"the scales have shape \(2, 8\).* need \(8, 2\)"),
        ({"scales": SCALES.double()}, "the scales .* are f64"),
        ({"scales": None}, "scales may be None only"),
        ({"block": 32}, "block is 32"),
        ({"block": (1, 48)}, "a block takes 48 of K"),
        ({"codes": CODES[:, :60]}, "K is 64 in a but 60 in b"),
    ],
)
def test_bad_parts_are_named(changes, words):
    parts = {"codes": CODES, "scales": SCALES, "format": "int4", "block": (1, 32)} | changes
    with pytest.raises(ValueError, match=words):
        tw.matmul(torch.ones(2, 64, dtype=BF16), tw.quantized(**parts).T)


def test_a_square_weight_is_not_misread_without_its_transpose():
    w, _ = weight((64, 64))
    with pytest.raises(ValueError, match="pass its mT"):
        tw.matmul(normal(2, 64), w)
