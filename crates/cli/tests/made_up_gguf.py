"""Made-up models as GGUF files, and importance files for them in both formats."""

import struct

import gguf
import numpy as np


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def shapes_of(architecture, layers, width, inner, shared_heads, experts, is_tied, vocabulary):
    yield "token_embd", (vocabulary, width)
    keys, stack = width // 8 * shared_heads, (experts,) if experts else ()
    for layer in range(layers):
        if architecture == "falcon":
            own = {"attn_qkv": (width + 2 * keys, width), "ffn_up": (inner, width), "ffn_down": (width, inner)}
        else:
            mlp = {"ffn_gate": (inner, width), "ffn_up": (inner, width), "ffn_down": (width, inner)}
            own = {"attn_q": (width, width), "attn_k": (keys, width), "attn_v": (keys, width), "ffn_norm": (width,)}
            own |= {name + "_exps" * bool(experts): stack + shape for name, shape in mlp.items()}
            own |= {"ffn_gate_inp": (experts, width)} if experts else {}
        own |= {"attn_norm": (width,), "attn_output": (width, width)}
        yield from ((f"blk.{layer}.{name}", shape) for name, shape in own.items())
    yield "output_norm", (width,)
    if not is_tied:
        yield "output", (vocabulary, width)


def write_model(
    path, architecture="llama", layers=4, width=256, inner=256, shared_heads=2, experts=0, is_tied=False, vocabulary=259
):
    """It has eight heads, and a token for each byte."""
    writer, rng = gguf.GGUFWriter(path, architecture), np.random.default_rng(0)
    writer.add_block_count(layers)
    writer.add_context_length(512)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(inner)
    writer.add_head_count(8)
    writer.add_head_count_kv(shared_heads)
    writer.add_rope_dimension_count(width // 8)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_layer_norm_eps(1e-5)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    if experts:
        writer.add_expert_count(experts)
        writer.add_expert_used_count(2)
    rest = vocabulary - 259
    writer.add_tokenizer_model("llama")
    writer.add_token_list(["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), *map(str, range(rest))])
    writer.add_token_types([2, 3, 3] + [6] * 256 + [1] * rest)
    # Large models repeat these values.
    values = (rng.standard_t(5, 1 << 24) / 30).astype("f2")
    for name, shape in shapes_of(architecture, layers, width, inner, shared_heads, experts, is_tied, vocabulary):
        start, len = rng.integers(1 << 20), np.prod(shape)
        x = (values[start : start + len] if len < 15 << 20 else np.resize(values, len)).reshape(shape)
        is_small = x.ndim == 1 or "gate_inp" in name
        writer.add_tensor(f"{name}.weight", x.astype("f4") + (x.ndim == 1) if is_small else x)
    finish(writer)
    return path


def write_importance(model, path):
    """A path that does not end in .gguf gets the older format. The last expert of each stack was never chosen."""
    rng, entries = np.random.default_rng(1), {}
    for tensor in gguf.GGUFReader(model).tensors:
        if tensor.name.startswith("blk.") and tensor.data.ndim > 1:
            stack = len(tensor.data) if tensor.data.ndim == 3 else 1
            counts = rng.integers(1, 999, (stack, 1)).astype("f4")
            counts[1:][-1:] = 0
            entries[tensor.name] = rng.lognormal(0, 2, (stack, tensor.shape[0])).astype("f4") * counts, counts
    if path.suffix == ".gguf":
        writer = gguf.GGUFWriter(path, "")
        writer.add_type("imatrix")
        writer.add_array("imatrix.datasets", ["text"])
        writer.add_uint32("imatrix.chunk_count", 7)
        writer.add_uint32("imatrix.chunk_size", 512)
        for name, (sums, counts) in entries.items():
            writer.add_tensor(f"{name}.in_sum2", sums)
            writer.add_tensor(f"{name}.counts", counts)
        finish(writer)
        return path
    parts = [struct.pack("<i", len(entries))]
    for name, (sums, counts) in entries.items():
        means = np.where(counts > 0, sums / counts.clip(1), 1).astype("f4") * 7
        parts += [struct.pack("<i", len(name)), name.encode(), struct.pack("<ii", 7, means.size), means.tobytes()]
    path.write_bytes(b"".join([*parts, struct.pack("<ii", 7, 4), b"text"]))
    return path
