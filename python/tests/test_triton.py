"""Triton kernels in the usual styles, on the simulator."""

import functools

import pytest

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402
from triton.tools.tensor_descriptor import TensorDescriptor  # noqa: E402

from tilewright.triton import HazardError, HazardWarning, check  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::tilewright.triton.HazardWarning")

VERSION = tuple(int(part) for part in triton.__version__.split(".")[:2])


def small(*shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(sum(shape) + shape[0])
    return torch.randint(-2, 3, shape, generator=generator).to(dtype)


@triton.jit
def add(x, y, out, n, scale, BLOCK: tl.constexpr, MASKED: tl.constexpr = True):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < n if MASKED else None
    total = tl.load(x + at, inside) + scale * tl.load(y + at, at < n)  # The load of x.
    tl.store(out + at, total, at < n)


def test_add():
    x, y, out = small(1000), small(1001)[1:], torch.zeros(1000)
    check(add)[lambda meta: (triton.cdiv(1000, meta["BLOCK"]),)](x, y, out, 1000, 1.5, BLOCK=256)
    assert torch.equal(out, x + 1.5 * y)


@triton.jit
def softmax(x, out, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + at, at < n, -float("inf"))
    powers = tl.exp(row - tl.max(row))
    tl.store(out + tl.program_id(0) * n + at, powers / tl.sum(powers), at < n)


def test_softmax():
    x, out = small(5, 700), torch.zeros(5, 700)
    check(softmax)[(5,)](x, out, 700, 1024)
    torch.testing.assert_close(out, x.softmax(1))


@triton.jit
def norm_gradient(x, sums, locks, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    row = tl.load(x + tl.program_id(0) * n + at, at < n, 0)
    row *= tl.rsqrt(tl.sum(row * row) / n)
    while tl.atomic_cas(locks, 0, 1) == 1:
        pass
    tl.store(sums + at, tl.load(sums + at, at < n) + row, at < n)
    tl.debug_barrier()
    tl.atomic_xchg(locks, 0)


def test_sums_under_a_lock():
    x, sums = small(6, 200), torch.zeros(200)
    check(norm_gradient)[(6,)](x, sums, torch.zeros(1, dtype=torch.int32), 200, 256)
    torch.testing.assert_close(sums, torch.nn.functional.rms_norm(x, [200]).sum(0))


@triton.jit
def statistics(x, running, ordered, counts, best, N: tl.constexpr):
    at = tl.arange(0, N)
    values = tl.load(x + at)
    tl.store(running + at, tl.cumsum(values))
    tl.store(ordered + at, tl.sort(values))
    tl.store(counts + tl.arange(0, 8), tl.histogram(values + 2, 8))
    tl.store(best, tl.argmax(values, 0))


def test_scan_sort_and_histogram():
    x = small(512, dtype=torch.int32)
    running, ordered, counts, best = (torch.zeros(n, dtype=torch.int32) for n in (512, 512, 8, 1))
    check(statistics)[(1,)](x, running, ordered, counts, best, 512)
    assert torch.equal(running, x.cumsum(0))
    assert torch.equal(ordered, x.sort().values)
    assert torch.equal(counts, torch.bincount(x + 2, minlength=8))
    assert best == x.argmax()


@triton.jit
def random_words(out, seed):
    tl.store(out + tl.arange(0, 128), tl.randint(seed, tl.arange(0, 128)))


def test_random_numbers():
    out = torch.zeros(128, dtype=torch.uint32)
    check(random_words)[(1,)](out, 0)
    assert out[0].item() == 0x6627E8D5  # Philox 4x32-10 of zeros.


@triton.jit
def matmul(a, b, c, m, n, k, b_row, b_column, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    rows = tl.program_id(0) * M + tl.arange(0, M)[:, None]
    columns = tl.program_id(1) * N + tl.arange(0, N)[None, :]
    sums = tl.zeros((M, N), c.dtype.element_ty)
    for start in range(tl.program_id(2) * K, k, K * tl.num_programs(2)):
        depth = start + tl.arange(0, K)
        left = tl.load(a + rows * k + depth[None, :], (rows < m) & (depth[None, :] < k), 0.0)
        right = tl.load(
            b + depth[:, None] * b_row + columns * b_column, (columns < n) & (depth[:, None] < k), 0.0
        )
        sums = tl.dot(left, right, sums, out_dtype=sums.dtype)
    tl.atomic_add(c + rows * n + columns, sums, (rows < m) & (columns < n), sem="relaxed")


@pytest.mark.parametrize(
    ("arch", "dtype", "rows", "transposed"),
    [
        ("sm_80", "float16", 64, False),
        ("sm_80", "float64", 32, False),
        ("sm_89", "float8_e4m3fn", 64, True),
        ("sm_90", "bfloat16", 128, False),
        ("sm_90", "float32", 64, True),
        ("sm_90", "int8", 64, True),
        ("sm_100", "float16", 128, False),
        ("sm_100", "bfloat16", 64, True),
        ("sm_100", "float32", 128, False),
        ("sm_100", "float8_e5m2", 128, True),
        ("sm_100", "int8", 128, True),
    ],
)
def test_matmul(arch, dtype, rows, transposed):
    a, b = small(150, 400, dtype=getattr(torch, dtype)), small(400, 80, dtype=getattr(torch, dtype))
    b = b.T.contiguous().T if transposed else b
    c = torch.zeros(150, 80, dtype={"int8": torch.int32, "float64": torch.float64}.get(dtype, torch.float32))
    grid = (triton.cdiv(150, rows), 2, 2)
    compiled = check(matmul, arch)[grid](a, b, c, 150, 80, 400, *b.stride(), rows, 64, 32)
    newest = "mma.sync" if dtype == "int8" and VERSION < (3, 8) else "tcgen05.mma"
    assert {"sm_90": "wgmma", "sm_100": newest}.get(arch, "mma.sync") in compiled.asm["ptx"]
    assert torch.equal(c.double(), a.double() @ b.double())


@triton.jit
def persistent(a, b, c, m, n, k, M: tl.constexpr, ON_DEVICE: tl.constexpr, SPECIALIZED: tl.constexpr):
    if ON_DEVICE:
        a = tl.make_tensor_descriptor(a, [m, k], [k, 1], [M, 64])
        b = tl.make_tensor_descriptor(b, [n, k], [k, 1], [128, 64])
        c = tl.make_tensor_descriptor(c, [m, n], [n, 1], [M, 128])
    across = tl.cdiv(n, 128)
    tiles = tl.cdiv(m, M) * across
    for tile in tl.range(
        tl.program_id(0), tiles, tl.num_programs(0), flatten=True, warp_specialize=SPECIALIZED
    ):
        row, column = tile // across * M, tile % across * 128
        sums = tl.zeros((M, 128), tl.float32)
        for depth in range(0, k, 64):
            sums = tl.dot(a.load([row, depth]), b.load([column, depth]).T, sums)
        c.store([row, column], sums.to(tl.float16))


@pytest.mark.parametrize(
    ("arch", "on_device", "specialized", "blocks"),
    [
        ("sm_80", False, False, 1),
        ("sm_90", False, False, 1),
        ("sm_90", True, False, 1),
        ("sm_90", False, False, 2),
        ("sm_100", True, False, 1),
        ("sm_100", False, True, 1),
        ("sm_100", False, False, 2),
    ],
)
def test_descriptors(arch, on_device, specialized, blocks):
    if blocks > 1 and VERSION < (3, 9):
        pytest.skip("this Triton cannot compile the kernel for two blocks")
    a, b, c = small(300, 264).half(), small(200, 264).half(), torch.zeros(300, 200).half()
    rows = 128 * blocks
    boxes = [(a, [rows, 64]), (b, [128, 64]), (c, [rows, 128])]
    operands = [x if on_device else TensorDescriptor.from_tensor(x, box) for x, box in boxes]
    check(persistent, arch)[(2,)](*operands, 300, 200, 264, rows, on_device, specialized, num_ctas=blocks)
    assert torch.equal(c.float(), a.float() @ b.float().T)


@triton.jit
def shuffle_rows(source, order, target):
    target.scatter(source.gather(tl.load(order + tl.arange(0, 32)), 0), 31 - tl.arange(0, 32), 0)


def test_gather_and_scatter():
    source, order, target = small(64, 32), torch.arange(32, dtype=torch.int32) * 2, torch.zeros(32, 32)
    rows_of = functools.partial(TensorDescriptor.from_tensor, block_shape=[1, 32])
    check(shuffle_rows, "sm_100")[(1,)](rows_of(source), order, rows_of(target))
    assert torch.equal(target, source[::2].flip(0))


@triton.jit
def add_tiles(source, total):
    total.atomic_add([0, 0], source.load([tl.program_id(0) * 32, 0]))


def test_reduction_by_descriptor():
    source, total = small(64, 32), torch.zeros(32, 32)
    check(add_tiles)[(2,)](*(TensorDescriptor.from_tensor(x, [32, 32]) for x in (source, total)))
    assert torch.equal(total, source[:32] + source[32:])


@triton.jit
def attention(q, k, v, out, n, M: tl.constexpr, D: tl.constexpr):
    rows = (tl.program_id(0) * M + tl.arange(0, M))[:, None] * D + tl.arange(0, D)[None, :]
    queries = tl.load(q + rows)
    largest = tl.full((M,), -float("inf"), tl.float32)
    total, sums = tl.zeros((M,), tl.float32), tl.zeros((M, D), tl.float32)
    for start in range(0, n, 64):
        keys = (start + tl.arange(0, 64))[:, None] * D + tl.arange(0, D)[None, :]
        scores = tl.dot(queries, tl.load(k + keys).T) * 0.125
        raised = tl.maximum(largest, tl.max(scores, 1))
        weights, decay = tl.exp(scores - raised[:, None]), tl.exp(largest - raised)
        sums = tl.dot(weights.to(tl.float16), tl.load(v + keys), sums * decay[:, None])
        largest, total = raised, total * decay + tl.sum(weights, 1)
    tl.store(out + rows, sums / total[:, None])


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_100"])
def test_attention(arch):
    q, k, v, out = small(128, 64), small(320, 64), small(64, 320).T.contiguous(), torch.zeros(128, 64)
    check(attention, arch)[(1,)](q.half(), k.half(), v.half(), out, 320, 128, 64)
    torch.testing.assert_close(out, (q @ k.T / 8).softmax(1) @ v, atol=2e-3, rtol=0)


@triton.jit
def scaled(a, a_scales, b, b_scales, c, FORMAT: tl.constexpr, BYTES: tl.constexpr):
    rows = tl.arange(0, 128)[:, None]
    codes, scales = rows * BYTES + tl.arange(0, BYTES)[None, :], rows * 4 + tl.arange(0, 4)[None, :]
    left, right = tl.load(a + codes), tl.load(b + codes).T
    sums = tl.dot_scaled(left, tl.load(a_scales + scales), FORMAT, right, tl.load(b_scales + scales), FORMAT)
    tl.store(c + rows * 128 + tl.arange(0, 128)[None, :], sums)


@pytest.mark.parametrize("arch", ["sm_100", "sm_120"])
@pytest.mark.parametrize("kind", ["e4m3", "e2m1"])
def test_block_scales(arch, kind):
    def codes(x):
        nibbles = (x.abs() * 2 + (x < 0) * 8).to(torch.uint8)
        return x.to(torch.float8_e4m3fn) if kind == "e4m3" else nibbles[:, ::2] | nibbles[:, 1::2] << 4

    a, b, c = small(128, 128), small(128, 128).T.contiguous(), torch.zeros(128, 128)
    powers = small(256, 4)
    a_scales, b_scales = (powers + 127).to(torch.uint8).chunk(2)
    compiled = check(scaled, arch)[(1,)](codes(a), a_scales, codes(b), b_scales, c, kind, codes(a).shape[1])
    assert "block_scale" in compiled.asm["ptx"]
    a, b = (torch.cat([a, b]) * 2 ** powers.repeat_interleave(32, 1)).chunk(2)
    assert torch.equal(c, a @ b.T)


@triton.jit
def gather(table, out):
    source = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
    tl.store(out + tl.program_id(0), tl.sum(tl.load(source + tl.arange(0, 16))))


def test_pointers_in_a_table():
    parts, out = [small(16), small(16) + 1], torch.zeros(2)
    table = torch.tensor([part.data_ptr() for part in parts])
    check(gather, tensors=parts)[(2,)](table, out)
    assert out.tolist() == [part.sum() for part in parts]
    with pytest.raises(HazardError, match="out-of-bounds"):
        check(gather)[(2,)](table, out)


def test_a_hazard_names_its_line_and_argument():
    x = small(1000)
    with open(__file__) as source:
        line = 1 + next(i for i, text in enumerate(source) if text.endswith("# The load of x.\n"))
    with pytest.raises(
        HazardError, match=rf"test_triton.py:{line}: out-of-bounds .* of 'x', which has 4000 B"
    ):
        check(add)[(4,)](x, small(4000), torch.zeros(1000), 1000, 1.5, 256, MASKED=False)


@triton.jit
def accumulate(total, x, atomically: tl.constexpr):
    value = tl.load(x + tl.program_id(0))
    tl.device_assert(value < 5, "too large")
    if atomically:
        tl.atomic_add(total, value)
    else:
        tl.store(total, tl.load(total) + value)


def test_races_and_assertions():
    total = torch.zeros(1)
    with pytest.raises(HazardError, match="race"):
        check(accumulate)[(4,)](total, torch.ones(4), False)
    with pytest.raises(HazardError, match="too large"):
        check(accumulate)[(8,)](total, torch.arange(8.0), True, debug=True)


@triton.jit
def clamp_in_place(x, places):
    at = x + tl.load(places + tl.arange(0, 16))
    tl.store(at, tl.clamp(2 * tl.load(at), -3.0, 3.0))


def test_an_update_of_fewer_elements_than_threads():
    x = small(16)
    expected = (2 * x).clamp(-3, 3)
    with pytest.warns(HazardWarning, match="only one of the threads"):
        check(clamp_in_place)[(1,)](x, torch.arange(16))
    assert torch.equal(x, expected)
    with pytest.raises(HazardError, match="race"):
        check(clamp_in_place, strict=True)[(1,)](x, torch.arange(16))
    with pytest.raises(HazardError, match="race"):
        check(clamp_in_place)[(1,)](x, torch.arange(16) // 2)


def test_every_config_of_a_tuner_runs_from_the_same_memory():
    def tuned(*configs):
        inner = triton.heuristics({"scale": lambda named: named["n"] / 500})(add)
        return check(triton.autotune([triton.Config(config) for config in configs], key=["n"])(inner))

    x, y = small(1000), small(1001)[1:]
    expected = x + 2 * y
    tuned({"BLOCK": 1024}, {"BLOCK": 2048})[(1,)](x, y, x, 1000)
    assert torch.equal(x, expected)
    with pytest.raises(HazardError):
        tuned({"BLOCK": 1024}, {"BLOCK": 2048, "MASKED": False}, {"BLOCK": 1024})[(1,)](x, y, x, 1000)


@triton.jit
def printing(x):
    tl.device_print("value", tl.load(x))


def test_printing(capsys):
    check(printing)[(1,)](torch.tensor([2.5]), num_warps=1)
    assert "value: 2.500000" in capsys.readouterr().out


def test_bad_input():
    x = small(8)
    with pytest.raises(ValueError, match="sm_90"):
        check(add, "hopper")
    with pytest.raises(TypeError, match=r"triton\.jit"):
        check(add.fn)
    with pytest.raises(ValueError, match="y is on meta"):
        check(add)[(1,)](x, x.to("meta"), x, 8, 1.5, 8)
    with pytest.raises(triton.OutOfResources):
        check(matmul, "sm_86")[(1,)](x, x, x, 16, 16, 16, 16, 1, 64, 64, 64, num_stages=6)
