//! What `quantize` writes and says for the sake of servers. `.ci/servers` asks the servers' own code.

use narrowcast::{CastOptions, DType};
use regex_lite::Regex;
use serde_json::{Value, json};

use crate::support::*;

fn model(model_type: &str, shard: Parts) -> Place {
    let place = Place::new();
    place.save("in/model.safetensors", &shard);
    place.write("in/config.json", json!({"model_type": model_type, "dtype": "bfloat16"}).to_string());
    place
}

fn layers(names: &str, shape: &[usize]) -> Parts {
    names
        .split(' ')
        .zip(0..)
        .map(|(name, seed)| (format!("{name}.weight"), random_bf16(shape, seed)))
        .collect()
}

fn config(place: &Place, options: &str) -> Value {
    place.run(&format!("quantize --force {options} in out"), 0);
    place.json("out/config.json")["quantization_config"].clone()
}

fn is_ignored(config: &Value, layer: &str) -> bool {
    config["ignore"].as_array().unwrap().iter().map(|pattern| pattern.as_str().unwrap()).any(|pattern| {
        pattern
            .strip_prefix("re:")
            .map_or(pattern == layer, |regex| Regex::new(&format!("^{regex}")).unwrap().is_match(layer))
    })
}

#[test]
fn fp8_has_dynamic_activations_unless_it_is_weight_only() {
    let place = model("llama", layers("a.q_proj", &[128, 128]));
    for (scheme, strategy) in [("fp8-tensor", "tensor"), ("fp8-row", "token"), ("fp8-block", "group")] {
        let both = config(&place, &format!("--scheme {scheme}"));
        let (group, weights) = (&both["config_groups"]["group_0"], place.load("out"));
        assert_eq!([&both["format"], &group["input_activations"]["strategy"]], ["float-quantized", strategy]);
        assert_eq!(
            [&group["targets"], &group["input_activations"]["dynamic"]],
            [&json!(["Linear"]), &json!(true)]
        );
        let alone = config(&place, &format!("--scheme {scheme} --weight-only --transformers-only"));
        assert!(
            alone["config_groups"]["group_0"]["input_activations"].is_null() && place.load("out") == weights
        );
    }
}

#[test]
fn what_stays_plain_is_ignored_under_the_servers_names_too() {
    let mut shard =
        layers("l.0.self_attn.q_proj l.0.mlp.gate l.0.mlp.gate_proj visual.blocks.0.attn.qkv", &[8, 32]);
    shard.insert("l.0.mlp.experts.gate_up_proj".into(), random_bf16(&[2, 8, 32], 0));
    let written = config(&model("any", shard), "--scheme fp8-row");
    let plain =
        "lm_head l.0.mlp.gate l.0.mlp.experts l.0.mlp.experts.0.gate_proj visual.blocks.0.attn.qkv_proj";
    assert!(plain.split(' ').all(|layer| is_ignored(&written, layer)), "{written}");
    assert!(
        !["l.0.self_attn.qkv_proj", "l.0.mlp.gate_up_proj"].iter().any(|layer| is_ignored(&written, layer))
    );

    let names =
        [0, 1].map(|at| ["query", "key", "value"].map(|leaf| format!("layer.{at}.attention.self.{leaf}")));
    let bert = model("bert", layers(&names.concat().join(" "), &[8, 32]));
    let written = config(&bert, "--scheme nvfp4 --ignore layer.1");
    assert_eq!(
        [0, 1].map(|at| is_ignored(&written, &format!("layer.{at}.attention.output.qkv_proj"))),
        [false, true]
    );
    let scales =
        names[0].clone().map(|name| bert.load("out")[&format!("{name}.weight_global_scale")].clone());
    assert!(scales[0] == scales[1] && scales[1] == scales[2]);
}

/// In the order of the tensors' names.
fn reasons(place: &Place, options: &str) -> String {
    let report = place.report(&format!("quantize --dry-run --scheme {options} in out"), 0);
    columns(&report["tensors"], ["reason"]).concat().join(" ")
}

#[test]
fn a_fused_group_stays_plain_as_a_whole() {
    let place = model("llama", layers("a.k_proj a.o_proj a.q_proj b.k_proj", &[128, 128]));
    assert_eq!(reasons(&place, "fp8-row --ignore a.k_proj"), "ignored linear fused_with_plain linear");
    assert_eq!(
        reasons(&place, "fp8-row --ignore a.k_proj --transformers-only"),
        "ignored linear linear linear"
    );
    place.says("quantize --scheme fp8-row --ignore a.k_proj --strict in out", 2, &["fuse them", "a.q_proj"]);
    place.run("quantize --scheme fp8-row --ignore a.k_proj --ignore a.q_proj --strict in out", 0);
    place.says("quantize --scheme fp8-row --servers-only --transformers-only in out", 2, &["cannot be used"]);
}

