//! Which tensors are converted, and for what reason.

use safetensors::Dtype;
use serde_json::json;

use crate::support::*;

fn model(config: &str, shard: &Parts) -> Place {
    let place = Place::new();
    place.save("in/model.safetensors", shard);
    place.write("in/config.json", config);
    place
}

fn matrices<const N: usize>(layers: [&str; N]) -> Parts {
    layers.iter().map(|layer| (format!("{layer}.weight"), random_bf16(&[4, 32], 0))).collect()
}

/// In the order of the tensors' names.
fn reasons(place: &Place, command: &str) -> Vec<String> {
    let report = place.report(&format!("{command} --dry-run in out"), 0);
    columns(&report["tensors"], ["reason"]).iter().map(|[reason]| reason.to_string()).collect()
}

#[test]
fn each_tensor_has_its_true_reason() {
    let matrix = || random_bf16(&[4, 32], 0);
    let cases = [
        ("a.up_proj.weight", matrix(), "linear"),
        ("b.up_proj.bias", random_bf16(&[4], 0), "not_matrix"),
        ("c.up_proj.weight", matrix(), "ignored"),
        ("d.up_proj.weight", random_bf16(&[4, 24], 0), "row_length"),
        ("e.up_proj.weight", filled(Dtype::F64, &[4, 32], 0), "unsupported_type"),
        ("f.up_proj.weight", random_bf16(&[0, 32], 0), "empty"),
        ("g.conv.weight", random_bf16(&[4, 2, 32], 0), "convolution"),
        ("h.embed_tokens.weight", matrix(), "embedding"),
        ("i.lm_head.weight", matrix(), "head"),
        ("j.mlp.gate.weight", matrix(), "router"),
        ("k.vision_tower.q_proj.weight", matrix(), "tower"),
        ("l.mixer.weight", matrix(), "unknown_layer"),
        ("m.position_ids", filled(Dtype::I64, &[1, 4], 0), "not_float"),
        ("n.attention.attention.query.weight", matrix(), "linear"),
        ("o.rotations", matrix(), "not_weight"),
    ];
    let shard = cases.iter().map(|(name, part, _)| (name.to_string(), part.clone())).collect();
    let place = model(r#"{"model_type": "vit"}"#, &shard);
    assert_eq!(reasons(&place, "quantize --scheme mxfp4 --ignore c"), cases.map(|case| case.2));
}

#[test]
fn include_adds_layers_and_ignore_wins() {
    let layers = ["m.embed_tokens", "m.lm_head", "m.mixer", "m.up_proj", "m.vision_tower.fc1"];
    let place = model(r#"{"model_type": "llama", "tie_word_embeddings": false}"#, &matrices(layers));
    let with = |options| reasons(&place, &format!("quantize --scheme int8-row {options}"));
    assert_eq!(with("--include m"), ["embedding", "head", "included", "linear", "included"]);
    assert_eq!(with("--include m --ignore mixer"), ["embedding", "head", "ignored", "linear", "included"]);
    assert_eq!(with("--include lm_head"), ["embedding", "included", "unknown_layer", "linear", "tower"]);
    let hopeless = "quantize --scheme int8-row --include mixer --ignore mixer --dry-run in out";
    place.says(hopeless, 2, &["--include mixer quantizes nothing", "matches --ignore", "--allow unmatched"]);
}

#[test]
fn include_is_refused_where_a_loader_would_misread_the_layer() {
    let run = |model_type: &str, class: &str, layer: &str, option: &str, status| {
        let config = json!({"model_type": model_type, "architectures": [class]}).to_string();
        let command = format!("quantize --scheme fp8-row --dry-run --include {layer} {option} in out");
        model(&config, &matrices([layer, "a.fc1"])).run(&command, status)
    };
    for (model_type, class, layer) in [
        ("llama", "LlamaForCausalLM", "model.embed_tokens"),
        ("mixtral", "MixtralForCausalLM", "a.block_sparse_moe.gate"),
        ("gpt2", "GPT2LMHeadModel", "h.0.mlp.c_fc"),
    ] {
        let printed = run(model_type, class, layer, "--no-sync", 2);
        assert!(
            [layer, "--transformers-only", "--allow unloadable"].iter().all(|text| printed.contains(text))
        );
        run(model_type, class, layer, "--strict --transformers-only", 0);
        assert!(run(model_type, class, layer, "--allow unloadable", 0).contains("warning"));
    }
    assert!(run("swin", "SwinModel", "a.fc2", "--transformers-only", 2).contains("transformers reworks"));
    for (model_type, class, layer) in [
        ("bert", "BertModel", "embeddings.word_embeddings"),
        ("bert", "BertForMaskedLM", "embeddings.position_embeddings"),
        ("t5", "T5ForConditionalGeneration", "shared"),
        ("llama", "LlamaForCausalLM", "lm_head"),
    ] {
        run(model_type, class, layer, "--strict", 0);
    }
}

#[test]
fn the_layers_of_diffusers_transformers_are_known() {
    let layers = ["b.attn.to_q", "b.attn.to_out.0", "b.attn.add_k_proj", "b.ff.net.0.proj", "b.ff.net.2"];
    let place = model(r#"{"_class_name": "FluxTransformer2DModel"}"#, &matrices(layers));
    assert_eq!(reasons(&place, "quantize --scheme fp8-row --strict --servers-only"), ["linear"; 5]);
    let refusal = ["diffusers does not load compressed-tensors", "--servers-only", "--allow unloadable"];
    place.says("quantize --scheme fp8-row in out", 2, &refusal);
    place.says("quantize --scheme fp8-row --transformers-only in out", 2, &refusal);
}

#[test]
fn cast_leaves_what_is_ignored() {
    let place = model("{}", &matrices(["a.norm", "b.up_proj"]));
    place.says(
        "cast --to float8_e4m3fn --ignore norm in out",
        0,
        &["Left alone (matches --ignore): a.norm.weight"],
    );
    let (before, after) = (place.load("in"), place.load("out"));
    assert_eq!(
        (&after["a.norm.weight"], after["b.up_proj.weight"].0),
        (&before["a.norm.weight"], Dtype::F8_E4M3)
    );
}

#[test]
fn from_one_scheme_to_another_is_as_through_a_plain_copy() {
    let place = Place::with_model(2);
    for (from, to) in SCHEMES.iter().zip(SCHEMES.iter().cycle().skip(3)) {
        place.run(&format!("quantize --force --transformers-only --scheme {from} in first"), 0);
        place.run("dequantize --force first plain", 0);
        for (input, output) in [("first", "direct"), ("plain", "expected")] {
            let options = format!("--force --transformers-only --scheme {to} --ignore layers.1");
            place.run(&format!("quantize {options} {input} {output}"), 0);
        }
        assert!(place.load("direct") == place.load("expected"), "{from} to {to}");
        assert_eq!(place.json("direct/config.json"), place.json("expected/config.json"));
        assert_eq!(place.scan("direct", 0)["summary"]["quantized_weights"], json!(2));
    }
}
