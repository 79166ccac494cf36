#!/usr/bin/env python3
"""Multiplies two of GPT-2's tensors with `tilewright run` and compares with NumPy's f64 product.

    pip install numpy safetensors huggingface_hub
    python examples/real_weights.py prepare gpt2-f16.safetensors
    python examples/real_weights.py verify gpt2-f16.safetensors

Only `prepare` needs the network, and only `verify` needs Tilewright, so they can run on different machines.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

A, B = "wpe.weight", "h.0.mlp.c_fc.weight"  # 1024x768 position embeddings; the first MLP's 768x3072 weights.


def prepare(file: Path, model: Path | None, rows: int | None) -> int:
    if model is None:
        from huggingface_hub import hf_hub_download

        model = Path(hf_hub_download("openai-community/gpt2", "model.safetensors"))
    with safe_open(model, framework="numpy") as weights:
        a, b = (weights.get_tensor(name).astype(np.float16) for name in (A, B))
    save_file({A: a[:rows], B: b}, file)
    print(f"wrote {file}: {A} {a[:rows].shape} and {B} {b.shape}")
    return 0


def verify(file: Path, tilewright: str) -> int:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "c.npy"
        if status := subprocess.call([tilewright, "run", f"{file}:{A}", f"{file}:{B}", "-o", str(output)]):
            return status
        result = np.load(output)
    tensors = load_file(file)
    a, b = tensors[A].astype(np.float64), tensors[B].astype(np.float64)
    exact = a @ b
    rounded = exact.astype(np.float16)
    # Half an f16 step, and what f32 sums may lose before that one rounding.
    allowed = np.spacing(np.abs(rounded)).astype(np.float64) / 2 + 2.0**-19 * (np.abs(a) @ np.abs(b))
    wrong = np.count_nonzero(~(np.abs(result - exact) <= allowed))
    print(f"{wrong} of {exact.size} elements are further from the f64 product than rounding allows")
    print(f"{np.mean(result == rounded):.3%} equal the correctly rounded product")
    return 1 if wrong else 0


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    steps = parser.add_subparsers(dest="step", required=True)
    first = steps.add_parser("prepare", help="save the two tensors as f16")
    first.add_argument("file", type=Path)
    first.add_argument("--model", type=Path, help="GPT-2's model.safetensors (default: download it)")
    first.add_argument("--rows", type=int, help="keep only this many rows of A, for the simulator")
    second = steps.add_parser("verify", help="multiply them and compare")
    second.add_argument("file", type=Path)
    second.add_argument("--tilewright", default="build/tilewright", help="the program (default: %(default)s)")
    args = parser.parse_args()
    if args.step == "prepare":
        return prepare(args.file, args.model, args.rows)
    return verify(args.file, args.tilewright)


if __name__ == "__main__":
    sys.exit(main())