#[test]
fn partial_blocks_stay_plain() {
    let shapes = [("a.k_proj", [64, 128]), ("a.o_proj", [128, 192]), ("a.q_proj a.up_proj", [128, 128])];
    let place = model("llama", shapes.iter().flat_map(|(names, shape)| layers(names, shape)).collect());
    assert_eq!(reasons(&place, "fp8-block"), "partial_blocks partial_blocks fused_with_plain linear");
    assert_eq!(reasons(&place, "fp8-block --transformers-only"), "linear linear linear linear");
    place.says("quantize --scheme fp8-block --strict in out", 2, &["whole blocks"]);
    let phrases = ["no weight could be quantized", "use fp8-row", "--transformers-only"];
    place.says("quantize --scheme fp8-block --ignore up_proj in out", 2, &phrases);
}

#[test]
fn what_a_loader_would_misread_stays_plain() {
    let (llama4, bloom) = ("a.k_proj a.o_proj a.q_proj a.v_proj", "a.fc1 a.query_key_value");
    let latent = "a.kv_a_proj_with_mqa a.kv_b_proj a.q_a_proj a.q_b_proj";
    for (model_type, names, scheme, expected) in [
        ("llama4", llama4, "fp8-row", "misread linear misread fused_with_plain"),
        ("llama4", llama4, "fp8-tensor", "linear linear linear linear"),
        ("llama", llama4, "fp8-row", "linear linear linear linear"),
        ("bloom", bloom, "nvfp4", "linear misread"),
        ("bloom", bloom, "fp8-row", "linear linear"),
        ("deepseek_v3", latent, "fp8-tensor", "fused_with_plain misread misread linear"),
        ("deepseek_v3", latent, "fp8-row", "linear misread linear linear"),
        ("afmoe", "a.experts.0.up_proj a.up_proj", "fp8-row", "misread linear"),
    ] {
        let place = model(model_type, layers(names, &[128, 128]));
        assert_eq!(reasons(&place, &format!("{scheme} --strict")), expected, "{model_type} in {scheme}");
        assert!(
            reasons(&place, &format!("{scheme} --transformers-only")).split(' ').all(|it| it == "linear")
        );
    }
    let place = model("llava", layers(llama4, &[128, 128]));
    place.write("in/config.json", r#"{"model_type": "llava", "text_config": {"model_type": "llama4_text"}}"#);
    place.says("quantize --scheme fp8-block in out", 0, &["vLLM would not load it as written"]);
}

#[test]
fn what_a_server_cannot_run_is_refused() {
    let dense = model("llama", layers("a.q_proj", &[128, 384]));
    let mixture = model("llama4_text", layers("a.experts.0.down_proj", &[128, 128]));
    for (place, options) in [
        (&dense, "int4-group --group-size 96"),
        (&dense, "fp8-block --weight-only"),
        (&dense, "int8-row --weight-only"),
        (&dense, "mxfp8 --weight-only"),
        (&mixture, "fp8-row --weight-only"),
        (&mixture, "int8-row"),
        (&mixture, "mxfp8"),
        (&mixture, "mxfp4"),
    ] {
        let command = |more| format!("quantize --dry-run --scheme {options} {more} in out");
        place.says(&command("--servers-only"), 2, &["SGLang", "--transformers-only", "--allow unloadable"]);
        place.says(&command("--allow unloadable"), 0, &["warning", "SGLang"]);
        place.run(&command("--transformers-only --strict"), 0);
    }
    for options in SCHEMES.into_iter().chain(["fp8-row --weight-only", "nvfp4 --weight-only"]) {
        dense.run(&format!("quantize --dry-run --strict --scheme {options} in out"), 0);
    }
}

#[test]
fn only_a_language_model_in_mxfp4_is_given_another_type() {
    let place = model("any", layers("a.fc1", &[8, 32]));
    for (class, options, expected) in [
        ("LlamaForCausalLM", "mxfp4", "bfloat16"),
        ("LlamaForCausalLM", "mxfp4 --transformers-only", "float16"),
        ("LlamaForCausalLM", "nvfp4", "float16"),
        ("LlamaForCausalLM", "mxfp8", "float16"),
        ("WhisperForConditionalGeneration", "mxfp4", "float16"),
    ] {
        let mut given = json!({"model_type": "any", "architectures": [class], "dtype": "float16"});
        given["is_encoder_decoder"] = class.starts_with("Whisper").into();
        place.write("in/config.json", given.to_string());
        config(&place, &format!("--scheme {options}"));
        assert_eq!(place.json("out/config.json")["dtype"], expected, "{class} in {options}");
    }
}

#[test]
fn glms_shared_expert_stays_plain_with_the_routed_ones() {
    let shard = layers("a.experts.0.up_proj a.o_proj a.shared_experts.up_proj", &[128, 128]);
    let [glm, other] =
        ["glm4_moe", "deepseek_v3"].map(|name| reasons(&model(name, shard.clone()), "fp8-block"));
    assert_eq!(
        [glm, other],
        ["expert_in_blocks linear expert_beside_plain", "expert_in_blocks linear linear"]
    );
}

#[test]
fn granites_stacks_are_ignored_as_experts() {
    let mut shard = layers("l.0.q_proj", &[8, 32]);
    shard.extend(layers("l.0.block_sparse_moe.input_linear", &[2, 8, 32]));
    let written = config(&model("granitemoe", shard), "--scheme fp8-row");
    assert!(is_ignored(&written, "l.0.block_sparse_moe.experts.0.gate_proj"));
}

#[test]
fn servers_only_quantizes_experts_that_transformers_would_not_load() {
    let place = model(
        "mixtral",
        layers("l.0.experts.0.w2 l.0.experts.1.w2 l.1.experts.0.w2 l.1.experts.1.w2", &[128, 128]),
    );
    place.says("quantize --scheme nvfp4 in out", 2, &["--servers-only"]);
    for scheme in ["nvfp4", "fp8-block"] {
        let written = config(&place, &format!("--scheme {scheme} --servers-only --ignore l.1.experts.0"));
        assert_eq!(
            [0, 1].map(|at| is_ignored(&written, &format!("l.{at}.experts.0.down_proj"))),
            [false, true]
        );
        assert_eq!(place.load("out").keys().filter(|name| name.ends_with("weight_scale")).count(), 2);
    }
}

/// Matrix `expert` of `stack`, from the column `start` on, transposed.
fn expert_weight(stack: &Part, expert: usize, start: usize, width: usize) -> Part {
    let (rows, cols) = (stack.1[1], stack.1[2]);
    let element = |(col, row)| stack.2[((expert * rows + row) * cols + start + col) * 2..][..2].to_vec();
    let places = (0..width).flat_map(|col| (0..rows).map(move |row| (col, row)));
    Part(stack.0, vec![width, rows], places.flat_map(element).collect())
}

#[test]
fn llama4s_experts_are_taken_apart_and_stacked_again() {
    let (hidden, width, experts) = (448, 320, "l.0.feed_forward.experts");
    let (gate_up, down) = (random_bf16(&[2, hidden, 2 * width], 1), random_bf16(&[2, width, hidden], 2));
    let (mut apart, attention) = (Parts::new(), layers("l.0.q_proj", &[8, 64]));
    for at in 0..2 {
        apart.insert(format!("{experts}.{at}.gate_proj.weight"), expert_weight(&gate_up, at, 0, width));
        apart.insert(format!("{experts}.{at}.up_proj.weight"), expert_weight(&gate_up, at, width, width));
        apart.insert(format!("{experts}.{at}.down_proj.weight"), expert_weight(&down, at, 0, hidden));
    }
    let stacks =
        parts([(&format!("{experts}.gate_up_proj"), gate_up), (&format!("{experts}.down_proj"), down)]);
    let [stacked, apart] = [stacks.clone(), apart]
        .map(|shard| model("llama4_text", shard.into_iter().chain(attention.clone()).collect()));
    apart.write("in/config.json", r#"{"dtype": "bfloat16"}"#);

    for scheme in SCHEMES {
        for place in [&stacked, &apart] {
            place
                .run(&format!("quantize --threads 64 --force --transformers-only --scheme {scheme} in q"), 0);
            place.run("dequantize --threads 64 --force q out", 0);
        }
        assert!(stacked.load("q") == apart.load("q"), "{scheme}");
        let (restacked, expected) = (stacked.load("out"), apart.load("out"));
        let up = expert_weight(&restacked[&format!("{experts}.gate_up_proj")], 1, width, width);
        let down = expert_weight(&restacked[&format!("{experts}.down_proj")], 1, 0, hidden);
        assert!(up == expected[&format!("{experts}.1.up_proj.weight")] && restacked.len() == 3, "{scheme}");
        assert!(down == expected[&format!("{experts}.1.down_proj.weight")], "{scheme}");
    }
    stacked.run("dequantize q/model.safetensors one.safetensors", 0);
    assert!(stacked.load("one.safetensors") == stacked.load("out"));
    // Experts that stay plain are taken apart too, since transformers expects that of any quantized model.
    stacked.run("quantize --force --scheme mxfp4 --ignore gate_up_proj in q", 0);
    assert_eq!(stacked.load("q").keys().filter(|name| name.ends_with("_proj.weight")).count(), 6);
    stacked.run("dequantize --force --to f32 q out", 0);
    for (name, stack) in &stacks {
        let wide = narrowcast::cast(&stack.as_bf16(), DType::F32, CastOptions::new()).unwrap();
        assert!(stacked.load("out")[name].2 == wide.as_bytes());
    }
    stacked.says("quantize --force --scheme mxfp4 --ignore l.0 in q", 2, &["no weight could be quantized"]);
}
