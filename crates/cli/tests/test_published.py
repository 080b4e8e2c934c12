"""Ordinary work is not refused: published models convert with no flag, and the results run in their own libraries."""

import shutil
from functools import cache

import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from oracles import MODEL, narrowcast
from sentence_transformers import SentenceTransformer

TEXT = "The capital of France is Paris."
FILES = ["*.json", "*.txt", "spiece.model", "model.safetensors"]


def tokens(folder):
    return transformers.AutoTokenizer.from_pretrained(folder)(TEXT, return_tensors="pt")


def language_model(auto):
    return lambda folder: auto.from_pretrained(folder)(**tokens(folder)).logits


def translator(folder):
    model, inputs = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder), tokens(folder)
    return model(**inputs, labels=inputs.input_ids).logits


def listener(folder):
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(folder)
    tone = torch.arange(16000).mul(0.1).sin().numpy()
    heard = transformers.AutoProcessor.from_pretrained(folder)(tone, sampling_rate=16000, return_tensors="pt")
    start = torch.tensor([[model.config.decoder_start_token_id]])
    return model(heard.input_features.to(model.dtype), decoder_input_ids=start).logits


def classifier(folder):
    model = transformers.AutoModelForImageClassification.from_pretrained(folder)
    return model(torch.arange(3 * 224 * 224).div(50).sin().view(1, 3, 224, 224).to(model.dtype)).logits


MODELS = {
    MODEL: language_model(transformers.AutoModelForCausalLM),
    "sentence-transformers/all-MiniLM-L6-v2": lambda folder: SentenceTransformer(str(folder)).encode(TEXT),
    "google-bert/bert-base-uncased": language_model(transformers.AutoModelForMaskedLM),
    "google/flan-t5-small": translator,
    "openai/whisper-tiny": listener,
    "google/vit-base-patch16-224": classifier,
}
COMMANDS = ["cast --to bf16", "cast --to f16", "quantize --scheme fp8-row"]


@torch.no_grad()
def run(name, folder):
    return torch.as_tensor(MODELS[name](folder)).float()


@cache
def original(name):
    folder = snapshot_download(name, allow_patterns=FILES, ignore_patterns=["*/*.mlpackage/*"])
    return folder, run(name, folder)


@pytest.mark.parametrize(
    ("name", "command"),
    [(name, command) for name in MODELS for command in COMMANDS] + [("google/flan-t5-small", "cast --to e4m3")],
)
def test_it_converts_and_runs(name, command, tmp_path):
    (source, expected), out = original(name), tmp_path / "out"
    printed = narrowcast(*command.split(), source, out)
    assert "warning" not in printed or "e4m3" in command
    # Codes that are read as values, or a layer that is left random, give an error of 1 or more.
    assert (run(name, out) - expected).norm() < 0.25 * expected.norm()
    shutil.rmtree(out)
