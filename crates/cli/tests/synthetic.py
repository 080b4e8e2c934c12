"""Large models of random weights, and what a run of the command on them costs."""

import json
import subprocess
import time

import torch
from oracles import BINARY
from safetensors.torch import save_file

# With the embedding, one shard is as large as SmolLM2-135M.
LAYER, LAYERS_PER_SHARD, EMBEDDING = (1536, 576), 120, (49152, 576)


def write_model(folder, shards):
    folder.mkdir()
    weight, embedding = (torch.randn(shape, dtype=torch.bfloat16) for shape in (LAYER, EMBEDDING))
    weight_map = {}
    for shard in range(shards):
        parts = {f"layers.{shard}.{index}.up_proj.weight": weight.clone() for index in range(LAYERS_PER_SHARD)}
        parts[f"embeddings.{shard}.weight"] = embedding
        save_file(parts, folder / f"{shard}.safetensors")
        weight_map |= dict.fromkeys(parts, f"{shard}.safetensors")
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))


def write_many_tensors(folder, shards, tensors_per_shard):
    """Tiny weights under names as long as those of a large mixture of experts."""
    folder.mkdir()
    weight_map = {}
    for shard in range(shards):
        file = f"model-{shard:05}-of-{shards:05}.safetensors"
        names = [f"model.layers.{shard}.mlp.experts.{index}.down_proj.weight" for index in range(tensors_per_shard)]
        save_file({name: torch.ones(1, 32, dtype=torch.bfloat16) for name in names}, folder / file)
        weight_map |= dict.fromkeys(names, file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))


def cost(*arguments, program=BINARY):
    """Seconds, and the peak of resident memory in MiB. Measured from here, that would start at this process's own."""
    start = time.perf_counter()
    done = subprocess.run(["time", "--format=%M", program, *map(str, arguments)], capture_output=True, check=True)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024
