"""Models of images, in their own libraries: a published ViT, and diffusers pipelines that are made here."""

import diffusers
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from oracles import dequantize, load, narrowcast, report, same_bits
from sklearn.datasets import load_sample_image

CLASSIFIER = transformers.AutoModelForImageClassification


@torch.no_grad()
def classify(folder):
    """The logits for scikit-learn's photograph of a pagoda by a lake, and the names of the likeliest classes."""
    pixels = torch.tensor(load_sample_image("china.jpg")).permute(2, 0, 1)[None] / 127.5 - 1
    model = load(folder, CLASSIFIER)
    logits = model(torch.nn.functional.interpolate(pixels, (224, 224), mode="area").to(model.dtype)).logits[0]
    return logits.float(), [model.config.id2label[int(index)] for index in logits.topk(2).indices]


@pytest.mark.parametrize("scheme", ["fp8-row", "int8-row", "int4-group", "nvfp4"])
def test_a_quantized_vit_classifies(scheme, tmp_path):
    source = snapshot_download("google/vit-base-patch16-224", allow_patterns=["config.json", "model.safetensors"])
    rows = report("quantize", "--no-sync", "--scheme", scheme, source, tmp_path / "out")["tensors"]
    assert sum(row["action"] == "quantize" for row in rows) == 6 * 12
    assert "unknown_layer" not in {row["reason"] for row in rows}
    (logits, labels), (expected, expected_labels) = classify(tmp_path / "out"), classify(source)
    # The original's first two classes lie so close that four bits can swap them.
    assert expected_labels[0] == "palace" and "palace" in labels[: 2 if "4" in scheme else 1]
    assert 0 < (logits - expected).norm() < (0.3 if "4" in scheme else 0.1) * expected.norm()
    (tmp_path / "out/model.safetensors").unlink()


@pytest.mark.parametrize("scheme", ["fp8-row", "nvfp4"])
@pytest.mark.parametrize("ignore", ["layer.1", "output.dense", "attention.attention"])
def test_ignored_layers_of_a_vit_load_under_their_new_names(ignore, scheme, tmp_path):
    config = transformers.ViTConfig(hidden_size=64, num_hidden_layers=2, num_attention_heads=2, intermediate_size=128)
    CLASSIFIER.from_config(config, dtype=torch.bfloat16).save_pretrained(tmp_path / "source")
    narrowcast("quantize", "--strict", "--scheme", scheme, "--ignore", ignore, tmp_path / "source", tmp_path / "q")
    dequantize(tmp_path / "q", tmp_path / "plain")
    assert same_bits(classify(tmp_path / "q")[0], classify(tmp_path / "plain")[0])


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    """A small PixArt in float32, with its fp16 variant beside it."""
    torch.manual_seed(0)
    text = transformers.T5Config(vocab_size=8, d_model=32, d_kv=16, d_ff=64, num_layers=1, num_heads=2)
    sizes = {"sample_size": 8, "num_layers": 2, "attention_head_dim": 16, "num_attention_heads": 2}
    pipeline = diffusers.PixArtAlphaPipeline(
        tokenizer=None,
        text_encoder=transformers.T5EncoderModel(text),
        vae=diffusers.AutoencoderKL(),
        transformer=diffusers.PixArtTransformer2DModel(**sizes, caption_channels=32, cross_attention_dim=32),
        scheduler=diffusers.DDIMScheduler(),
    )
    pipeline.save_pretrained(folder := tmp_path_factory.mktemp("pipeline"), max_shard_size="100KB")
    pipeline.to(torch.float16).save_pretrained(folder, variant="fp16")
    return folder


@torch.no_grad()
def draw(folder, dtype, **options):
    pipeline = diffusers.DiffusionPipeline.from_pretrained(folder, dtype=dtype, **options)
    mask = torch.ones(1, 4, dtype=torch.long)
    prompt = {"prompt_embeds": pipeline.text_encoder(mask.cumsum(1))[0], "prompt_attention_mask": mask}
    sizes = {"height": 8, "width": 8, "use_resolution_binning": False, "num_inference_steps": 2}
    seed = torch.Generator().manual_seed(0)
    return pipeline(negative_prompt=None, guidance_scale=1, generator=seed, output_type="pt", **prompt, **sizes).images


@pytest.mark.parametrize("variant", [None, "fp16"])
def test_a_cast_pipeline_draws_what_diffusers_own_cast_does(published, variant, tmp_path):
    narrowcast(
        "cast", "--strict", "--to", "bf16", *(["--variant", variant] if variant else []), published, tmp_path / "c"
    )
    assert {row["dtype"] for row in report("scan", tmp_path / "c")["tensors"]} == {"bfloat16"}
    image, expected = (draw(folder, torch.bfloat16, variant=variant) for folder in (tmp_path / "c", published))
    assert same_bits(image, expected) and image.std() > 0


def test_the_linear_layers_of_a_pipeline_are_known(published, tmp_path):
    rows = report("quantize", "--scheme", "int8-row", "--servers-only", published, tmp_path / "q")["tensors"]
    blocks = diffusers.PixArtTransformer2DModel.from_pretrained(published / "transformer").transformer_blocks
    linear = {name for name, layer in blocks.named_modules() if isinstance(layer, torch.nn.Linear)}
    quantized = {row["name"] for row in rows if row["action"] == "quantize"}
    assert quantized >= {f"transformer.transformer_blocks.{name}.weight" for name in linear}
    narrowcast("dequantize", "--to", "f32", tmp_path / "q", tmp_path / "plain")
    image, expected = (draw(folder, torch.float32) for folder in (tmp_path / "plain", published))
    assert 0 < (image - expected).norm() < 0.05 * expected.norm()
