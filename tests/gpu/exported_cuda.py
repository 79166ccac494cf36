#!/usr/bin/env python3
"""Compares exported CUDA, compiled by nvcc, with the PTX path. Needs an sm_90 GPU, nvcc and PyTorch.

Both run the same schedule on the same random operands, and must give the same bits, or the exit status is 1.
Their speeds are reported: each runs back to back in a CUDA graph, they take turns, and the median counts.
"""

import argparse
import ctypes
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch

import tilewright as tw

CALLS, ROUNDS = 10, 15
DTYPES = {
    "f32": torch.float32,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f64": torch.float64,
    "c64": torch.complex64,
    "c128": torch.complex128,
}
Call = Callable[[], object]


class Case(NamedTuple):
    name: str
    shape: tuple[int, int, int]
    dtype: str
    layout: str
    schedule: str
    epilogue: str = "acc"  # It may use `bias` and `residual`.
    formula: str = ""  # Its left operand is `x`, its right ones start with `w`, and each line is an output.
    widths: tuple[int, ...] = ()  # If each line has a product and a width of its own.

    def lines(self) -> dict[str, str]:
        return dict(re.findall(r"(\w+) = ([^;]*)", self.formula))


CASES = [
    Case("FMA", (4096, 4096, 2048), "f32", "nn", "fma"),
    Case("FMA, transposed", (4096, 4096, 2048), "f32", "nt", "fma"),
    Case("FMA, double-buffered", (4096, 4096, 2048), "f32", "nn", "double-buffered"),
    Case("mma.sync", (4096, 4096, 4096), "f16", "nn", "mma-pipelined"),
    Case("f64", (2048, 2048, 2048), "f64", "nn", "mma-pipelined,tile=128x128,loader=tma,blocks=1"),
    Case("c64", (2048, 2048, 1024), "c64", "nt", "fma"),
    Case("c128", (2048, 2048, 1024), "c128", "tn", "mma-pipelined"),
    Case("wgmma", (4096, 4096, 4096), "bf16", "nt", "wgmma,cluster=2x1"),
    Case(
        "wgmma, fused",
        (4096, 4096, 1024),
        "bf16",
        "nt",
        "wgmma,tile=128x128x64,pingpong=1",
        "gelu(acc + bias)",
    ),
    Case("wgmma, residual", (4096, 4096, 1024), "bf16", "nt", "wgmma,tile=128x128x64", "acc + residual"),
    Case(
        "few rows",
        (16, 6144, 4096),
        "bf16",
        "nt",
        "mma-pipelined,tile=48x16x256,warps=3x1,swap=1,loader=tma,stages=3,store=direct,blocks=1",
    ),
    Case("split-K", (256, 1024, 16384), "f16", "nn", "wgmma,split=8,reduce=workspace"),
    Case("repack", (4097, 4099, 2051), "bf16", "nn", "wgmma"),
    Case(
        "wgmma, deferred",
        (8192, 3072, 768),
        "bf16",
        "nt",
        "wgmma,tile=256x128x64,defer=1",
        "relu(acc + bias)",
    ),
    Case(
        "two outputs, row sum",
        (8192, 3072, 768),
        "bf16",
        "nt",
        "wgmma,tile=128x128x64",
        formula="pre = x @ w + bias; y = gelu(pre); squares = row_sum(y * y)",
    ),
    Case(
        "mma.sync, folds",
        (4000, 3000, 1024),
        "f16",
        "nn",
        "mma-pipelined,tile=128x128",
        formula="y = x @ w + residual; total = col_sum(y); soft = row_logsumexp(y)",
    ),
    Case(
        "q, k and v",
        (32, 6144, 4096),
        "bf16",
        "nt",
        "wgmma,tile=64x64",
        formula="q = x @ wq; k = x @ wk; v = x @ wv",
        widths=(4096, 1024, 1024),
    ),
]


