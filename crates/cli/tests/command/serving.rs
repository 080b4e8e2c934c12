//! What `quantize` writes and says for the sake of servers. `servers.py`, one folder up, asks the servers' own code.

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
    let place = Place::with_model(1);
    for (scheme, strategy) in [("fp8-tensor", "tensor"), ("fp8-row", "token"), ("fp8-block", "group")] {
        let both = config(&place, &format!("--scheme {scheme}"));
        let (group, weights) = (&both["config_groups"]["group_0"], place.load("out"));
        assert_eq!([&both["format"], &group["input_activations"]["strategy"]], ["float-quantized", strategy]);
        assert_eq!(
            [&group["targets"], &group["input_activations"]["dynamic"]],
            [&json!(["Linear"]), &json!(true)]
        );
        let alone = config(&place, &format!("--scheme {scheme} --weight-only"));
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

#[test]
fn what_a_server_refuses_is_written_with_a_warning() {
    let place = model("llama", layers("a.q_proj a.k_proj a.o_proj", &[128, 384]));
    let warns = |place: &Place, options| {
        place.run(&format!("quantize --force --scheme {options} in out"), 0).contains("vLLM")
    };
    for options in ["fp8-row --ignore k_proj", "int4-group --group-size 96", "fp8-block --weight-only"] {
        assert!(warns(&place, options), "{options}");
    }
    for options in
        SCHEMES.into_iter().chain(["fp8-row --ignore o_proj", "fp8-row --ignore k_proj --ignore q_proj"])
    {
        assert!(!warns(&place, options), "{options}");
    }
    assert!(warns(&model("llama", layers("a.q_proj", &[64, 128])), "fp8-block"));
    assert!(warns(&model("mixtral", layers("a.experts.0.w2", &[128, 128])), "fp8-row --weight-only"));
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
    let [stacked, apart] = [("llama4_text", stacks.clone()), ("any", apart)]
        .map(|(model_type, shard)| model(model_type, shard.into_iter().chain(attention.clone()).collect()));

    for scheme in SCHEMES {
        for place in [&stacked, &apart] {
            place.run(&format!("quantize --threads 64 --force --servers-only --scheme {scheme} in q"), 0);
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
    stacked.says("quantize --force --scheme mxfp4 --ignore l.0 in q", 0, &["plain copy"]);
    assert!(stacked.load("q") == stacked.load("in"));
}
