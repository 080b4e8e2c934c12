"""The command's GGUF files against those of llama-quantize, and in llama.cpp and candle. `.ci/recipes` runs this."""

import os
import re
import subprocess
import sys
from pathlib import Path
from pydoc_data.topics import topics

import gguf
import numpy as np
import pytest
from made_up_gguf import write_importance, write_model
from oracles import download, narrowcast
from tokenizers import Tokenizer

import narrowcast as nc

RECIPES = (
    "Q8_0 Q6_K Q5_K_M Q5_K_S Q5_1 Q5_0 Q4_K_M Q4_K_S Q4_1 Q4_0 IQ4_NL IQ4_XS MXFP4_MOE Q3_K_L Q3_K_M Q3_K_S Q2_K "
    "Q2_K_S Q2_0 TQ2_0 TQ1_0 Q1_0 BF16 F32"
).split()
MODELS = {
    "grouped queries": {"layers": 17},
    "tied, with a key for each head": {"shared_heads": 8, "is_tied": True},
    "eight experts": {"experts": 8, "layers": 2},
    "three experts": {"experts": 3, "layers": 8},
    "falcon": {"architecture": "falcon", "layers": 17},
    "eighty layers": {"layers": 80},
    "ragged": {"inner": 384, "layers": 3},
}
# llama-quantize takes some seconds over SmolLM2 for each recipe, so by default it gets these.
FOR_REAL = os.environ.get("GGUF_RECIPES", "Q4_K_M IQ4_XS Q8_0 Q2_K").replace("all", " ".join(["F16", *RECIPES])).split()
PROMPT = "In 1969, the capital of France was"


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout + done.stderr


def parts_of(path):
    """The gguf package lacks the newest types, so the tensors are those that narrowcast reads."""
    tensors = {
        name: (str(x.scheme), x.codes.tobytes()) if isinstance(x, nc.Quantized) else (x.dtype.name, x.tobytes())
        for name, x in nc.load(path).items()
    }
    return tensors, nc.load_metadata(path)


def assert_same_files(ours, theirs):
    (tensors, notes), (their_tensors, their_notes) = parts_of(ours), parts_of(theirs)
    assert {name: x[0] for name, x in tensors.items()} == {name: x[0] for name, x in their_tensors.items()}
    assert not [name for name in tensors if tensors[name] != their_tensors[name]]
    # narrowcast leaves the folders out.
    for key in {"quantize.imatrix.file", "quantize.imatrix.dataset"} & their_notes.keys():
        their_notes[key] = Path(their_notes[key]).name
    assert notes == their_notes
    if "quantize.imatrix.file" not in notes:
        assert ours.read_bytes() == theirs.read_bytes()


def compare(source, folder, recipe, *options):
    ours, theirs = folder / "ours.gguf", folder / "theirs.gguf"
    narrowcast("quantize", "--no-sync", "--force", "--scheme", recipe, *options, source, ours)
    run("llama-quantize", *options, source, theirs, recipe)
    assert_same_files(ours, theirs)
    return ours


