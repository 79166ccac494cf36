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
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
Call = Callable[[], object]


class Case(NamedTuple):
    name: str
    shape: tuple[int, int, int]
    dtype: str
    layout: str
    schedule: str
    epilogue: str = "acc"  # It may use `bias` and `residual`.


CASES = [
    Case("FMA", (4096, 4096, 2048), "f32", "nn", "fma"),
    Case("FMA, transposed", (4096, 4096, 2048), "f32", "nt", "fma"),
    Case("FMA, double-buffered", (4096, 4096, 2048), "f32", "nn", "double-buffered"),
    Case("mma.sync", (4096, 4096, 4096), "f16", "nn", "mma-pipelined"),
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
    Case("split-K", (256, 1024, 16384), "f16", "nn", "wgmma,split=8,reduce=workspace"),
    Case("repack", (4097, 4099, 2051), "bf16", "nn", "wgmma"),
]


class Export:
    """A case's CUDA file, compiled as its own first lines say."""

    def __init__(self, case: Case, program: str, stem: Path) -> None:
        source, library = stem.with_suffix(".cu"), stem.with_suffix(".so")
        problem = ["x".join(map(str, case.shape)), "--dtype", case.dtype, "--layout", case.layout]
        choices = ["--epilogue", case.epilogue, "--schedule", case.schedule]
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
        if "tilewright_workspace_bytes" in self.text:
            size = self.call("tilewright_workspace_bytes", ctypes.c_int64, values)
            tensors = {**tensors, "workspace": tensors["a"].new_empty(1, size, dtype=torch.uint8)}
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


def compare(case: Case, export: Export) -> bool:
    """Prints a row, and returns whether the bits are the same."""

    def random(rows: int, cols: int, layout: str = "n") -> torch.Tensor:
        if layout == "t":
            return random(cols, rows).T
        return torch.randn(rows, cols, device="cuda", dtype=DTYPES[case.dtype])

    m, n, k = case.shape
    a, b = random(m, k, case.layout[0]), random(k, n, case.layout[1])
    from_ptx, from_cuda = random(m, n), random(m, n)  # They differ wherever either is not written.
    inputs = {name: random(rows, n) for name, rows in (("bias", 1), ("residual", m)) if name in case.epilogue}
    exported_inputs = {f"{name}_in": tensor for name, tensor in inputs.items()}
    calls = (
        lambda: tw.matmul(a, b, epilogue=case.epilogue, inputs=inputs, out=from_ptx, schedule=case.schedule),
        export.launcher(case, {"a": a, "b": b, "out": from_cuda, **exported_inputs}),
    )
    for call in calls:
        call()
    same = torch.equal(from_ptx.view(torch.uint8), from_cuda.view(torch.uint8))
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
