//! Folders as they are published: diffusers pipelines, and variants of the weights.

use std::fs;

use safetensors::Dtype;
use serde_json::json;

use crate::support::*;

const USUAL: &str = "diffusion_pytorch_model.safetensors";
const FP16: &str = "diffusion_pytorch_model.fp16.safetensors";

fn pipeline() -> Place {
    let (place, layer) = (Place::new(), |name, seed| parts([(name, random_bf16(&[8, 32], seed))]));
    place.write("in/model_index.json", r#"{"_class_name": "FluxPipeline"}"#);
    place.write("in/scheduler/scheduler_config.json", "{}");
    place.save(&format!("in/transformer/{USUAL}"), &layer("a.to_q.weight", 0));
    place.save(&format!("in/transformer/{FP16}"), &layer("a.to_q.weight", 1));
    place.write("in/transformer/config.json", r#"{"_class_name": "FluxTransformer2DModel"}"#);
    place.save(&format!("in/vae/{USUAL}"), &layer("a.to_q.weight", 2));
    place.write("in/vae/config.json", r#"{"_class_name": "AutoencoderKL"}"#);
    place.save_model("in/text_encoder", &[layer("a.q_proj.weight", 3), layer("a.fc1.weight", 4)]);
    place.write("in/text_encoder/config.json", r#"{"model_type": "clip_text_model", "dtype": "bfloat16"}"#);
    place
}

#[test]
fn every_component_is_cast_and_the_rest_is_copied() {
    let place = pipeline();
    place.says("cast --to f32 --ignore vae in out", 0, &["Cast 3 tensors", FP16]);
    assert_eq!(place.list("out"), place.list("in"));
    assert_eq!(place.list("out/transformer"), ["config.json", USUAL]);
    assert_eq!(place.list("out/text_encoder"), place.list("in/text_encoder"));
    assert_eq!(place.load("out/vae"), place.load("in/vae"));
    assert!(place.load("out/text_encoder").values().all(|part| part.0 == Dtype::F32));
    assert_eq!(place.json("out/text_encoder/config.json")["dtype"], "float32");
    place.says("diff in out", 0, &["vae.a.to_q.weight", "Compared 4 tensors and found 0 changed"]);
    place.says("cast --to f16 in out", 2, &["--force"]);
    place.says("cast --to f16 --force in in/vae", 2, &["in/vae"]);
}

#[test]
fn each_component_gets_its_own_config() {
    let place = pipeline();
    let report = place.report("quantize --scheme fp8-row --servers-only in q", 0);
    assert_eq!(
        columns(&report["tensors"], ["reason"]).concat(),
        ["linear", "linear", "linear", "autoencoder"]
    );
    let is_quantized = |name| place.json(&format!("q/{name}/config.json"))["quantization_config"].is_object();
    assert_eq!(["text_encoder", "transformer", "vae"].map(is_quantized), [true, true, false]);
    assert_eq!(place.scan("q", 0)["summary"]["quantized_weights"], 3);
    place.run("dequantize q plain", 0);
    place.says("diff in plain", 0, &["found 3 changed"]);
}

#[test]
fn a_variant_is_read_on_request_or_if_it_is_the_only_one() {
    let place = pipeline();
    for (options, file) in [("", USUAL), ("--variant fp16 ", FP16)] {
        place.run(&format!("cast --force --to bf16 {options}in/transformer out"), 0);
        assert_eq!(place.list("out"), ["config.json", file]);
        assert_eq!(place.load("out"), place.load(&format!("in/transformer/{file}")));
    }
    place.says("scan out", 0, &["1 tensor"]);
    place.says("diff in/transformer out", 0, &["found 1 changed"]);
    place.says("diff --variant fp16 in/transformer out", 0, &["found 0 changed"]);
    place.run("cast --to f32 --variant fp16 in whole", 0);
    assert_eq!(
        [place.list("whole/transformer"), place.list("whole/vae")],
        [["config.json", FP16], ["config.json", USUAL]]
    );
    place.says("cast --to f32 --variant fp8 in other", 2, &["no variant `fp8`"]);
}

#[test]
fn an_old_variant_stays_only_under_a_config_that_fits_it() {
    let place = pipeline();
    place.run("cast --to f32 --strict --variant fp16 in out", 0);
    place.run("cast --to f32 --strict --force in out", 0);
    assert_eq!(place.list("out/transformer"), ["config.json", FP16, USUAL]);
    place.write("in/transformer/config.json", r#"{"_class_name": "Another"}"#);
    place.says(
        "cast --to f32 --force in out",
        2,
        &[&format!("{FP16} is of another model"), "--allow unloadable"],
    );
}

#[test]
fn a_variant_does_not_stand_in_for_the_usual_weights_unasked() {
    let place = pipeline();
    fs::remove_file(place.path(&format!("in/transformer/{USUAL}"))).unwrap();
    place.write("in/transformer/diffusion_pytorch_model.bin", "weights");
    place.says("cast --to f32 in out", 2, &["diffusion_pytorch_model.bin", "--variant fp16"]);
    place.run("cast --to f32 --strict --variant fp16 in out", 0);
}

#[test]
fn an_adapter_is_not_taken_for_its_component() {
    let (place, lora) = (pipeline(), parts([("lora.weight", random_bf16(&[2, 2], 0))]));
    place.write("in/unet/config.json", "{}");
    place.write("in/unet/diffusion_pytorch_model.bin", "weights");
    place.save("in/unet/pytorch_lora_weights.safetensors", &lora);
    place.says("cast --to f32 in/unet out", 2, &["diffusion_pytorch_model.bin", "is not its model"]);
    place.says(
        "cast --to f32 in out",
        2,
        &["unet/diffusion_pytorch_model.bin is not safetensors", "--allow partial"],
    );
    place.run("cast --to f32 --allow partial in out", 0);
    assert_eq!(place.list("out/unet"), place.list("in/unet"));

    // Beside weights that can be read, it is a file of its own and no shard of theirs.
    place.save(
        "in/vae/pytorch_lora_weights.safetensors",
        &parts([("a.to_q.weight", random_bf16(&[2, 2], 0))]),
    );
    place.says("cast --to f32 in/vae vae", 0, &["Cast 2 tensors"]);
}

#[test]
fn a_pipeline_that_is_not_whole_is_refused() {
    let place = pipeline();
    let index = json!({
        "_class_name": "FluxPipeline", "requires_safety_checker": false, "safety_checker": [null, null],
        "scheduler": ["diffusers", "DDIMScheduler"], "vae": ["diffusers", "AutoencoderKL"],
    });
    place.write("in/model_index.json", index.to_string());
    place.run("cast --to f32 --strict --dry-run in out", 0);
    fs::remove_file(place.path(&format!("in/vae/{USUAL}"))).unwrap();
    for _ in 0..2 {
        place.says("cast --to f32 in out", 2, &["component vae has no weights", "--allow partial"]);
        assert_eq!(place.scan("in", 1)["problems"][0]["kind"], "missing_component");
        fs::remove_dir_all(place.path("in/vae")).ok();
    }
    place.write("in/model_index.json", "{\"vae\": [");
    place.says("cast --to f32 in out", 2, &["model_index.json", "invalid JSON"]);

    place.write("in/.narrowcast-unfinished/placing", "");
    for input in ["in/transformer", &format!("in/transformer/{USUAL}")] {
        place.says(&format!("cast --to f32 {input} out"), 2, &["unfinished"]);
    }
    assert!(!place.path("out").exists());
}

#[test]
fn an_ignored_component_keeps_its_config() {
    let place = pipeline();
    place.run("cast --to f16 --ignore text_encoder in whole", 0);
    assert_eq!(place.json("whole/text_encoder/config.json"), place.json("in/text_encoder/config.json"));
    place.run("cast --to f16 --ignore fc1 in part", 0);
    assert_eq!(place.json("part/text_encoder/config.json")["dtype"], "float16");
}
