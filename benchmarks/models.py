#!/usr/bin/env python3
"""Checks and times Hugging Face models after `accelerate`, in bf16 with random weights. Needs a GPU.

Outputs and gradients are compared with those of an f32 copy, beside the original's. The forward pass on 4,096
tokens is then timed by the wall clock against eager PyTorch and torch.compile, which take turns.
"""

import argparse
import copy
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from typing import Any

import torch
import transformers
from torch import Tensor, nn

import tilewright as tw

# Each model's configuration, and the shape of its batch of tokens.
MODELS: dict[str, tuple[Any, tuple[int, int]]] = {
    "bert-base": (transformers.BertConfig(), (8, 512)),
    "llama-3-8b-4-layers": (
        transformers.LlamaConfig(
            vocab_size=128256,
            hidden_size=4096,
            intermediate_size=14336,
            num_hidden_layers=4,
            num_attention_heads=32,
            num_key_value_heads=8,
            max_position_embeddings=8192,
            use_cache=False,
        ),
        (2, 2048),
    ),
}
ALLOWED_ERROR = 2.0  # Times the original's, in each tensor.
CALLS, ROUNDS = 4, 15


def results(model: nn.Module, tokens: Tensor) -> dict[str, Tensor]:
    """The output without gradients, which is the fused pass, and each parameter's gradient."""
    with torch.no_grad():
        output = model(tokens).last_hidden_state
    direction = torch.randn(output.shape, generator=torch.Generator().manual_seed(0)).to(output.device)
    (model(tokens).last_hidden_state * direction).sum().backward()
    gradients = {name: p.grad for name, p in model.named_parameters() if p.grad is not None}
    model.zero_grad()
    return {"output": output} | gradients


def matches(original: nn.Module, ours: nn.Module, tokens: Tensor) -> bool:
    exact = results(copy.deepcopy(original).float(), tokens)
    their_error, our_error = (
        {name: (x - exact[name]).norm().item() for name, x in results(model, tokens).items()}
        for model in (original, ours)
    )
    for label, names in (("output", ["output"]), ("gradients", list(exact)[1:])):
        norm = torch.stack([exact[name].norm() for name in names]).norm().item()
        theirs, mine = (sum(e[name] ** 2 for name in names) ** 0.5 / norm for e in (their_error, our_error))
        print(f"  {label}: relative error against f32 {mine:.2e}; the original's {theirs:.2e}")
    wrong = [name for name in exact if not our_error[name] <= ALLOWED_ERROR * their_error[name]]
    print(
        f"  {len(wrong)} of {len(exact)} tensors have over {ALLOWED_ERROR:g} times the original's error",
        *wrong,
    )
    return not wrong


def burst_ms(model: Callable[[Tensor], object], tokens: Tensor) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(CALLS):
        model(tokens)
    torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e3 / CALLS


@torch.no_grad()
def race(contenders: Mapping[str, Callable[[Tensor], object]], tokens: Tensor) -> None:
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for turn in range(ROUNDS + 1):  # The first compiles.
        for name in list(contenders)[:: 1 if turn % 2 else -1]:
            times[name].append(burst_ms(contenders[name], tokens))
    medians = {name: statistics.median(found[1:]) for name, found in times.items()}
    for name, ms in medians.items():
        print(f"  {name:28} {ms:7.3f} ms  {medians['eager'] / ms:5.3f}x eager", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=MODELS, help="only this one")
    parser.add_argument(
        "--compile",
        choices=["none", "original", "both"],
        default="original",
        help="which models also to time under torch.compile (default: %(default)s)",
    )
    args = parser.parse_args()
    print(
        torch.cuda.get_device_name(), "PyTorch", torch.__version__, "transformers", transformers.__version__
    )
    all_match = True
    for name in [args.model] if args.model else MODELS:
        config, shape = MODELS[name]
        torch.manual_seed(0)
        with torch.device("cuda"):
            original = transformers.AutoModel.from_config(config, dtype=torch.bfloat16).eval()
            tokens = torch.randint(config.vocab_size, shape)
        ours = copy.deepcopy(original)
        print(f"{name}, {shape[0]} x {shape[1]} tokens:", str(tw.torch.accelerate(ours)).splitlines()[0])
        all_match &= matches(original, ours, tokens)
        contenders = {"eager": original, "accelerate": ours}
        if args.compile != "none":
            contenders["torch.compile"] = torch.compile(original, dynamic=False)
        if args.compile == "both":
            contenders["accelerate, torch.compile"] = torch.compile(ours, dynamic=False)
        race(contenders, tokens)
    return 0 if all_match else 1


if __name__ == "__main__":
    sys.exit(main())
