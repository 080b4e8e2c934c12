#!/usr/bin/env python3
"""Races the search for NVFP4's scales against llm-compressor's, on one thread and on some weights of SmolLM2.

llm-compressor pins other versions of torch's neighbours, so it is not in requirements.txt. `.ci/servers` installs it.
Its observer only finds the scales, whereas narrowcast's time includes writing the codes.
"""

import time
from collections.abc import Callable

import torch
from compressed_tensors.quantization import fake_quantize, preset_name_to_scheme
from huggingface_hub import hf_hub_download
from llmcompressor.observers import Observer
from safetensors.torch import load_file

import narrowcast as nc

ARGS = preset_name_to_scheme("NVFP4A16", []).weights
# What finds the scales of a weight, and what gives the values that those leave.
Contender = tuple[Callable[[torch.Tensor], object], Callable[..., torch.Tensor]]


def observe(x: torch.Tensor) -> dict[str, torch.Tensor]:
    return Observer.load_from_registry("nvfp4_expanded_mse", base_name="weight", args=ARGS)(x).get_qparams()


def apply_observed(x: torch.Tensor, found: dict[str, torch.Tensor]) -> torch.Tensor:
    return fake_quantize(x.float(), found["scale"], found["zero_point"], ARGS, global_scale=found["global_scale"])


CONTENDERS: dict[str, Contender] = {
    "narrowcast": (
        lambda x: nc.quantize(x, "nvfp4", scale_rule="search"),
        lambda _, q: nc.dequantize(q, torch.float32),
    ),
    "llm-compressor": (observe, apply_observed),
}


def main() -> None:
    torch.set_num_threads(1)
    nc.set_num_threads(1)
    model = load_file(hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "model.safetensors"))
    weights = [x for name, x in model.items() if ".layers.10." in name and x.ndim == 2]
    count, energy = sum(x.numel() for x in weights), sum(x.double().square().sum() for x in weights)
    for name, (search, values) in CONTENDERS.items():
        times = []
        for _ in range(3):
            start = time.perf_counter()
            found = list(map(search, weights))
            times.append(time.perf_counter() - start)
        error = sum((values(x, own) - x.double()).square().sum() for x, own in zip(weights, found, strict=True))
        print(f"{name:15} {count / min(times) / 1e6:7.2f} M weights/s, RMS error {(error / energy) ** 0.5:.2%}")


if __name__ == "__main__":
    main()
