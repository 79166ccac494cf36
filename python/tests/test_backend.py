"""torch.compile(backend="tilewright"), on a GPU or the simulator: what is folded, and what users rely on."""

import math
from collections.abc import Callable
from typing import Any

import exact
import pytest
import torch
import torch.nn.functional as F
from exact import assert_equal
from torch import Tensor, nn
from torch._dynamo.utils import counters
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.utils import fresh_cache
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from tilewright.torch._backend import _launch

pytestmark = pytest.mark.usefixtures("seed", "formulas")

BF16 = torch.bfloat16
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def tensor(*shape: int, **options: Any) -> Tensor:
    return exact.tensor(*shape, device=DEVICE, **options)


def compiled(function: Any, dynamic: bool | None = None, **options: Any) -> Any:
    options = {"force": True} | options
    return torch.compile(function, backend="tilewright", fullgraph=True, dynamic=dynamic, options=options)


def check(function: Callable[..., Any], *args: Tensor, tolerance: float = 2e-5) -> None:
    """Outputs, with their strides, and the gradients of those arguments that ask for one."""

    def results(run: Any) -> Any:
        outputs = run(*args)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        leaves = [x for x in args if x.requires_grad]
        return outputs, leaves and torch.autograd.grad(outputs[0], leaves, outputs[0].detach())

    ours, theirs = results(compiled(function)), results(function)
    assert_close(ours, theirs, rtol=tolerance, atol=tolerance)
    assert [x.stride() for x in ours[0]] == [x.stride() for x in theirs[0]]


def normal(*shape: int, grad: bool = False) -> Tensor:
    return (torch.randn(shape, device=DEVICE) / 2).requires_grad_(grad)


def spelled_gelu(x: Tensor) -> Tensor:
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


@pytest.mark.parametrize(
    ("function", "formula"),
    [
        (lambda y, c: F.gelu(y + c[0, 0]), "y = gelu(x @ w + u)"),
        (lambda y, c: spelled_gelu(y) * c[..., :1], "y = gelu_tanh(x @ w) * u"),
        (lambda y, c: y / (1 + torch.exp(-y)) + c, "y = silu(x @ w) + u"),
        (lambda y, c: torch.log(y.sigmoid() + 1e-9), "y = log(sigmoid(x @ w) + 1e-09)"),
        (lambda y, c: y * (1.702 * y).sigmoid(), "t0 = x @ w; y = t0 * sigmoid(t0 * 1.702)"),
        (lambda y, c: (2 - y) / (c * c + 1), "y = (2.0 - x @ w) / (u * u + 1.0)"),
        (lambda y, c: y.masked_fill(c > 0, -math.inf), "y = where(u > 0.0, -inf, x @ w)"),
        (lambda y, c: torch.sub(c, y, alpha=3).clamp(-1, 1), "y = min(max(u - x @ w * 3.0, -1.0), 1.0)"),
        (lambda y, c: (y, y.relu()), "y = x @ w; y2 = relu(y)"),
        (lambda y, c: (y * y).mean(-1, keepdim=True), "t0 = x @ w; y = row_sum(t0 * t0)"),
        (lambda y, c: (y, (y * c).sum((0, 1))), "y = x @ w; y2 = col_sum(y * u)"),
        (lambda y, c: y + c[0], "y = x @ w"),  # It varies along only one of the axes that make up the rows.
        (lambda y, c: y - y.amax(-1, keepdim=True), "y = x @ w"),
        (lambda y, c: y.sin() + y, "y = x @ w"),
    ],
)
def test_what_follows_a_product_is_folded(function: Any, formula: str, formulas: list[str]) -> None:
    check(lambda x, w, c: function(x @ w, c), normal(2, 5, 8), normal(8, 12), normal(2, 5, 12))
    assert formulas == [formula]


def test_training_saves_the_preactivation_and_folds_its_gradient(formulas: list[str]) -> None:
    def mlp(x: Tensor, up: Tensor, bias: Tensor, down: Tensor) -> Tensor:
        return F.linear(spelled_gelu(F.linear(x, up, bias)), down)

    check(mlp, normal(6, 8), normal(16, 8, grad=True), normal(16, grad=True), normal(8, 16))
    assert formulas[0] == "y = x @ w + u; y2 = gelu_tanh(y)"
    assert formulas[2] == "y = x @ w * gelu_tanh_grad(u); y2 = col_sum(y)"


def test_siblings_share_a_launch_and_a_norm_needs_none(formulas: list[str]) -> None:
    def block(x: Tensor, o: Tensor, gain: Tensor, q: Tensor, gate: Tensor, up: Tensor) -> Any:
        x = x + x @ o
        h = F.rms_norm(x, (8,), gain, 0.25)
        return F.silu(h @ gate) * (h @ up), h @ q, x

    check(block, normal(2, 9, 8), normal(8, 8), normal(8), normal(8, 4), normal(8, 16), normal(8, 16))
    assert formulas == [
        "y = u + x @ w; y2 = y * u2; y3 = row_sum(y * y)",
        "t0 = rsqrt(u / 8.0 + 0.25); y = silu(x @ w * t0) * (x @ w2 * t0); y2 = x @ w3 * t0",
    ]


