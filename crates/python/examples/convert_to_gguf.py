"""Converts a Llama-like model from Hugging Face to a GGUF file, in which narrowcast quantizes the weights.

    pip install gguf safetensors
    python convert_to_gguf.py SmolLM2-135M-Instruct smol.gguf Q4_K

Every matrix whose rows allow it gets the one format. The model must have a byte-level BPE tokenizer.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from safetensors.numpy import load_file

import narrowcast as nc

# For a matrix whose rows are not whole blocks of 256. llama-quantize makes these choices too, except under --pure.
FALLBACKS = {"Q2_K": "Q4_0", "Q3_K": "Q4_0", "Q4_K": "Q5_0", "Q5_K": "Q5_1", "Q6_K": "Q8_0", "IQ4_XS": "IQ4_NL"}


def describe(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer: gguf.GGUFWriter, folder: Path, splitter: str) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    numbers = tokenizer["model"]["vocab"] | added
    tokens = sorted(numbers, key=numbers.__getitem__)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(splitter)
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in added else gguf.TokenType.NORMAL for token in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def pair_rotated_rows(weight: np.ndarray, heads: int) -> np.ndarray:
    """transformers rotates each row of a head with the one half a head away, and llama.cpp with its neighbour."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def add_weight(writer: gguf.GGUFWriter, name: str, weight: np.ndarray, format: str) -> None:
    if weight.ndim == 1:
        writer.add_tensor(name, nc.cast(weight, "float32"))
    elif format == "BF16":
        writer.add_tensor(name, nc.cast(weight, "bfloat16").view("uint8"), raw_dtype=gguf.GGMLQuantizationType.BF16)
    else:
        if weight.shape[1] % nc.gguf.FORMATS[format].elements:
            format = FALLBACKS.get(format, format)
        writer.add_tensor(name, nc.gguf.quantize(weight, format), raw_dtype=gguf.GGMLQuantizationType[format])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="a folder with config.json, tokenizer.json and safetensors files")
    parser.add_argument("output", type=Path)
    parser.add_argument("format", choices=[*nc.gguf.FORMATS, "BF16"])
    parser.add_argument(
        "--splitter", default="smollm", help="llama.cpp's name for the way that text is split into words"
    )
    args = parser.parse_args()

    config = json.loads((args.model / "config.json").read_text())
    if config["model_type"] != "llama" or config.get("rope_scaling"):
        parser.error("this example converts only the architecture llama, without rope_scaling")
    writer = gguf.GGUFWriter(args.output, "llama")
    describe(writer, config)
    add_tokenizer(writer, args.model, args.splitter)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for shard in sorted(args.model.glob("model*.safetensors")):
        for name, weight in load_file(shard).items():
            if rotated := heads.get(name.split(".")[-2]):
                weight = pair_rotated_rows(weight, rotated)
            add_weight(writer, names.get_name(name, try_suffixes=[".weight"]), weight, args.format)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
