#!/usr/bin/env python3
"""What each way of quantizing costs a language model: the weights' error, perplexity and KL divergence.

The command quantizes each model and dequantizes it again, and transformers runs the result in float32. The text is the
part of Python's language reference that comes with the interpreter.
"""

import argparse
import re
import subprocess
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

COMMAND = Path(__file__).resolve().parents[2] / "target/release/narrowcast"
MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "EleutherAI/pythia-160m"]
WAYS = ["nvfp4", "nvfp4 --scale-rule search", "int4-group", "int4-group --scale-rule search"]
WINDOW = 512


def run(*arguments: object) -> str:
    return subprocess.run([COMMAND, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def last_states(folder: Path, windows: torch.Tensor) -> tuple[list[torch.Tensor], torch.nn.Module]:
    """What the head takes for each window, and the head. The logits themselves would fill the memory."""
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    return [
        model.base_model(window[None]).last_hidden_state[0, :-1] for window in windows
    ], model.get_output_embeddings()


def measure(name: str, tokens: int) -> None:
    folder = Path(snapshot_download(name, allow_patterns=["*.json", "merges.txt", "model.safetensors"]))
    text = AutoTokenizer.from_pretrained(folder)("\n".join(topics.values()), return_tensors="pt").input_ids[0]
    windows = text[: tokens // WINDOW * WINDOW].view(-1, WINDOW)
    expected, expected_head = last_states(folder, windows)

    def report(way: str, error: str, states: list[torch.Tensor], head: torch.nn.Module) -> None:
        sums = torch.zeros(2, dtype=torch.float64)
        for window, own, other in zip(windows, states, expected, strict=True):
            logs, expected_logs = head(own).log_softmax(-1), expected_head(other).log_softmax(-1)
            sums[0] -= logs.gather(1, window[1:, None]).mean()
            sums[1] += (expected_logs.exp() * (expected_logs - logs)).sum(-1).mean()
        loss, divergence = sums / len(windows)
        print(f"| {name} | {way} | {error} | {loss.exp():.2f} | {divergence:.4f} |", flush=True)

    report("unquantized", "", expected, expected_head)
    for way in WAYS:
        with tempfile.TemporaryDirectory() as work:
            printed = run("quantize", "--no-sync", "--scheme", *way.split(), folder, f"{work}/codes")
            run("dequantize", "--no-sync", "--to", "f32", f"{work}/codes", f"{work}/values")
            report(way, re.findall(r"([\d.]+%) in all", printed)[0], *last_states(Path(work, "values"), windows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--tokens", type=int, default=16384)
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    print("| Model | Scheme | RMS error | Perplexity | KL divergence |\n|---|---|---|---|---|")
    for name in args.models:
        measure(name, args.tokens)


if __name__ == "__main__":
    main()
