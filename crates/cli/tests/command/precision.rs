//! A change of type ruins no tensor, and leaves a config from which the model loads.

use safetensors::Dtype;
use serde_json::json;

use crate::support::*;

fn model(shard: &Parts, config: serde_json::Value) -> Place {
    let place = Place::new();
    place.save("in/model.safetensors", shard);
    place.write("in/config.json", config.to_string());
    place
}

fn types(place: &Place, folder: &str) -> Vec<Dtype> {
    place.load(folder).into_values().map(|part| part.0).collect()
}

#[test]
fn what_overflows_a_wide_type_is_refused() {
    let config = json!({"model_type": "bert", "dtype": "float32"});
    let place =
        model(&parts([("a", floats(&[2], &[1.0; 2])), ("mask", floats(&[2], &[-1e30, 0.0]))]), config);
    place.says("cast --to f16 in out", 2, &["mask", "bf16", "--allow overflow"]);
    assert!(!place.path("out").exists());
    // A loader would overflow it just the same, if the config named f16.
    place.says("cast --to f16 --ignore mask in out", 0, &["the config keeps its type", "mask"]);
    assert_eq!(types(&place, "out"), [Dtype::F16, Dtype::F32]);
    assert_eq!(place.json("out/config.json")["dtype"], "float32");

    let place = model(&parts([("mask", floats(&[2], &[f32::NEG_INFINITY, 0.0]))]), json!({}));
    place.run("cast --strict --to f16 in out", 0);
    assert_eq!(place.load("out")["mask"].2, [0x00, 0xFC, 0, 0]);
}

#[test]
fn a_tensor_that_the_new_type_would_ruin_keeps_its_own() {
    // Only what comes after the sample tells these apart.
    let late = |first: f32, rest: f32| floats(&[200_000], &[vec![first; 5000], vec![rest; 195_000]].concat());
    let cases = [
        ("float8_e4m3fn", floats(&[2], &[1e-4; 2]), "lossy"),
        ("float8_e5m2", floats(&[1], &[1.125]), "lossy"),
        ("float8_e4m3fn", late(1.0, 500.0), "out_of_range"),
        ("float8_e5m2", floats(&[2], &[1.0, f32::NEG_INFINITY]), "out_of_range"),
        ("f16", late(6e-8, 2e-8), "lossy"),
        ("f16", late(2e-8, 1.0), "float"),
        ("bf16", floats(&[1], &[1e-44]), "lossy"),
    ];
    for (to, tensor, reason) in cases {
        let place = model(&parts([("a", floats(&[1], &[1.0])), ("b", tensor.clone())]), json!({}));
        for options in [" --dry-run", ""] {
            let report = place.report(&format!("cast --to {to} in out{options}"), 0);
            assert_eq!(columns(&report["tensors"], ["reason"]).concat(), ["float", reason], "{to}");
        }
        assert_eq!(place.load("out")["b"] == tensor, reason != "float");
        place.run(&format!("cast --force --allow precision,overflow --to {to} in out"), 0);
        assert_ne!(place.load("out")["b"].0, Dtype::F32);
    }
}

#[test]
fn what_is_wider_than_the_model_stays_so() {
    let bias = floats(&[3], &[7.0, 7.001, 7.002]);
    let shard = parts([("gate.bias", bias.clone()), ("gate.weight", random_bf16(&[3, 32], 0))]);
    // A config often tells how a model was trained, and not how it is stored.
    for config in [json!({"dtype": "bfloat16"}), json!({"dtype": "float32"}), json!({})] {
        let place = model(&shard, config);
        for to in ["bf16", "f16", "float8_e4m3fn"] {
            place.says(&format!("cast --force --strict --to {to} in out"), 0, &["wider type", "gate.bias"]);
            assert_eq!(place.load("out")["gate.bias"], bias);
        }
        place.run("cast --force --to f64 in out", 0);
        assert_eq!(types(&place, "out"), [Dtype::F64; 2]);
        place.run("cast --force --allow precision --to bf16 in out", 0);
        assert_eq!(types(&place, "out"), [Dtype::BF16; 2]);
    }
}