class Export:
    """A case's CUDA file, compiled as its own first lines say."""

    def __init__(self, case: Case, program: str, stem: Path) -> None:
        source, library = stem.with_suffix(".cu"), stem.with_suffix(".so")
        m, n, k = case.shape
        problem = [
            f"{m}x{'+'.join(map(str, case.widths)) or n}x{k}",
            "--dtype",
            case.dtype,
            "--layout",
            case.layout,
        ]
        choices = ["--formula", case.formula] if case.formula else ["--epilogue", case.epilogue]
        choices += ["--schedule", case.schedule]
        subprocess.run([program, "compile", *problem, *choices, "--emit", "cuda", "-o", source], check=True)
        self.text = source.read_text()
        nvcc = re.findall(r"Compile with: (.*)", self.text)[0].split()
        subprocess.run([*nvcc, "-shared", "-Xcompiler", "-fPIC", source, "-o", library], check=True)
        self.library = ctypes.CDLL(str(library))

    def call(self, name: str, result: type, values: dict[str, int]) -> Any:
        """Calls a function, all of whose parameters are 64 bits wide, with the values that they name."""
        parameters = re.findall(rf"\b{name}\(([^)]*)\)", self.text)[0].split(",")
        function = getattr(self.library, name)
        function.restype = result
        return function(*(ctypes.c_int64(values[parameter.split()[-1]]) for parameter in parameters))

    def launcher(self, case: Case, tensors: dict[str, torch.Tensor]) -> Call:
        values = dict(zip("mnk", case.shape, strict=True))
        values |= {f"n{i + 1}": width for i, width in enumerate(case.widths)}
        if "tilewright_workspace_bytes" in self.text:
            size = self.call("tilewright_workspace_bytes", ctypes.c_int64, values)
            tensors = {**tensors, "workspace": torch.empty(1, size, dtype=torch.uint8, device="cuda")}
        for name, tensor in tensors.items():
            values[f"{name}_row_stride"], values[f"{name}_col_stride"] = tensor.stride()

        def launch() -> None:
            addresses = {name: tensor.data_ptr() for name, tensor in tensors.items()}
            arguments = {**values, **addresses, "stream": torch.cuda.current_stream().cuda_stream}
            if error := self.call("tilewright_matmul", ctypes.c_char_p, arguments):
                raise RuntimeError(f"{case.name}: {error.decode()}")

        return launch


def median_us(*calls: Call) -> list[float]:
    graphs = [torch.cuda.CUDAGraph() for _ in calls]
    for graph, call in zip(graphs, calls, strict=True):
        with torch.cuda.graph(graph):
            for _ in range(CALLS):
                call()

    def replay_us(graph: torch.cuda.CUDAGraph) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1000 / CALLS

    rounds = [[replay_us(graph) for graph in graphs] for _ in range(ROUNDS + 1)]
    return [statistics.median(times) for times in zip(*rounds[1:], strict=True)]


def random(case: Case, rows: int, cols: int, layout: str = "n") -> torch.Tensor:
    if layout == "t":
        return random(case, cols, rows).T
    return torch.randn(rows, cols, device="cuda", dtype=DTYPES[case.dtype])


def make_outputs(case: Case) -> dict[str, torch.Tensor]:
    """Matrices of noise, so that two sets differ wherever either is not written."""
    m, n, _ = case.shape
    lines = case.lines() or {"out": ""}
    outputs = {}
    for (name, line), width in zip(lines.items(), case.widths or [n] * len(lines), strict=True):
        shape = (m, 1) if line.startswith("row_") else (1, width) if line.startswith("col_") else (m, width)
        outputs[name] = random(case, *shape) if shape == (m, width) else random(case, *shape).float()
    return outputs


def compare(case: Case, export: Export) -> bool:
    """Prints a row, and returns whether the bits are the same."""
    m, n, k = case.shape
    names = re.findall(r"@ (\w+)", case.formula) or ["b"]
    a = random(case, m, k, case.layout[0])
    rights = {
        name: random(case, k, width, case.layout[1])
        for name, width in zip(names, case.widths or [n], strict=True)
    }
    text = case.formula or case.epilogue
    inputs = {name: random(case, rows, n) for name, rows in (("bias", 1), ("residual", m)) if name in text}
    from_ptx, from_cuda = make_outputs(case), make_outputs(case)
    exported = {f"{name}_in": tensor for name, tensor in inputs.items()}
    if case.formula:
        exported |= {"x_left": a} | {f"{name}_right": tensor for name, tensor in rights.items()}
        exported |= {f"{name}_out": tensor for name, tensor in from_cuda.items()}
    else:
        exported |= {"a": a, **rights, **from_cuda}
    outputs = {name: tensor.squeeze() for name, tensor in from_ptx.items()}

    def through_ptx() -> object:
        if case.formula:
            return tw.compute(case.formula, {"x": a, **rights, **inputs}, outputs, schedule=case.schedule)
        return tw.matmul(
            a, rights["b"], epilogue=case.epilogue, inputs=inputs, out=outputs["out"], schedule=case.schedule
        )

    calls = (through_ptx, export.launcher(case, exported))
    for call in calls:
        call()
    same = all(
        torch.equal(x.view(torch.uint8), from_cuda[name].view(torch.uint8)) for name, x in from_ptx.items()
    )
    ptx_us, cuda_us = median_us(*calls)
    bits = "same" if same else "DIFFER"
    print(f"{case.name:22} {bits:6} {ptx_us:9.1f} {cuda_us:9.1f} {ptx_us / cuda_us:6.3f}", flush=True)
    return same


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tilewright", default="build/tilewright", help="the program that exports")
    program = parser.parse_args().tilewright
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        pending = [pool.submit(Export, case, program, Path(folder, str(i))) for i, case in enumerate(CASES)]
        print(f"{torch.cuda.get_device_name()}; speed is that of the export over that of the PTX path")
        exports = [export.result() for export in pending]
    print(f"{'case':22} {'bits':6} {'PTX us':>9} {'CUDA us':>9} {'speed':>6}")
    verdicts = [compare(case, export) for case, export in zip(CASES, exports, strict=True)]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
