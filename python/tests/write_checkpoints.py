"""Has the formats' own tools write NAME/quantized, and its dequantized copy NAME/dense, in a folder."""

import shutil
import sys
from pathlib import Path
from typing import Any

import torch
import transformers as hf
from auto_round import AutoRound
from checkpoints import SIZES
from llmcompressor import oneshot
from llmcompressor.modifiers.quantization import QuantizationModifier
from tokenizers import Tokenizer, models


def auto_round(source: Path, folder: Path, scheme: str, format: str, **options: Any) -> None:
    # That mode serves only some formats, and rounds a few codes otherwise.
    options["disable_model_free"] = True
    for name, kind in [("quantized", format), ("dense", "fake")]:
        tool = AutoRound(str(source), scheme=scheme, iters=0, disable_opt_rtn=True, **options)
        tool.quantize_and_save(str(folder / "scratch"), format=kind)
        shutil.move(next((folder / "scratch").rglob("config.json")).parent, folder / name)
    shutil.copy(source / "config.json", folder / "dense")  # Its own would ask for quantized activations.


def llmcompressor(source: Path, folder: Path, scheme: str) -> None:
    recipe = QuantizationModifier(targets="Linear", scheme=scheme, ignore=["lm_head"])
    model = hf.AutoModelForCausalLM.from_pretrained(source)
    oneshot(model=model, recipe=recipe, output_dir=str(folder / "quantized"))
    options = {"quantization_config": hf.CompressedTensorsConfig(dequantize=True)}
    values = hf.AutoModelForCausalLM.from_pretrained(folder / "quantized", **options).state_dict()
    dense = hf.AutoModelForCausalLM.from_pretrained(source)
    # The head is not quantized, and the tool loses one that is stored by another name.
    del values["lm_head.weight"]
    dense.load_state_dict({key: values.get(key, own) for key, own in dense.state_dict().items()})
    dense.save_pretrained(folder / "dense")


def main(folder: Path) -> None:
    torch.manual_seed(0)
    sizes = SIZES | {"hidden_size": 128, "intermediate_size": 256, "head_dim": 64, "num_key_value_heads": 2}
    experts = {"num_experts": 3, "num_experts_per_tok": 3, "moe_intermediate_size": 128}
    llama, mixture = folder / "llama", folder / "mixture"
    for path, config in [(llama, hf.LlamaConfig(**sizes)), (mixture, hf.Qwen3MoeConfig(**sizes, **experts))]:
        hf.AutoModelForCausalLM.from_config(config, dtype=torch.float16).save_pretrained(path)
        tokenizer = Tokenizer(models.WordLevel({"a": 0}, "a"))
        hf.PreTrainedTokenizerFast(tokenizer_object=tokenizer).save_pretrained(path)

    auto_round(llama, folder / "gptq", "W4A16", "auto_gptq")
    auto_round(llama, folder / "gptq-zeros", "W4A16", "auto_gptq", sym=False)
    auto_round(llama, folder / "awq", "W4A16", "auto_awq", sym=False)
    auto_round(llama, folder / "fp8", "FP8_BLOCK", "fp8")
    for scheme in ("W4A16", "W4A16_ASYM", "W8A16", "NVFP4A16", "MXFP4A16", "FP8_BLOCK", "FP8_DYNAMIC"):
        llmcompressor(llama, folder / scheme, scheme)
    llmcompressor(mixture, folder / "experts", "W4A16")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
