"""Memory grows neither with the model nor with one tensor, and only slowly with the number of tensors."""

import shutil

import pytest
import torch
from oracles import SCHEMES
from safetensors.torch import save_file
from synthetic import cost, write_many_tensors, write_model


def peaks(source, scheme, folder, *options):
    quantized, plain = folder / "quantized", folder / "plain"
    commands = [
        ("quantize", "--no-sync", "--scheme", scheme, source, quantized),
        ("scan", quantized),
        ("dequantize", "--no-sync", quantized, plain),
    ]
    found = [cost(*command, *options)[1] for command in commands]
    assert cost("diff", source, quantized, *options)[1] < 64
    shutil.rmtree(plain)
    found.append(cost("cast", "--no-sync", "--to", "f16", source, plain, *options)[1])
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


def test_two_hundred_thousand_tensors(tmp_path):
    write_many_tensors(tmp_path / "model", shards=10, tensors_per_shard=20_000)
    arguments = "quantize", "--no-sync", "--scheme", "nvfp4", tmp_path / "model", tmp_path / "quantized"
    assert cost(*arguments)[1] < 256
