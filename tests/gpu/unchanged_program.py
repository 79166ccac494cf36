#!/usr/bin/env python3
"""Checks PyTorch's and CuPy's products against NumPy's. It knows nothing of Tilewright, and needs a GPU.

Run it under `tilewright exec --all --report --`, whose report shows which calls were ours.
"""

import itertools

import cupy
import numpy as np
import torch

TOLERANCES = {"float16": 5e-4, "float32": 1e-6, "float64": 1e-14, "complex64": 1e-6, "complex128": 1e-14}
LIBRARIES = {
    "PyTorch": (lambda x: torch.from_numpy(x).cuda(), lambda x: x.cpu().numpy()),
    "CuPy": (cupy.asarray, cupy.asnumpy),
}


def random(draw: np.random.Generator, shape: tuple[int, ...], dtype: str) -> np.ndarray:
    x = draw.standard_normal(shape)
    return (x + 1j * draw.standard_normal(shape) if "complex" in dtype else x).astype(dtype)


draw = np.random.default_rng(0)
for (name, (send, fetch)), (dtype, tolerance) in itertools.product(LIBRARIES.items(), TOLERANCES.items()):
    for batch, m, n, k in [((), 640, 384, 256), ((), 257, 131, 67), ((5,), 96, 64, 128)]:
        a, b = random(draw, (*batch, m, k), dtype), random(draw, (*batch, n, k), dtype)
        exact = a.astype(np.complex128) @ b.conj().swapaxes(-1, -2)
        result = fetch(send(a) @ send(b).conj().swapaxes(-1, -2))
        error = np.linalg.norm(result - exact) / np.linalg.norm(exact)
        assert error < tolerance, (name, dtype, batch, m, n, k, error)
    print(f"{name} is right in {dtype}")
