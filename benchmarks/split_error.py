#!/usr/bin/env python3
"""Prints the error of f32 products against f64, ours beside cuBLAS's, as a Markdown table. Needs a GPU."""

from collections.abc import Callable

import torch
from torch import Tensor

import tilewright as tw


def normal(rows: int, cols: int) -> Tensor:
    return torch.randn(rows, cols, device="cuda")


def positive(rows: int, cols: int) -> Tensor:
    return torch.rand(rows, cols, device="cuda")


def scaled(rows: int, cols: int) -> Tensor:
    """Each element has its own exponent, from -20 to 20."""
    return normal(rows, cols) * torch.exp2(positive(rows, cols) * 40 - 20)


def errors(make: Callable[[int, int], Tensor], size: int, k: int) -> list[float]:
    """Relative, in the Frobenius norm: of cuBLAS, of split and of fma."""
    a, b = make(size, k), make(k, size)
    exact = a.double() @ b.double()
    results = (a @ b, tw.matmul(a, b, precision="split"), tw.matmul(a, b, precision="fma"))
    return [float((result - exact).norm() / exact.norm()) for result in results]


def main() -> None:
    torch.manual_seed(0)
    torch.backends.cuda.matmul.allow_tf32 = False
    depths = (32, 256, 4096, 65536)
    print(f"{torch.cuda.get_device_name()}; cuBLAS / split / fma, in units of 1e-7\n")
    print("| Data | M = N |" + "".join(f" K = {k:,} |" for k in depths))
    print("|---" * (2 + len(depths)) + "|")
    for make in (normal, positive, scaled):
        for size in (2048, 256):
            cells = (" / ".join(f"{error * 1e7:.1f}" for error in errors(make, size, k)) for k in depths)
            print(f"| {make.__name__} | {size:,} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
