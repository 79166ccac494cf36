#!/usr/bin/env python3
"""Times one step of decoding in four of Llama-3-8B's layers, with int4 weights and with bf16. Needs a GPU.

Ours has int4 weights in groups of 128, under our backend. The peer has their values in bf16, under plain
torch.compile. Each step attends to a cache of 1,024 tokens, and runs in a CUDA graph.
"""

import copy
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from harness.record import command_line, record, timed
from harness.results import Row
from harness.timing import race
from torch import Tensor, nn

import tilewright as tw

LAYERS, WIDTH, HIDDEN, HEAD, SHARED_HEADS, CACHED, GROUP = 4, 4096, 14336, 128, 8, 1024, 128
ALLOWED_ERROR = 2.0  # Times that of Inductor or eager PyTorch, whichever has more.


class Int4Linear(nn.Module):
    """Rounds a layer's weight to int4, and leaves the rounded values in that layer too."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        groups = layer.weight.unflatten(1, (-1, GROUP))
        scales = groups.abs().amax(-1) / 7
        codes = (groups / scales[..., None] + 8).round().flatten(1).to(torch.uint8)
        self.weight = tw.quantized(codes, scales, format="int4", block=(1, GROUP))
        layer.weight.copy_(self.weight.dequantize(torch.bfloat16))

    def forward(self, x: Tensor) -> Any:
        return tw.matmul(x, self.weight.T)


class Layer(nn.Module):
    def __init__(self, batch: int) -> None:
        super().__init__()
        linear, shared = partial(nn.Linear, bias=False), SHARED_HEADS * HEAD
        self.q, self.k, self.v, self.o = (linear(WIDTH, n) for n in (WIDTH, shared, shared, WIDTH))
        self.gate, self.up, self.down = linear(WIDTH, HIDDEN), linear(WIDTH, HIDDEN), linear(HIDDEN, WIDTH)
        self.norm1, self.norm2 = (nn.RMSNorm(WIDTH, eps=1e-5) for _ in range(2))
        self.keys, self.values = (nn.Buffer(torch.randn(batch, SHARED_HEADS, CACHED, HEAD)) for _ in range(2))

    def forward(self, x: Tensor, turn: Tensor, position: Tensor) -> Any:
        def rotated(y: Tensor) -> Tensor:
            return y * turn[0] + torch.cat([-y[..., HEAD // 2 :], y[..., : HEAD // 2]], -1) * turn[1]

        h = self.norm1(x)
        q, k, v = (f(h).unflatten(-1, (-1, HEAD)).transpose(1, 2) for f in (self.q, self.k, self.v))
        self.keys[:, :, position], self.values[:, :, position] = rotated(k), v
        h = F.scaled_dot_product_attention(rotated(q), self.keys, self.values, enable_gqa=True)
        x = x + self.o(h.transpose(1, 2).flatten(2))
        h = self.norm2(x)
        return x + self.down(F.silu(self.gate(h)) * self.up(h))


class Layers(nn.Module):
    def __init__(self, batch: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Layer(batch) for _ in range(LAYERS))
        self.norm = nn.RMSNorm(WIDTH, eps=1e-5)
        angles = torch.outer(torch.arange(CACHED), 5e5 ** (-torch.arange(0, HEAD, 2) / HEAD)).repeat(1, 2)
        self.turns = nn.Buffer(torch.stack([angles.cos(), angles.sin()]))

    def forward(self, x: Tensor, position: Tensor) -> Any:
        for layer in self.layers:
            x = layer(x, self.turns[:, position], position)
        return self.norm(x)


def with_int4_weights(dense: Layers) -> Layers:
    model = copy.deepcopy(dense)
    for name, module in dense.named_modules():
        if isinstance(module, nn.Linear):
            model.set_submodule(name, Int4Linear(module))
    return model


@torch.no_grad()
def measure(batches: list[int]) -> Iterator[Row]:
    for batch in batches:
        torch.manual_seed(0)
        with torch.device("cuda"):
            dense = Layers(batch).bfloat16()
            x, position = torch.randn(batch, 1, WIDTH, dtype=torch.bfloat16), torch.tensor([CACHED - 1])
        ours = torch.compile(with_int4_weights(dense), backend="tilewright", fullgraph=True, dynamic=False)
        theirs = torch.compile(dense, fullgraph=True, dynamic=False)
        exact = copy.deepcopy(dense).float()(x.float(), position)
        error, *peers = (float((model(x, position) - exact).norm()) for model in (ours, theirs, dense))
        us = race({"ours": [partial(ours, x, position)], "torch": [partial(theirs, x, position)]})
        yield timed("int4 decoding", f"batch {batch}", us) | {
            "correct": error <= ALLOWED_ERROR * max(peers),
            "note": f"error {error / max(peers):.2f}x",
        }


def main() -> int:
    parser = command_line(__doc__)
    parser.add_argument("batches", nargs="*", type=int, default=[1, 16], help="by default 1 and 16")
    args = parser.parse_args()
    return record(measure(args.batches), args.json)


if __name__ == "__main__":
    sys.exit(main())
