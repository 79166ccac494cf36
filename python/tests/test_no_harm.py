"""An accelerated model does all that its original did, with no more memory, and its report is true."""

import copy
import functools
import io
from collections.abc import Callable, Iterator
from typing import Any

import pytest
import torch
import torch.nn.functional as F
import transformers
from exact import assert_equal, kept_bytes, tensor
from torch import Tensor, nn
from torch.testing import assert_close
from torch.utils import checkpoint
from torch.utils.flop_counter import FlopCounterMode

import tilewright as tw
from tilewright.torch import _race, _settings

pytestmark = [
    pytest.mark.usefixtures("seed"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning", "ignore::UserWarning"),
]


class Gated(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gate, self.up, self.down = nn.Linear(8, 16), nn.Linear(8, 16), nn.Linear(16, 8)

    def forward(self, x: Tensor) -> Tensor:
        return self.down(F.silu(self.gate(x)) * self.up(x))


def accelerated(model: Any, **options: Any) -> Any:
    ours = copy.deepcopy(model)
    tw.torch.accelerate(ours, **options)
    return ours


class Subclass(Tensor):
    pass


def gradients(model: nn.Module, y: Tensor, **options: Any) -> Any:
    return torch.autograd.grad(y.square().sum(), list(model.parameters()), **options)


def saved_script(model: nn.Module, x: Tensor) -> Any:
    file = io.BytesIO()
    torch.jit.save(torch.jit.script(model), file)
    return torch.jit.load(io.BytesIO(file.getvalue()))(x)


def counted(model: nn.Module, x: Tensor) -> int:
    with FlopCounterMode(display=False) as counter:
        model(x)
    return counter.get_total_flops()


def onnx_operators(model: nn.Module, x: Tensor) -> list[str]:
    return [node.op_type for node in torch.onnx.export(model, (x,), verbose=False).model_proto.graph.node]


def changed_in_place(model: Any, x: Tensor) -> Any:
    with torch.enable_grad():
        return gradients(model.gate, model.gate(x[None]).relu_())


HABITS: dict[str, Callable[[Any, Tensor], Any]] = {
    "jacobian": lambda m, x: torch.autograd.functional.jacobian(m, x, vectorize=True),
    "hessian": lambda m, x: torch.autograd.functional.hessian(lambda x: m(x).sum(), x[0], vectorize=True),
    "vmap": lambda m, x: torch.vmap(m)(x),
    "jacrev": lambda m, x: torch.func.jacrev(m)(x),
    "jvp": lambda m, x: torch.func.jvp(m, (x,), (x,)),
    "functional_call": lambda m, x: torch.func.functional_call(m, {"up.weight": x.new_ones(16, 8)}, x),
    "csr": lambda m, x: m(x.to_sparse_csr()),
    "coo": lambda m, x: m(x.to_sparse()),
    "jagged": lambda m, x: m(torch.nested.nested_tensor([x, x[:1]], layout=torch.jagged)).unbind(),
    "subclass": lambda m, x: type(m(x.as_subclass(Subclass))) is Subclass,
    "negated view": lambda m, x: m(torch._neg_view(x)),
    "vector": lambda m, x: m(x[0]),
    "no rows": lambda m, x: m(x[:0]),
    "keyword": lambda m, x: m.up(input=x),
    "in place": changed_in_place,
    "flop counter": counted,
    "trace": lambda m, x: torch.jit.trace(m, x)(x + 1),
    "script": saved_script,
    "fx": lambda m, x: torch.fx.symbolic_trace(m)(x),
    "meta": lambda m, x: copy.deepcopy(m).to("meta")(x.to("meta")).shape,
}


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("habit", HABITS)
def test_a_habit_gives_what_it_gave(habit: str, training: bool) -> None:
    model, x = Gated().train(training), torch.randn(3, 8)
    with torch.set_grad_enabled(training):
        assert_close(HABITS[habit](accelerated(model), x), HABITS[habit](model, x))


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_model_has_only_pytorchs_operators(strict: bool) -> None:
    model, x = Gated().eval(), torch.randn(3, 8)
    with torch.no_grad():
        program = torch.export.export(accelerated(model), (x,), strict=strict)
    assert {node.target.namespace for node in program.graph.nodes if node.op == "call_function"} == {"aten"}
    assert_close(program.module()(x), model(x))


def test_onnx_export_gives_the_same_graph() -> None:
    model, x = Gated().eval(), torch.randn(3, 8)
    assert onnx_operators(accelerated(model), x) == onnx_operators(model, x)


def test_a_gradient_penalty_has_the_same_gradients() -> None:
    def penalised(model: nn.Module) -> Any:
        return gradients(model, gradients(model, model(x), create_graph=True)[0])

    model, x = Gated(), torch.randn(3, 8)
    assert_close(penalised(accelerated(model)), penalised(model))


def test_selective_checkpointing_computes_no_product_again(epilogues: list[str]) -> None:
    products = [torch.ops.aten.mm.default, torch.ops.aten.addmm.default]
    contexts = functools.partial(checkpoint.create_selective_checkpoint_contexts, products)
    model, x = Gated(), torch.randn(3, 8, requires_grad=True)
    found = []
    for m in (accelerated(model), model):
        with torch.profiler.profile() as profile:
            y = checkpoint.checkpoint(m, x, use_reentrant=False, context_fn=contexts)
            found.append(gradients(m, y))
        ran = [e for e in profile.events() if e.name in ("aten::mm", "aten::addmm")]
        found.append(sum(not any(c.name == e.name for c in e.cpu_children) for e in ran))
    assert_close(found[:2], found[2:])
    assert epilogues == []


def test_checkpointing_under_autocast_gives_the_same_gradients() -> None:
    def step(model: nn.Module) -> Any:
        with torch.autocast("cpu"):
            y = checkpoint.checkpoint(model, x, use_reentrant=False)
        return gradients(model, y)

    model, x = Gated(), torch.randn(3, 8)
    assert_close(step(accelerated(model)), step(model), rtol=0.03, atol=0.01)


@pytest.mark.parametrize(("frozen", "expected"), [(True, 0), (False, 8192)])
def test_autograd_keeps_the_input_only_for_the_weights_gradient(frozen: bool, expected: int) -> None:
    layer, x = accelerated(nn.Linear(32, 8)).requires_grad_(not frozen), tensor(64, 32, grad=True)
    assert kept_bytes(lambda: layer(x), but=layer.parameters()) == expected


def test_autocast_casts_a_weight_once_in_a_region(epilogues: list[str]) -> None:
    def unrolled(layer: nn.Module) -> None:
        x = torch.ones(1, 128, requires_grad=True)
        with torch.autocast("cpu"):
            for _ in range(20):
                x = layer(x)

    layer = nn.Linear(128, 128)
    assert [kept_bytes(functools.partial(unrolled, m)) for m in (accelerated(layer), layer)] == [37888] * 2
    assert len(epilogues) == 20


def test_a_weight_is_cast_anew_in_the_next_region() -> None:
    layer = accelerated(nn.Linear(1, 1, bias=False))
    for value in (2.0, 3.0):
        layer.weight.data.fill_(value)
        with torch.autocast("cpu"):
            assert layer(torch.ones(1)).item() == value


@pytest.mark.parametrize("absent", ["weight", "bias", "both"])
def test_a_parameter_with_no_data_is_an_error(absent: str) -> None:
    layer = accelerated(nn.Linear(8, 8))
    for name in ("weight", "bias") if absent == "both" else (absent,):
        setattr(layer, name, nn.Parameter(getattr(layer, name).to("meta")))
    with pytest.raises(RuntimeError, match="meta device"):
        layer(torch.ones(2, 8))


@pytest.mark.parametrize("x", [torch.ones(2, 7), torch.ones(2, 8).double(), torch.ones(2, 8).half()])
def test_a_wrong_input_gets_pytorchs_error(x: Tensor) -> None:
    with pytest.raises(RuntimeError, match="mat1 and mat2"):
        accelerated(nn.Linear(8, 8))(x)


@pytest.fixture
def tf32_settings() -> Iterator[None]:
    with torch.backends.__allow_nonbracketed_mutation():  # Importing PyTorch's test samples forbids it.
        yield
        torch.set_float32_matmul_precision("highest")
        torch.backends.mkldnn.matmul.fp32_precision = "none"
        torch.backends.fp32_precision = torch.backends.cuda.matmul.fp32_precision = "none"


@pytest.mark.usefixtures("tf32_settings")
@pytest.mark.parametrize(
    "allow",
    [
        lambda: torch.set_float32_matmul_precision("high"),
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        lambda: setattr(torch.backends, "fp32_precision", "tf32"),
    ],
)
def test_a_layer_follows_the_tf32_settings_at_each_call(allow: Callable[[], None]) -> None:
    layer, x = nn.Linear(64, 64, bias=False), torch.full((64, 64), 2049.0, requires_grad=True)
    nn.init.eye_(layer.weight)
    following, pinned = accelerated(layer), accelerated(layer, precision="fma")
    assert following(x)[0, 0] == 2049
    allow()
    assert following(x)[0, 0] in (2048, 2050)
    assert torch.autograd.grad(following(x), x, x.detach())[0][0, 0] in (2048, 2050)
    assert pinned(x)[0, 0] == tw.matmul(x, layer.weight)[0, 0] == 2049


@pytest.mark.parametrize(
    ("our_us", "force", "is_ours"), [(1, False, True), (3, False, False), (3, True, True)]
)
def test_on_other_cards_the_faster_product_stays(
    our_us: int, force: bool, is_ours: bool, epilogues: list[str], monkeypatch: pytest.MonkeyPatch
) -> None:
    def clock(product: Callable[[], object], calls: int) -> float:
        before = len(epilogues)
        product()
        timings.append(our_us if len(epilogues) > before else 2)
        return timings[-1]

    timings: list[float] = []
    monkeypatch.setattr(_settings, "is_fitted", lambda gpu: False)
    monkeypatch.setattr(_race, "_microseconds", clock)
    monkeypatch.setattr(_race, "_verdicts", {})
    model, x = nn.Sequential(nn.Linear(8, 8), nn.Linear(8, 8)), torch.randn(3, 8)
    ours = accelerated(model, force=force)
    assert tw.torch.report(ours).untimed == ([] if force else ["0", "1"])
    ours[0](x)
    count, ran = len(timings), len(epilogues)
    assert_close(ours(x), model(x))
    assert (count > 0, len(timings), len(epilogues) - ran) == (not force, count, 2 * is_ours)
    why = "PyTorch's product took 2.0 us and ours 3.0 us"
    assert tw.torch.report(ours).left == ({} if is_ours else {"0": why, "1": why})


def test_host_tensors_stay_with_pytorch_unless_a_device_is_named(
    epilogues: list[str], monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.delenv("TILEWRIGHT_DEVICE")
    layer = nn.Linear(8, 8)
    assert tw.torch.accelerate(layer).left == {"": "its weight is on the device cpu"}
    layer(torch.ones(8))
    assert epilogues == []


def test_restore_gives_back_the_classes_that_other_tools_match() -> None:
    model = Gated().eval()
    ours = accelerated(model)
    ours(torch.ones(8))
    tw.torch.restore(ours)
    assert [(type(m), vars(m).keys()) for m in ours.modules()] == [
        (type(m), vars(m).keys()) for m in model.modules()
    ]
    quantized = torch.ao.quantization.quantize_dynamic(ours, {nn.Linear})
    assert type(quantized.up) is torch.ao.nn.quantized.dynamic.Linear


def test_the_report_knows_that_an_encoder_layer_calls_no_layer(epilogues: list[str]) -> None:
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).eval()
    before = tw.torch.accelerate(layer)
    with torch.no_grad():
        layer(torch.randn(2, 3, 8))
    assert epilogues == []
    assert before == tw.torch.report(layer)
    assert before.left.keys() == {"linear1", "linear2", "self_attn", "self_attn.out_proj"}
    assert "0 of the layers run on Tilewright" in str(before)
    layer.train()(torch.randn(2, 3, 8))
    assert tw.torch.report(layer).left.keys() == {"self_attn", "self_attn.out_proj"}


def test_gpt2s_conv1d_layers_are_taken(epilogues: list[str]) -> None:
    config = transformers.GPT2Config(vocab_size=8, n_positions=4, n_embd=8, n_layer=1, n_head=2)
    model, tokens = transformers.GPT2LMHeadModel(config).eval(), torch.tensor([[1, 2, 3]])
    ours = accelerated(model)
    with torch.no_grad():
        assert_close(ours(tokens).logits, model(tokens).logits)
    assert epilogues[2] == "gelu_tanh(acc + bias)"
    assert_close(gradients(ours, ours(tokens).logits), gradients(model, model(tokens).logits))
    report = tw.torch.report(ours)
    assert (len(report.linears), report.left) == (5, {})


def test_a_bias_gradient_is_summed_in_f32() -> None:
    layer = accelerated(nn.Linear(8, 3))
    with torch.autocast("cpu", torch.float16):
        y = layer(torch.zeros(100, 8))
    y.backward(torch.full_like(y, 1000))
    assert_equal(layer.bias.grad, torch.full((3,), 100000.0))