@pytest.fixture(scope="module")
def text(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "text.txt"
    path.write_text(topics["exceptions"] + topics["naming"] + topics["compound"])
    return path


def perplexity(path, text):
    """Over two chunks. It is given more, because it may exit before its last lines are printed."""
    printed = run("llama-perplexity", "-m", path, "-f", text, "-c", 128, "-b", 128, "--chunks", 6)
    return float(re.search(r"\[2\]([\d.]+)", printed)[1])


@pytest.fixture(scope="module", params=MODELS)
def made_up(request, tmp_path_factory):
    model = write_model(tmp_path_factory.mktemp("made_up") / "model.gguf", **MODELS[request.param])
    return model, write_importance(model, model.with_name("importance.gguf"))


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_made_up_model(made_up, recipe, tmp_path):
    model, importance = made_up
    compare(model, tmp_path, recipe, "--imatrix", importance)
    if recipe != "Q2_K_S":
        compare(model, tmp_path, recipe)


@pytest.fixture(scope="module")
def experts(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("experts") / "model.gguf", experts=4, layers=8)


@pytest.mark.parametrize(
    "options",
    [
        "--pure",
        "--output-tensor-type q8_0 --token-embedding-type q5_0",
        "--output-tensor-type f16 --pure",
        r"--tensor-type blk\.[0-2]\.attn_v=q2_k --tensor-type attn_[vq]=nvfp4 --tensor-type ffn_up=bf16",
    ],
)
def test_options(experts, options, tmp_path):
    compare(experts, tmp_path, "Q4_K_M", *options.split())


def test_the_older_importance_file_and_both_runtimes_on_experts(experts, text, tmp_path):
    ours = compare(experts, tmp_path, "Q4_K_M", "--imatrix", write_importance(experts, tmp_path / "importance.dat"))
    assert perplexity(ours, text) == pytest.approx(perplexity(experts, text), rel=0.2)
    # candle's Llama takes no stacks of experts.
    dense = compare(write_model(tmp_path / "dense.gguf"), tmp_path, "Q4_K_M")
    assert 0 <= int(run("candle_alone", dense, 1, 70, 80)) < 259


def test_split_files(experts, tmp_path):
    run("llama-gguf-split", "--split", "--split-max-tensors", 30, experts, tmp_path / "in")
    first, *_ = sources = sorted(tmp_path.glob("in-*"))
    compare(first, tmp_path, "Q4_K_M")
    narrowcast("quantize", "--scheme", "Q4_K_M", "--keep-split", first, tmp_path / "our.gguf")
    run("llama-quantize", "--keep-split", first, tmp_path / "their.gguf", "Q4_K_M")
    ours, theirs = ([path.read_bytes() for path in sorted(tmp_path.glob(f"{whose}-*"))] for whose in ("our", "their"))
    assert len(ours) == len(sources) == 3 and ours == theirs


@pytest.fixture(scope="module")
def smol(text, tmp_path_factory):
    """As llama.cpp's own converter writes it, with the importance that llama-imatrix measures."""
    path = tmp_path_factory.mktemp("smol") / "smol.gguf"
    converter = Path(os.environ["GGML_SOURCE"]).with_name("convert_hf_to_gguf.py")
    run(sys.executable, converter, download(), "--outtype", "bf16", "--outfile", path)
    run("llama-imatrix", "-m", path, "-f", text, "-c", 256, "--chunks", 2, "-o", path.with_name("importance.gguf"))
    return path, path.with_name("importance.gguf")


# The model is bf16 already, and llama-quantize fails on its rows in Q1_0.
@pytest.mark.parametrize("recipe", [recipe for recipe in FOR_REAL if recipe not in ("BF16", "Q1_0")])
def test_a_real_model(smol, recipe, tmp_path):
    compare(smol[0], tmp_path, recipe, "--imatrix", smol[1])
    if recipe != "Q2_K_S":
        compare(smol[0], tmp_path, recipe)


def generate(model):
    return run("generate", model, PROMPT, "--tokens", 8).partition("Read ")[0]


def test_llama_cpp_and_candle_run_the_result(smol, text, tmp_path):
    narrowcast("quantize", "--scheme", "Q4_K_M", "--imatrix", smol[1], smol[0], path := tmp_path / "ours.gguf")
    assert perplexity(path, text) < 1.15 * perplexity(smol[0], text)
    tokenizer = Tokenizer.from_file(str(download() / "tokenizer.json"))
    word = tokenizer.decode([int(run("candle_alone", path, *tokenizer.encode(PROMPT).ids))])
    assert word == f" {generate(download()).removeprefix(PROMPT).split()[0]}"
    narrowcast("dequantize", path, plain := tmp_path / "plain.gguf")
    for stored, values in zip(*(sorted(gguf.GGUFReader(one).tensors) for one in (path, plain)), strict=True):
        assert np.array_equal(gguf.dequantize(stored.data, stored.tensor_type), values.data), stored.name


def test_the_example_generates_from_formats_that_candle_lacks(smol, tmp_path):
    assert generate(smol[0]) == generate(download())
    options = "--imatrix", smol[1], "--tensor-type", "ffn_down=iq3_s", "--tensor-type", "attn_v=nvfp4"
    run("llama-quantize", *options, smol[0], path := tmp_path / "mixed.gguf", "IQ4_NL")
    assert "Paris" in generate(path)
    assert subprocess.run(["candle_alone", path, "1"], capture_output=True).returncode != 0
