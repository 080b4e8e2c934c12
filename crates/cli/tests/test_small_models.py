"""Other architectures and other producers' layouts, on models and files made here."""

import json

import pytest
import torch
import transformers
from compressed_tensors.compressors.mxfp6.helpers import unpack_fp6_from_uint8
from oracles import SCHEMES, dequantize, load, narrowcast, same_bits
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from transformers.integrations.finegrained_fp8 import _dequantize_fp8_weight
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

SMALL = {"hidden_size": 128, "num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": 256}
DECODER = SMALL | {"intermediate_size": 256, "num_key_value_heads": 2, "pad_token_id": 0}
CAUSAL, MASKED, PAIRED = (getattr(transformers, f"AutoModelFor{task}LM") for task in ("Causal", "Masked", "Seq2Seq"))
ARCHITECTURES = {
    "llama": (CAUSAL, DECODER),
    "phi3": (CAUSAL, DECODER),
    "qwen3_moe": (CAUSAL, DECODER | {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 128}),
    "mixtral": (CAUSAL, DECODER | {"num_local_experts": 2}),
    "llama4_text": (CAUSAL, DECODER | {"num_local_experts": 2, "head_dim": 64, "intermediate_size_mlp": 256}),
    "gpt_neox": (CAUSAL, DECODER),
    "opt": (CAUSAL, SMALL | {"ffn_dim": 256}),
    "gpt2": (CAUSAL, SMALL),
    "bert": (MASKED, SMALL | {"intermediate_size": 256}),
    "t5": (PAIRED, SMALL | {"d_ff": 256, "num_decoder_layers": 2, "decoder_start_token_id": 0}),
}


@torch.no_grad()
def logits(model):
    tokens = torch.arange(1, 9)[None]
    return model(tokens, **({"decoder_input_ids": tokens} if model.config.is_encoder_decoder else {})).logits


def bmm_as_linear_layers(inputs, weights):
    pairs = zip(inputs, weights, strict=True)
    return torch.stack([torch.nn.functional.linear(rows, weight.T.contiguous()) for rows, weight in pairs])


@pytest.mark.parametrize("ignore", [[], ["--ignore", "1"]], ids=["all", "some"])
@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_what_loads_is_what_was_written(architecture, scheme, ignore, tmp_path, monkeypatch):
    if architecture == "llama4_text":
        # Its quantized experts run as Linear layers and its plain ones through `bmm`, which adds in another order.
        monkeypatch.setattr(torch, "bmm", bmm_as_linear_layers)
    auto, settings = ARCHITECTURES[architecture]
    torch.manual_seed(0)
    model = auto.from_config(transformers.AutoConfig.for_model(architecture, **settings), dtype=torch.bfloat16)
    model.save_pretrained(tmp_path / "source", max_shard_size="200KB")
    is_mixture, is_packed = architecture in ("qwen3_moe", "mixtral"), "4" in scheme
    is_refused = is_mixture and (scheme in ("nvfp4", "int8-row") or (is_packed and bool(ignore)))
    paths = tmp_path / "source", tmp_path / "quantized"
    options = ["--transformers-only", "--scheme", scheme, *ignore]
    if architecture == "gpt2":
        assert "no weight could be quantized" in narrowcast("quantize", *options, *paths, status=2)
        options += ["--include", "c_attn", "--include", "c_fc", "--include", "c_proj"]
    printed = narrowcast("quantize", *options, *paths, status=2 if is_refused else 0)
    if is_refused:
        assert "FP8 scheme" in printed and not paths[1].exists()
        return
    dequantize(tmp_path / "quantized", tmp_path / "plain")
    quantized, plain = (logits(load(tmp_path / name, auto)) for name in ("quantized", "plain"))
    assert same_bits(quantized, plain)
    assert not same_bits(quantized, logits(model.eval()))


def generate(folder):
    return load(folder, PAIRED).generate(torch.arange(1, 9)[None], **SCORED).logits[-1]


def transcribe(folder):
    model = load(folder, transformers.AutoModelForSpeechSeq2Seq)
    return model.generate(torch.ones(1, 80, 32, dtype=torch.bfloat16), **SCORED).logits[-1]


def embed(folder):
    return SentenceTransformer(str(folder), device="cpu").encode(["a b a"], convert_to_tensor=True)


def adapt(folder):
    torch.manual_seed(0)
    model = get_peft_model(load(folder), LoraConfig(task_type="CAUSAL_LM", init_lora_weights=False))
    return model.generate(torch.arange(1, 9)[None], **SCORED).logits[-1]


