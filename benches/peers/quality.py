#!/usr/bin/env python3
"""What each scheme costs a language model: its bits per weight, the weights' error, perplexity and KL divergence.

The command quantizes each model and dequantizes it again, and transformers runs the result in float32. The text is the
part of Python's language reference that comes with the interpreter. It prints the table of docs/choosing.md.
"""

import argparse
import json
import math
import subprocess
import tempfile
from pathlib import Path
from pydoc_data.topics import topics

import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer

COMMAND = Path(__file__).resolve().parents[2] / "target/release/narrowcast"
MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "EleutherAI/pythia-160m"]
EIGHT_BITS = ["int8-row", "fp8-tensor", "fp8-row", "fp8-block", "mxfp8"]
FOUR_BITS = ["nvfp4", "nvfp4 --scale-rule plain", "int4-group", "int4-group --scale-rule plain", "mxfp4"]
WINDOW = 512
States = tuple[list[torch.Tensor], torch.nn.Module]


def run(*arguments: object) -> str:
    return subprocess.run([COMMAND, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True).stdout


def download(name: str) -> Path:
    return Path(snapshot_download(name, allow_patterns=["*.json", "merges.txt", "model.safetensors"]))


def windows_of(folder: Path, tokens: int) -> torch.Tensor:
    """Enough of the text to predict so many tokens. The first of each window is not predicted."""
    text = AutoTokenizer.from_pretrained(folder)("\n".join(topics.values()), return_tensors="pt").input_ids[0]
    count = math.ceil(tokens / (WINDOW - 1))
    return text[: count * WINDOW].view(count, WINDOW)


def load(folder: Path) -> torch.nn.Module:
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def last_states(model: torch.nn.Module, windows: torch.Tensor) -> States:
    """What the head takes for each window, and the head. The logits themselves would fill the memory."""
    states = [model.base_model(window[None], use_cache=False).last_hidden_state[0, :-1] for window in windows]
    return states, model.get_output_embeddings()


def quantize(folder: Path, way: str, values: Path) -> list[str]:
    """Leaves the dequantized model in `values`. Returns the bits per quantized weight, and the weights' error."""
    codes = values.with_name("codes")
    report = json.loads(
        run("quantize", "--json", "--no-sync", "--transformers-only", "--scheme", *way.split(), folder, codes)
    )
    run("dequantize", "--no-sync", "--to", "f32", codes, values)
    weights = [row for row in report["tensors"] if row["action"] == "quantize"]
    bits = 8 * sum(row["output_bytes"] for row in weights) / sum(math.prod(row["shape"]) for row in weights)
    return [f"{bits:.2f}", f"{report['summary']['relative_error']:.2%}"]


def losses_and_divergences(runs: list[States], windows: torch.Tensor) -> torch.Tensor:
    """For each run, the mean of its loss and of its divergence from the first."""
    sums = torch.zeros(len(runs), 2, dtype=torch.float64)
    for index, window in enumerate(windows):
        for number, (states, head) in enumerate(runs):
            logs = head(states[index]).log_softmax(-1)
            if number == 0:
                expected_logs, expected = logs, logs.exp()
            sums[number, 0] -= logs.gather(1, window[1:, None]).mean()
            sums[number, 1] += (expected * (expected_logs - logs)).sum(-1).mean()
    return sums / len(windows)


def measure(name: str, tokens: int) -> dict[str, list[str]]:
    """The cells of each row."""
    folder = download(name)
    windows = windows_of(folder, tokens)
    rows, runs = {"unquantized": ["16", ""]}, [last_states(load(folder), windows)]
    for way in EIGHT_BITS + FOUR_BITS:
        with tempfile.TemporaryDirectory() as work:
            rows[f"`{way}`"] = quantize(folder, way, Path(work, "values"))
            runs.append(last_states(load(Path(work, "values")), windows))
    for cells, (loss, divergence) in zip(rows.values(), losses_and_divergences(runs, windows), strict=True):
        cells += [f"{loss.exp():.2f}", f"{divergence:.4f}"]
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS)
    parser.add_argument("--tokens", type=int, default=50_000, help="the least number of tokens to predict")
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    print("| Model | Scheme | Bits per weight | Relative error | Perplexity | KL divergence |\n" + "|---" * 6 + "|")
    for name in args.models:
        for number, (way, cells) in enumerate(measure(name, args.tokens).items()):
            print("|", " | ".join(["" if number else name.split("/")[-1], way, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
