"""Memory grows neither with the model nor with one tensor."""

import shutil

import pytest
import torch
from oracles import SCHEMES
from safetensors.torch import save_file
from synthetic import cost, write_model


def peaks(source, scheme, folder, *options):
    quantized, plain = folder / "quantized", folder / "plain"
    commands = [
        ("quantize", "--scheme", scheme, source, quantized),
        ("scan", quantized),
        ("dequantize", quantized, plain),
    ]
    found = [cost(*command, *options)[1] for command in commands]
    shutil.rmtree(plain)
    found.append(cost("cast", "--to", "f16", source, plain, *options)[1])
    shutil.rmtree(plain)
    shutil.rmtree(quantized)
    return found


def test_ten_times_the_model(tmp_path):
    found = []
    for shards in (1, 10):
        write_model(tmp_path / "model", shards)
        found.append(peaks(tmp_path / "model", "fp8-row", tmp_path))
        shutil.rmtree(tmp_path / "model")
    assert all(large < small + 8 and large < 256 for small, large in zip(*found, strict=True)), found


@pytest.mark.parametrize("shape", [(1, 1 << 27), (1 << 10, 1 << 17), (1 << 22, 32)])
def test_one_tensor_of_twice_the_limit_on_many_threads(shape, tmp_path):
    save_file({"up_proj.weight": torch.ones(shape)}, source := tmp_path / "in.safetensors")
    for scheme in SCHEMES:
        assert max(peaks(source, scheme, tmp_path, "--threads", 64)) < 256, scheme
    source.unlink()