def test_a_product_is_not_moved_before_what_it_needs(formulas: list[str]) -> None:
    check(lambda x, w: (y := x @ w) + x @ y.sin() + y.cumsum(0), normal(8, 8), normal(8, 8))
    assert len(formulas) == 2


def test_cross_entropy_folds_the_logits_as_they_are_stored(formulas: list[str]) -> None:
    """A logit of 257 is stored as 256. A sum of the unrounded logits would give a loss of 1."""
    x, w = torch.tensor([[256.0, 1.0]]).to(DEVICE, BF16), torch.zeros(8201, 2).to(DEVICE, BF16)
    w[7] = 1
    loss = compiled(lambda x, w: F.cross_entropy((x @ w.T).float(), torch.tensor([7], device=DEVICE)))(
        x, w.requires_grad_()
    )
    assert (loss.item(), torch.autograd.grad(loss, w)[0].abs().max().item()) == (0, 0)
    assert "row_logsumexp" in formulas[0]


def test_cross_entropy_folds_its_log_sum_exp(formulas: list[str]) -> None:
    labels = torch.tensor([7, 8200], device=DEVICE)
    check(lambda x, w: F.cross_entropy(x @ w.T, labels), normal(2, 4, grad=True), normal(8201, 4))
    assert formulas[0] == "y = x @ w; y2 = row_max(y); y3 = row_logsumexp(y)"


@pytest.fixture
def lefts(formulas: list[str], monkeypatch: pytest.MonkeyPatch) -> list[Tensor]:
    """The left operand of each launch."""
    seen: list[Tensor] = []
    launch = _launch.launch

    def noted(tensors: list[Tensor], *rest: Any) -> Any:
        seen.append(tensors[0])
        return launch(tensors, *rest)

    monkeypatch.setattr(_launch, "launch", noted)
    return seen


@pytest.mark.parametrize(
    "then",
    [
        lambda y: y,  # Its gradient comes from outside the graph, as it does after a graph break.
        lambda y: y.sin(),
        lambda y: y[:, :-1].cumsum(1),
        lambda y: (y.float().log_softmax(-1), y),
    ],
    ids=["result", "pointwise", "slice", "loss"],
)
def test_an_odd_gradient_is_padded_once_for_both_products(then: Any, lefts: list[Tensor]) -> None:
    leaves = normal(2, 4, 8, grad=True), normal(13, 8, grad=True), normal(13, grad=True)
    check(lambda x, w, bias: then(F.linear(x, w, bias)), *leaves)
    _, *gradients = lefts
    assert sorted(x.stride() for x in gradients) == [(1, 16), (16, 1)]
    assert gradients[0].data_ptr() == gradients[1].data_ptr()


def test_an_odd_operand_is_copied_only_for_several_products(lefts: list[Tensor]) -> None:
    once, twice, w = normal(5, 7), normal(7, 5).T, normal(12, 8)
    check(lambda once, twice, w: (once @ w[:7], twice @ w[:7], twice.T @ w[:5]), once, twice, w)
    assert [x.stride() for x in lefts] == [(7, 1), (1, 8), (8, 1)]


def test_other_kinds_of_product_are_taken(formulas: list[str]) -> None:
    def products(x: Tensor, w: Tensor, c: Tensor, ends: Tensor) -> Any:
        a, b = x[0].to(torch.float8_e4m3fn), w[0].to(torch.float8_e4m3fn)
        return (
            torch.baddbmm(c, x, w, beta=2, alpha=4).relu(),
            torch.addmm(c * math.nan, x[1], w[1], beta=0),
            torch._scaled_mm(a, b, c[0], c[4], out_dtype=torch.float32),
            torch._grouped_mm(x[0].to(BF16), w.to(BF16), ends).relu(),
            torch._grouped_mm(x[0].to(BF16), w[0].to(BF16), ends),
        )

    args = (
        tensor(2, 16, 16),
        tensor(2, 16, 16).mT,
        tensor(16),
        torch.tensor([8, 16], dtype=torch.int32, device=DEVICE),
    )
    assert_equal(compiled(products)(*args), products(*args))
    assert "".join(formulas).count("@") == 5


