#!/usr/bin/env python3
"""Whole models in transformers, on weights that stay packed: their speed, or what int8 activations cost them."""

import argparse
import statistics
import tempfile
import time
import timeit
from pathlib import Path

import quality
import torch
from transformers import AutoModelForCausalLM

import narrowcast as nc
from narrowcast.torch import Linear, from_pretrained

PROMPT, NEW_TOKENS, TURNS = 128, 24, 3


def quantize(folder: Path, scheme: str, work: str) -> Path:
    quality.run("quantize", "--no-sync", "--transformers-only", "--scheme", scheme, folder, Path(work, "codes"))
    return Path(work, "codes")


def tokens_a_second(model: torch.nn.Module) -> tuple[float, float]:
    """Of the prompt, and then of decoding."""
    start = time.perf_counter()
    step = model(torch.arange(PROMPT)[None], logits_to_keep=1)
    middle = time.perf_counter()
    for _ in range(NEW_TOKENS):
        step = model(step.logits.argmax(-1), past_key_values=step.past_key_values)
    return PROMPT / (middle - start), NEW_TOKENS / (time.perf_counter() - middle)


def speed(name: str, threads: int) -> None:
    torch.set_num_threads(threads)
    nc.set_num_threads(threads, awake=True)
    layer, x = Linear(nc.quantize(torch.ones(32, 32), "nvfp4")), torch.ones(1, 1, 32)
    for label, call in [("Linear", layer), ("torch's own", torch.nn.Linear(32, 32, bias=False))]:
        print(
            f"{label}: {min(timeit.repeat(lambda call=call: call(x), number=1000)) * 1e3:.1f} µs for a call on 32 by 32"
        )
    folder = quality.download(name)
    with tempfile.TemporaryDirectory() as work:
        models = {dtype: AutoModelForCausalLM.from_pretrained(folder, dtype=dtype) for dtype in ("bfloat16", "float32")}
        models["nvfp4"] = from_pretrained(quantize(folder, "nvfp4", work))
    turns = [{label: tokens_a_second(model) for label, model in models.items()} for _ in range(TURNS)]
    for label in models:
        prompt, decoding = (statistics.median(turn[label][part] for turn in turns) for part in (0, 1))
        print(f"{name}, {label}: {prompt:.0f} tokens a second in the prompt, and {decoding:.1f} in decoding")


def divergence(name: str, tokens: int) -> None:
    folder = quality.download(name)
    windows = quality.windows_of(folder, tokens)
    exact = quality.last_states(quality.load(folder), windows)
    for scheme in ["int8-row", "nvfp4", "int4-group", "mxfp4"]:
        with tempfile.TemporaryDirectory() as work:
            codes = quantize(folder, scheme, work)
            runs = [
                quality.last_states(from_pretrained(codes, activations=kind), windows) for kind in ("float", "int8")
            ]
        _, (_, floats), (_, rounded) = quality.losses_and_divergences([exact, *runs], windows)
        print(
            f"{name}, {scheme}: {floats:.4f} with float, {rounded:.4f} with int8, {rounded - floats:+.4f}", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "divergence"])
    parser.add_argument("models", nargs="*")
    parser.add_argument("--threads", type=int, default=1, help="for the speed")
    parser.add_argument("--tokens", type=int, default=5000, help="the least number to predict, for the divergence")
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    if args.what == "speed":
        for name in args.models or ["HuggingFaceTB/SmolLM2-360M-Instruct"]:
            speed(name, args.threads)
    else:
        for name in args.models or quality.MODELS:
            divergence(name, args.tokens)


if __name__ == "__main__":
    main()
