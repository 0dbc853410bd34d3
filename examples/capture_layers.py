"""Saves the input, weights and output of real attention layers as .npy, for model_layers.cpp.

Needs torch and transformers, and downloads GPT-2 and SmolLM2-135M-Instruct.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModel, AutoTokenizer

TEXT = Path(__file__).parents[1].joinpath("LICENSE").read_text(encoding="utf-8")


def gpt2_parameters(attention: Any) -> dict[str, Tensor]:
    """Conv1D holds [in, out], with queries, keys and values side by side."""
    weights = *attention.c_attn.weight.chunk(3, 1), attention.c_proj.weight
    biases = *attention.c_attn.bias.chunk(3), attention.c_proj.bias
    names = "wq", "wk", "wv", "wo", "bq", "bk", "bv", "bo"
    return dict(zip(names, (*weights, *biases), strict=True))


def llama_parameters(attention: Any) -> dict[str, Tensor]:
    """Linear holds [out, in]."""
    return {f"w{name}": getattr(attention, f"{name}_proj").weight.T for name in "qkvo"}


def capture(model_name: str, folder: Path) -> None:
    """Writes the first, a middle and the last layer, each to a folder of its own."""
    model = AutoModel.from_pretrained(model_name, dtype=torch.float32).eval()
    is_gpt2 = model.config.model_type == "gpt2"
    layers = [block.attn for block in model.h] if is_gpt2 else [b.self_attn for b in model.layers]
    parameters = gpt2_parameters if is_gpt2 else llama_parameters

    def save(attention: Any, args: tuple[Tensor, ...], kwargs: Any, output: Any) -> None:
        x = args[0] if args else kwargs["hidden_states"]
        target = folder / f"{folder_prefix}-{layers.index(attention)}"
        target.mkdir(parents=True, exist_ok=True)
        for name, tensor in {"x": x, "y": output[0], **parameters(attention)}.items():
            np.save(target / name, tensor.detach().numpy())

    folder_prefix = "gpt2" if is_gpt2 else "smollm2"
    for number in (0, len(layers) // 2, -1):
        layers[number].register_forward_hook(save, with_kwargs=True)
    with torch.no_grad():
        model(**AutoTokenizer.from_pretrained(model_name)(TEXT, return_tensors="pt"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    capture("openai-community/gpt2", folder)
    capture("HuggingFaceTB/SmolLM2-135M-Instruct", folder)


if __name__ == "__main__":
    main()
