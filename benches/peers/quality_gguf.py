#!/usr/bin/env python3
"""What GGUF's recipes cost a language model, beside two of narrowcast's schemes, measured as in `quality.py`.

`GGML_SOURCE` names the folder `ggml` of llama.cpp's source, and `llama-imatrix` must be on the PATH. The importance is
measured on the end of the text, and the quality on its start.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

import gguf
import quality
import torch

import narrowcast as nc

SCHEMES = ["int8-row", "nvfp4"]
RECIPES = [("Q8_0", False), ("Q4_K_M", False), ("Q4_K_M", True), ("IQ4_XS", False), ("IQ4_XS", True)]


def convert(folder: Path, work: Path) -> tuple[Path, Path]:
    """The model as a GGUF file, and its importance."""
    plain, text, importance = work / "plain.gguf", work / "text.txt", work / "importance.gguf"
    text.write_text("\n".join(topics.values())[-30_000:])
    converter = Path(os.environ["GGML_SOURCE"]).with_name("convert_hf_to_gguf.py")
    subprocess.run([sys.executable, converter, folder, "--outfile", plain], check=True, capture_output=True)
    subprocess.run(["llama-imatrix", "-m", plain, "-f", text, "-o", importance], check=True, capture_output=True)
    return plain, importance


def with_values(folder: Path, plain: Path, quantized: Path) -> torch.nn.Module:
    """The model in transformers, with the matrices of `quantized`."""
    model, notes = quality.load(folder), nc.load_metadata(plain)
    kind = notes["general.architecture"]
    architecture = next(number for number, name in gguf.MODEL_ARCH_NAMES.items() if name == kind)
    names = gguf.get_tensor_name_map(architecture, notes[f"{kind}.block_count"])
    for name, weight in model.named_parameters():
        if weight.ndim == 2:
            stored = "output.weight" if name == "lm_head.weight" else names.get_name(name, [".weight"])
            # The converter reorders the rows of some matrices, so each is found by its values.
            places = {row.tobytes(): at for at, row in enumerate(nc.load(plain, stored).astype("f4"))}
            values = nc.dequantize(nc.load(quantized, stored), "float32")
            weight.copy_(torch.from_numpy(values[[places[row.tobytes()] for row in weight.detach().numpy()]]))
    return model


def models(folder: Path, work: Path) -> Iterator[tuple[str, Path, torch.nn.Module]]:
    """Each with its label and its file."""
    yield "unquantized", folder / "model.safetensors", quality.load(folder)
    for scheme in SCHEMES:
        quality.quantize(folder, scheme, values := work / scheme / "values")
        yield f"`{scheme}`", values.with_name("codes") / "model.safetensors", quality.load(values)
    plain, importance = convert(folder, work)
    for recipe, is_weighed in RECIPES:
        options, out = ["--imatrix", importance] * is_weighed, work / "out.gguf"
        quality.run("quantize", "--no-sync", "--force", "--scheme", recipe, *options, plain, out)
        yield f"`{recipe}`" + " with importance" * is_weighed, out, with_values(folder, plain, out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    # llama.cpp's converter cannot read Pythia's config as transformers 5 gives it.
    parser.add_argument("models", nargs="*", default=quality.MODELS[:1])
    parser.add_argument("--tokens", type=int, default=10_000, help="the least number of tokens to predict")
    args = parser.parse_args()
    torch.set_grad_enabled(False)
    print("| Model | Scheme or recipe | File, MB | Perplexity | KL divergence |\n" + "|---" * 5 + "|")
    for name in args.models:
        folder, rows, runs = quality.download(name), [], []
        windows = quality.windows_of(folder, args.tokens)
        with tempfile.TemporaryDirectory() as work:
            for label, file, model in models(folder, Path(work)):
                rows.append(["" if rows else name.split("/")[-1], label, f"{file.stat().st_size / 1e6:.0f}"])
                runs.append(quality.last_states(model, windows))
        for cells, (loss, divergence) in zip(rows, quality.losses_and_divergences(runs, windows), strict=True):
            print("|", " | ".join(cells), f"| {loss.exp():.2f} | {divergence:.4f} |", flush=True)


if __name__ == "__main__":
    main()