SCORED = {"max_new_tokens": 3, "return_dict_in_generate": True, "output_logits": True}
WHISPER = {f"{side}_{key}": 2 for side in ("encoder", "decoder") for key in ("layers", "attention_heads")}
WHISPER |= {"d_model": 128, "max_source_positions": 16}
CALLS = {
    generate: ("t5", *ARCHITECTURES["t5"]),
    transcribe: ("whisper", transformers.AutoModelForSpeechSeq2Seq, WHISPER),
    embed: ("bert", transformers.AutoModel, ARCHITECTURES["bert"][1]),
    adapt: ("llama", *ARCHITECTURES["llama"]),
}


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("call", CALLS)
def test_the_call_that_users_make_works_with_no_forward_before_it(call, scheme, tmp_path):
    architecture, auto, settings = CALLS[call]
    torch.manual_seed(0)
    model = auto.from_config(transformers.AutoConfig.for_model(architecture, **settings), dtype=torch.bfloat16)
    model.save_pretrained(tmp_path / "source")
    words = "[PAD] [UNK] [CLS] [SEP] [MASK] a b".split()
    transformers.BertTokenizer({word: at for at, word in enumerate(words)}).save_pretrained(tmp_path / "source")
    narrowcast("quantize", "--scheme", scheme, tmp_path / "source", tmp_path / "quantized")
    narrowcast("dequantize", tmp_path / "quantized", tmp_path / "plain")
    source, quantized, plain = (call(tmp_path / name) for name in ("source", "quantized", "plain"))
    assert same_bits(quantized, plain) and not same_bits(quantized, source)


@pytest.mark.parametrize("scheme", ["nvfp4", "mxfp4", "mxfp8"])
def test_whisper_takes_the_float32_features_that_its_processor_gives(scheme, tmp_path):
    auto = transformers.AutoModelForSpeechSeq2Seq
    torch.manual_seed(0)
    auto.from_config(transformers.AutoConfig.for_model("whisper", **WHISPER)).save_pretrained(tmp_path / "source")
    narrowcast("quantize", "--strict", "--scheme", scheme, tmp_path / "source", tmp_path / "quantized")
    features = transformers.WhisperFeatureExtractor()(
        torch.randn(5120).numpy(), sampling_rate=16000, max_length=5120, return_tensors="pt"
    ).input_features
    source, quantized = (
        load(tmp_path / name, auto).generate(features, **SCORED).logits[0] for name in ("source", "quantized")
    )
    assert 0 < (quantized - source).norm() < 0.4 * source.norm()


@pytest.mark.parametrize("scheme", ["fp8-row", "nvfp4"])
@pytest.mark.parametrize("architecture", ["llama", "llama4_text", "bert"])
def test_a_loader_that_keeps_the_weights_packed_finds_each_in_its_place(architecture, scheme, tmp_path):
    auto, settings = ARCHITECTURES[architecture]
    torch.manual_seed(0)
    model = auto.from_config(transformers.AutoConfig.for_model(architecture, **settings), dtype=torch.bfloat16)
    model.save_pretrained(tmp_path / "source")
    narrowcast("quantize", "--scheme", scheme, "--ignore", "1", tmp_path / "source", tmp_path / "quantized")
    packed = load(tmp_path / "quantized", auto, quantization_config=transformers.CompressedTensorsConfig())
    assert any(name.endswith("weight_scale") for name in packed.state_dict())
    expected = logits(model.eval()).float()
    assert (logits(packed) - expected).norm() < 0.4 * expected.norm()


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_models_of_other_types_run(scheme, dtype, tmp_path):
    torch.manual_seed(0)
    model = CAUSAL.from_config(transformers.AutoConfig.for_model("llama", **DECODER), dtype=dtype)
    model.save_pretrained(tmp_path / "source")
    narrowcast("quantize", "--scheme", scheme, tmp_path / "source", tmp_path / "quantized")
    narrowcast("cast", "--to", "f32", tmp_path / "quantized", tmp_path / "cast")
    expected = logits(model.eval()).float()
    for name in ("quantized", "cast"):
        assert (logits(load(tmp_path / name)) - expected).norm() < 0.4 * expected.norm()
    # SGLang runs mxfp4 only in bfloat16.
    assert load(tmp_path / "quantized").dtype == (torch.bfloat16 if scheme == "mxfp4" else dtype)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_an_included_head_and_embedding_load(scheme, tmp_path):
    config = transformers.AutoConfig.for_model("llama", **DECODER, tie_word_embeddings=False)
    CAUSAL.from_config(config, dtype=torch.bfloat16).save_pretrained(tmp_path / "source")
    options = "--transformers-only", "--scheme", scheme, "--include", "lm_head", "--include", "embed_tokens"
    assert "Quantized 16 weights" in narrowcast("quantize", *options, tmp_path / "source", tmp_path / "quantized")
    dequantize(tmp_path / "quantized", tmp_path / "plain")
    assert same_bits(*(logits(load(tmp_path / name)) for name in ("quantized", "plain")))