#[test]
fn training_state_is_copied() {
    let moment = || floats(&[2], &[1e-12, 1.0]);
    for weights in ["model.safetensors", "mine.safetensors"] {
        let place = Place::new();
        place.save(
            &format!("in/{weights}"),
            &parts([("a", floats(&[1], &[1.0])), ("optimizer.a.m", moment())]),
        );
        let files = [
            ("optimizer.safetensors", parts([("a", moment())])),
            (
                "checkpoint-5/state.safetensors",
                parts([("0.exp_avg_sq", moment()), ("0.step", floats(&[], &[1e5]))]),
            ),
        ];
        files.iter().for_each(|(name, shard)| place.save(&format!("in/{name}"), shard));
        place.says("cast --strict --to f16 in out", 0, &["Cast 1 tensor", "they hold training state"]);
        assert_eq!(place.load(&format!("out/{weights}"))["optimizer.a.m"], moment());
        for (name, _) in files {
            assert_eq!(place.read(&format!("out/{name}")), place.read(&format!("in/{name}")));
        }
        assert_eq!(place.scan("in", 0)["summary"]["files"], 3);
        place.says(
            "cast --to f16 in/optimizer.safetensors half",
            2,
            &["training state", "--allow precision"],
        );
    }
}

#[test]
fn dequantize_gives_the_models_own_type() {
    for (dtype, name) in [(Dtype::F32, "float32"), (Dtype::F16, "float16"), (Dtype::BF16, "bfloat16")] {
        let shard = parts([
            ("norm.weight", filled(dtype, &[32], 0x3D)),
            ("up_proj.weight", filled(dtype, &[4, 32], 0x3D)),
        ]);
        let place = model(&shard, json!({"model_type": "llama", "dtype": name}));
        for scheme in ["fp8-row", "nvfp4"] {
            place.run(&format!("quantize --force --scheme {scheme} in q"), 0);
            place.says("dequantize --force q out", 0, &[name]);
            assert_eq!(place.load("out")["norm.weight"], shard["norm.weight"]);
            assert_eq!(
                (types(&place, "out"), &place.json("out/config.json")["dtype"]),
                (vec![dtype; 2], &json!(name))
            );
        }
    }
}

#[test]
fn dequantize_refuses_what_f16_cannot_hold() {
    for (scale, kind) in [(1e9, "overflow"), (1e-9, "precision")] {
        let weight =
            [("x.weight", filled(Dtype::F8_E4M3, &[2, 1], 0x38)), ("x.weight_scale", floats(&[], &[scale]))];
        let place = model(&parts(weight), json!({}));
        place.says("dequantize --to f16 in out", 2, &["x.weight", "bf16", &format!("--allow {kind}")]);
        place.run("dequantize --strict --to bf16 in out", 0);
    }
}

#[test]
fn the_config_of_every_part_gets_the_new_type() {
    let config = |dtype| {
        json!({
            "dtype": dtype, "encoder": {"dtype": dtype}, "decoder": {"torch_dtype": dtype},
            "talker": {"model_type": "a", "dtype": dtype, "codec_config": {"dtype": dtype}},
            "names": {"dtype": "float32"},
        })
    };
    let place = model(&parts([("a", floats(&[1], &[1.0]))]), config("float32"));
    place.run("cast --to bf16 in out", 0);
    assert_eq!(place.json("out/config.json"), config("bfloat16"));
}

#[test]
fn a_float8_model_says_in_which_type_it_computes() {
    let place = model(&parts([("a", random_bf16(&[64], 0))]), json!({"model_type": "t5"}));
    place.run("cast --to float8_e4m3fn in out", 0);
    assert_eq!(place.json("out/config.json"), json!({"model_type": "t5", "dtype": "bfloat16"}));
}

#[test]
fn only_a_mask_may_be_infinite_in_a_model_that_is_quantized() {
    for (name, value, status) in [
        ("norm.weight", f32::NAN, 2),
        ("norm.weight", f32::NEG_INFINITY, 2),
        ("up_proj.bias", f32::INFINITY, 2),
        ("attn.mask", f32::NEG_INFINITY, 0),
    ] {
        let place = model(
            &parts([(name, floats(&[1], &[value])), ("up_proj.weight", floats(&[1, 1], &[1.0]))]),
            json!({}),
        );
        assert_eq!(place.run("quantize --scheme fp8-row in out", status).contains(name), status == 2);
    }
}