@pytest.mark.skipif(torch.__version__ < "2.12", reason="Dynamo cannot trace F.scaled_mm")
def test_the_newer_scaled_product_is_taken(formulas: list[str]) -> None:
    def product(a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        whole = F.ScalingType.TensorWise
        return F.scaled_mm(a, b, c[0], whole, c[4], whole, output_dtype=torch.float32)

    args = *(x.to(torch.float8_e4m3fn) for x in (tensor(16, 16), tensor(16, 16).T)), tensor(8)
    assert_equal(compiled(product)(*args), product(*args))
    assert len(formulas) == 1


def test_a_convolution_whose_stride_is_its_size_is_a_product(formulas: list[str]) -> None:
    leaves = normal(2, 3, 4, 6, grad=True), normal(5, 3, 2, 3, grad=True), normal(5, grad=True)
    with torch.backends.cudnn.flags(allow_tf32=False):
        check(lambda x, w, bias: F.conv2d(x, w, bias, stride=(2, 3)), *leaves)
    assert len(formulas) == 3


def test_one_graph_serves_every_size(formulas: list[str]) -> None:
    def model(x: Tensor) -> Any:
        return x + layer(x)

    counters.clear()
    layer = nn.Sequential(nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)).to(DEVICE)
    ours = compiled(model, dynamic=True)
    for shape in [(2, 3), (4, 7), (3, 40)]:
        x = normal(*shape, 8, grad=True)
        found, expected = (
            [y := run(x), *torch.autograd.grad(y, [x, *layer.parameters()], y.detach())]
            for run in (ours, model)
        )
        assert_close(found, expected, rtol=1e-4, atol=1e-4)
    assert counters["stats"]["unique_graphs"] == 1
    assert formulas[0] == "y = x @ w + u; y2 = gelu(y)"
    assert formulas[1].count("+") == 2  # The bias and the residual.


def test_autocast_and_checkpointing(formulas: list[str]) -> None:
    def step(x: Tensor, up: Tensor, down: Tensor) -> Tensor:
        with torch.autocast(DEVICE, BF16):
            return checkpoint(lambda x: F.silu(x @ up) @ down, x, use_reentrant=False)

    check(step, normal(6, 8), normal(8, 16, grad=True), normal(16, 8, grad=True), tolerance=0.03)
    assert len(formulas) == 6


def test_a_change_in_place_is_seen_in_order() -> None:
    def step(x: Tensor, w: Tensor, state: Tensor) -> Tensor:
        before = x @ w + state
        state.add_(before)
        return x @ w * state

    x, w, ours = tensor(4, 8), tensor(8, 8), tensor(4, 8)
    theirs = ours.clone()
    assert_equal((compiled(step)(x, w, ours), ours), (step(x, w, theirs), theirs))


def test_precision_follows_the_settings_and_the_option() -> None:
    x, w = torch.full((64, 64), 2049.0, device=DEVICE), torch.eye(64, device=DEVICE)
    following, split = compiled(torch.mm), compiled(torch.mm, precision="split")
    assert following(x, w)[0, 0] == 2049
    torch.set_float32_matmul_precision("high")
    try:
        assert following(x, w)[0, 0] in (2048, 2050)
        assert split(x, w)[0, 0] == 2049
    finally:
        torch.set_float32_matmul_precision("highest")
    with pytest.raises(Exception, match="unknown precision 'best'"):
        compiled(torch.mm, precision="best")(x, w)


class Doubling(CustomGraphPass):
    def __call__(self, graph: torch.fx.Graph) -> None:
        for node in graph.find_nodes(op="call_function", target=torch.ops.aten.mul.Tensor):
            node.update_arg(1, 2 * node.args[1])

    def uuid(self) -> str:
        return "doubling"


def test_a_users_pass_runs_and_the_caches_are_hit(formulas: list[str]) -> None:
    x, options = tensor(8, 8), {"post_grad_custom_post_pass": Doubling()}
    with fresh_cache():
        for hits, factor, chosen in [(0, 6, options), (1, 6, options), (0, 3, {})]:
            counters.clear()
            torch.compiler.reset()
            assert_equal(compiled(lambda x: x @ x * 3, **chosen)(x), x @ x * factor)
            assert counters["aot_autograd"]["autograd_cache_hit"] == hits
    assert formulas == ["y = x @ w * 6.0", "y = x @ w * 6.0", "y = x @ w * 3.0"]


@pytest.mark.parametrize("mode", ["reduce-overhead", "max-autotune-no-cudagraphs"])
def test_modes_are_inductors(mode: str, formulas: list[str]) -> None:
    run = torch.compile(lambda x: (x @ x).relu(), backend="tilewright", mode=mode)
    for _ in range(3):  # On a GPU these warm up, capture and replay.
        x = tensor(64, 64, dtype=BF16)
        assert_equal(run(x), (x @ x).relu())
    assert set(formulas) == {"y = relu(x @ w)"}


def test_host_tensors_stay_with_inductor(formulas: list[str], monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("TILEWRIGHT_DEVICE")
    check(lambda x: x @ x, normal(8, 8).cpu())
    assert formulas == []


def test_the_report_and_the_profile_say_what_ran(capsys: pytest.CaptureFixture[str]) -> None:
    run = compiled(lambda x, wide: ((x @ x).relu(), wide @ wide), report=True)
    args = tensor(8, 8), tensor(4, 4, dtype=torch.float64)
    run(*args)
    assert capsys.readouterr().out.splitlines()[1:] == [
        "  mm 8x8x8 f32: y = relu(x @ w)  [y in f32]",
        "  mm_1 stays with PyTorch: it multiplies torch.float64 into torch.float64",
    ]
    with torch.profiler.profile() as profile:
        run(*args)
    assert "tilewright::compute" in {event.name for event in profile.events()}