def dequantized(folder, shards, quantization, to, *options):
    """Each of `shards` becomes a file."""
    (folder / "in").mkdir()
    weight_map = {}
    for number, shard in enumerate(shards):
        save_file(shard, folder / f"in/{number}.safetensors")
        weight_map |= dict.fromkeys(shard, f"{number}.safetensors")
    (folder / "in/model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))
    (folder / "in/config.json").write_text(json.dumps({"quantization_config": quantization}))
    return dequantize(folder / "in", folder / "out", to, *options)


TYPES = pytest.mark.parametrize("to", [torch.bfloat16, torch.float16, torch.float32])


@TYPES
@pytest.mark.parametrize("block", [[128, 128], [64, 256]])
def test_deepseek_with_partial_blocks_and_scales_in_another_shard(block, to, tmp_path):
    torch.manual_seed(1)
    codes = (torch.randn(700, 1000) * 100).clamp(-448, 448).to(torch.float8_e4m3fn)
    scales = torch.rand(-(-700 // block[0]), -(-1000 // block[1])) / 50
    shards = [{"a.weight": codes}, {"a.weight_scale_inv": scales}]
    plain = dequantized(tmp_path, shards, {"quant_method": "fp8", "weight_block_size": block}, to)
    assert plain.keys() == {"a.weight"}
    assert same_bits(plain["a.weight"], _dequantize_fp8_weight(codes, scales, block, torch.float32).to(to))


@pytest.mark.parametrize("to", [torch.bfloat16, torch.float32])
@pytest.mark.parametrize("shape", [(3, 70, 5), (2, 1500, 60)])
def test_gpt_oss(shape, to, tmp_path):
    torch.manual_seed(2)
    blocks = torch.randint(256, (*shape, 16), dtype=torch.uint8)
    scales = torch.randint(255, shape, dtype=torch.uint8)
    shards = [{"experts.down_proj_blocks": blocks, "experts.down_proj_scales": scales}]
    # The largest scales overflow.
    plain = dequantized(tmp_path, shards, {"quant_method": "mxfp4"}, to, "--allow", "non-finite")
    assert plain.keys() == {"experts.down_proj"}
    assert same_bits(plain["experts.down_proj"], convert_moe_packed_tensors(blocks, scales, dtype=to))


@TYPES
def test_modelopt_nvfp4(to, tmp_path):
    torch.manual_seed(3)
    codes = torch.randint(256, (300, 256), dtype=torch.uint8)
    scales, whole = (torch.rand(300, 32) * 448).to(torch.float8_e4m3fn), torch.tensor(3.1e-4)
    parts = {"a.weight": codes, "a.weight_scale": scales, "a.weight_scale_2": whole, "a.input_scale": whole.clone()}
    plain = dequantized(tmp_path, [parts], {"quant_method": "modelopt"}, to)
    magnitudes = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6])
    values = torch.cat([magnitudes, -magnitudes])[torch.stack([codes & 15, codes >> 4], -1).flatten(1).long()]
    assert plain.keys() == {"a.weight"}
    assert same_bits(plain["a.weight"], (values * (scales.float() * whole).repeat_interleave(16, 1)).to(to))


def test_mxfp6(tmp_path):
    torch.manual_seed(4)
    codes, scales = torch.randint(256, (700, 240), dtype=torch.uint8), torch.randint(100, 150, (700, 10))
    parts = {"a.weight_packed": codes, "a.weight_scale": scales.to(torch.uint8)}
    config = {"quant_method": "compressed-tensors", "format": "mxfp6-pack-quantized"}
    values = unpack_fp6_from_uint8(codes, 700, 320, torch.float32) * 2.0 ** (scales - 127).repeat_interleave(32, 1)
    assert same_bits(dequantized(tmp_path, [parts], config, torch.float32)["a.weight"], values)


@pytest.mark.parametrize("to", [torch.float16, torch.bfloat16, torch.float64, torch.float8_e4m3fn])
def test_cast_gives_the_bits_of_torch(to, tmp_path):
    parts = {"values": torch.randn(300, 701), "steps": torch.arange(5)}
    save_file(parts, tmp_path / "in.safetensors")
    narrowcast(
        "cast", "--to", str(to).removeprefix("torch."), tmp_path / "in.safetensors", tmp_path / "out.safetensors"
    )
    cast = load_file(tmp_path / "out.safetensors")
    assert same_bits(cast["values"], parts["values"].to(to)) and same_bits(cast["steps"], parts["steps"])
