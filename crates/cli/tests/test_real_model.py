"""A published model, through every scheme, beside compressed-tensors' own conversion of it."""

import json
import shutil
from functools import cache

import numpy as np
import pytest
import torch
from oracles import (
    SCHEMES,
    convert_with_compressed_tensors,
    dense,
    dequantize,
    download,
    load,
    narrowcast,
    problems,
    report,
    same_bits,
    tensors,
)
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

TEXT = "The capital of France is Paris, and the capital of Italy is Rome. Both are large cities in Europe."


@pytest.fixture(scope="module")
def source():
    return download()


@pytest.fixture(scope="module", params=SCHEMES)
def pair(request, source, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    # 128 does not divide this model's width, which servers need in blocks.
    options = ["--transformers-only"] if request.param == "fp8-block" else []
    narrowcast("quantize", "--scheme", request.param, *options, source, folder / "ours")
    convert_with_compressed_tensors(source, request.param, folder / "theirs")
    yield folder / "ours", folder / "theirs"
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def loaded(pair):
    """The weights that transformers reads from each of the two."""
    return [dense(folder) for folder in pair]


@cache
@torch.no_grad()
def loss(folder, tokenizer):
    tokens = AutoTokenizer.from_pretrained(tokenizer)(TEXT, return_tensors="pt").input_ids
    return float(load(folder)(tokens, labels=tokens).loss)


def test_plain_transformers_loads_and_runs_it(pair, source):
    ours, theirs = pair
    # Codes read as values, or under the wrong scales, give a loss above 10.
    assert loss(ours, tokenizer=ours) < loss(source, tokenizer=source) + 0.7
    layouts = [{name: (part.dtype, part.shape) for name, part in tensors(folder).items()} for folder in pair]
    assert layouts[0] == layouts[1]


def test_its_error_is_no_worse(loaded, source):
    original = tensors(source)
    ours, theirs = (
        sum(float((weights[name].float() - weight.float()).square().sum()) for name, weight in original.items())
        for weights in loaded
    )
    print(f"squared error over that of compressed-tensors: {ours / theirs:.4f}")
    assert 0 < ours <= 1.01 * theirs


@pytest.mark.parametrize("writer", [0, 1], ids=["narrowcast", "compressed-tensors"])
def test_dequantize_gives_the_loaders_bits(pair, loaded, writer, source, tmp_path):
    plain, expected = dequantize(pair[writer], tmp_path / "plain"), loaded[writer]
    assert plain.keys() == tensors(source).keys()
    assert all(same_bits(weight, expected[name]) for name, weight in plain.items())
    assert "quantization_config" not in json.loads((tmp_path / "plain/config.json").read_text())
    load(tmp_path / "plain")
    shutil.rmtree(tmp_path / "plain")


def test_diff_equals_numpy_in_float64(pair, source, tmp_path):
    ours, theirs = pair
    values = {source: tensors(source), ours: dequantize(ours, tmp_path / "plain", torch.float32)}
    shutil.rmtree(tmp_path / "plain")
    found, sums = report("diff", source, ours), []
    figures = lambda row: [row[key] for key in ("relative_error", "rms_error", "max_abs_error")]  # noqa: E731
    expected = lambda error, energy, count, most: [np.sqrt(error / energy), np.sqrt(error / count), most]  # noqa: E731
    for row in found["tensors"]:
        a, b = (side[row["name"]].double().numpy().ravel() for side in values.values())
        b -= a
        sums.append([b @ b, a @ a, a.size, np.abs(b).max()])
        np.testing.assert_allclose(figures(row), expected(*sums[-1]), rtol=1e-9)
    assert len(sums) == len(values[source])
    np.testing.assert_allclose(figures(found["summary"]), expected(*np.sum(sums, 0)[:3], np.max(sums, 0)[3]), rtol=1e-9)
    assert report("diff", theirs, ours)["summary"]["relative_error"] < 1.5 * found["summary"]["relative_error"]


def test_scan_finds_a_nan_scale_and_a_deleted_one(pair, tmp_path):
    _, theirs = pair
    assert "0 problems and 0 warnings" in narrowcast("scan", theirs)
    parts = load_file(theirs / "model.safetensors")
    planted, deleted = "model.layers.17.mlp.up_proj.weight_scale", "model.layers.3.self_attn.k_proj.weight_scale"
    # All ones is NaN in every type of scale. In bfloat16, the last two bytes are one value.
    parts[planted].flatten().view(torch.uint8)[-parts[planted].itemsize :] = 0xFF
    del parts[deleted]
    save_file(parts, tmp_path / "model.safetensors")
    shutil.copy(theirs / "config.json", tmp_path)
    found = {problem["kind"]: problem for problem in problems(tmp_path)}
    assert found["non_finite_scale"]["tensor"] == planted
    assert deleted in found["missing_scale"]["message"]
    assert len(problems(tmp_path)) == 2
    (tmp_path / "model.safetensors").unlink()
