"""Checks a pretrained model, quantized by llmcompressor, against that tool's dequantized copy.

Only `prepare` needs the network and the tool, so `verify` can run on another machine.
"""

import argparse
from functools import partial
from pathlib import Path

import torch
import transformers as hf
from torch import Tensor

TEXT = (
    "The product of two matrices has as many rows as the first, and as many columns as the second. Each of "
    "its entries is a sum, which takes one row of the first matrix and one column of the second."
)


def prepare(folder: Path, name: str) -> None:
    from write_checkpoints import llmcompressor

    for kind in (hf.AutoModelForCausalLM, hf.AutoTokenizer):
        kind.from_pretrained(name).save_pretrained(folder / "original")
    llmcompressor(folder / "original", folder, "W4A16")


def error(x: Tensor, right: Tensor) -> float:
    return float((x - right).norm() / right.norm())


@torch.no_grad()
def verify(folder: Path) -> None:
    import tilewright as tw

    ours = tw.torch.from_pretrained(folder / "quantized", dtype=torch.float16)
    exact, dense = (
        hf.AutoModelForCausalLM.from_pretrained(folder / "dense", dtype=dtype).to(ours.device)
        for dtype in (torch.float32, torch.float16)
    )
    tokenizer = hf.AutoTokenizer.from_pretrained(folder / "quantized")
    tokens = tokenizer(TEXT, return_tensors="pt").input_ids.to(ours.device)
    # A small model magnifies its roundings, so each layer is also judged alone, on the inputs that it gets.
    errors = []

    def compare(name: str, layer: torch.nn.Module, inputs: tuple[Tensor], y: Tensor) -> None:
        errors.append(error(y, exact.get_submodule(name)(inputs[0].float())))

    for name, layer in ours.named_modules():
        if isinstance(layer, torch.nn.Linear):
            layer.register_forward_hook(partial(compare, name))
    for length in (8, tokens.shape[1]):
        right, *found = (model(tokens[:, :length]).logits.float() for model in (exact, ours, dense))
        our_error, dense_error = (error(x, right) for x in found)
        print(f"{length} tokens on {ours.device}: error {our_error:.1e}; the f16 copy's is {dense_error:.1e}")
        assert our_error <= 2 * dense_error
    print(f"the worst layer's error is {max(errors):.1e}")
    assert max(errors) < 2**-10
    for model in (ours, dense):
        print(repr(tokenizer.decode(model.generate(tokens[:, :8], max_new_tokens=12, do_sample=False)[0])))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["prepare", "verify"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="EleutherAI/pythia-14m")
    args = parser.parse_args()
    prepare(args.folder, args.model) if args.step == "prepare" else verify(args.folder)
