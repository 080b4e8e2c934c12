//! Other producers' layouts. Codes are dequantized or refused by name, and never taken for values.

use narrowcast_checkpoint::Checkpoint;
use safetensors::Dtype;
use serde_json::{Value, json};

use crate::support::*;

/// Codes of 2.0.
fn fp8(shape: &[usize]) -> Part {
    filled(Dtype::F8_E4M3, shape, 0x40)
}

/// Codes of 2.0, two to a byte.
fn fp4(dtype: Dtype, shape: &[usize]) -> Part {
    filled(dtype, shape, 0x44)
}

/// Scales of 0.25.
fn e8m0(dtype: Dtype, shape: &[usize]) -> Part {
    filled(dtype, shape, 125)
}

fn all(shape: &[usize], value: f32) -> Part {
    floats(shape, &vec![value; shape.iter().product()])
}

fn model(shard: &Parts, quantization: Value) -> Place {
    let place = Place::new();
    place.save("in/model.safetensors", shard);
    place.write("in/config.json", json!({"quantization_config": quantization}).to_string());
    place
}

#[track_caller]
fn cast_keeps_it(place: &Place) {
    place.says("cast --to bf16 in cast", 0, &["Left alone"]);
    assert_eq!(place.load("cast"), place.load("in"));
}

#[track_caller]
fn is_read(place: &Place, expected: Parts) {
    place.says("scan in", 0, &["0 problems and 0 warnings"]);
    place.run("dequantize --to f32 in out", 0);
    assert_eq!(place.load("out"), expected);
    cast_keeps_it(place);
    place.says("diff in out", 0, &["found 0 changed"]);
    // No layer here has a known name.
    place.says("quantize --scheme fp8-row --allow unloadable in again", 2, &["no weight could be quantized"]);
}

#[test]
fn a_scale_under_each_of_its_names() {
    let quarter = || all(&[], 0.25);
    for others in [
        parts([("x.qscale_weight", quarter()), ("x.qscale_act", quarter())]),
        parts([("x.scale_weight", quarter()), ("x.scale_input", quarter()), ("scaled_fp8", fp8(&[0]))]),
        parts([("x.weight_scale", quarter()), ("x.comfy_quant", filled(Dtype::U8, &[27], b' '))]),
        parts([("x.scale", e8m0(Dtype::F8_E8M0, &[2, 3]))]),
        parts([("x.weight_scale", all(&[2, 1, 3, 1], 0.25))]),
    ] {
        let shard = others.into_iter().chain(parts([("x.weight", fp8(&[256, 384]))])).collect();
        is_read(&model(&shard, Value::Null), parts([("x.weight", all(&[256, 384], 0.5))]));
    }
}

#[test]
fn mistrals_own_config_gives_the_blocks_and_is_rewritten() {
    let place = Place::new();
    let shard = parts([("x.weight", fp8(&[4, 8])), ("x.qscale_weight", all(&[2, 2], 0.25))]);
    place.save("in/consolidated.safetensors", &shard);
    let quantization = json!({"qformat_weight": "fp8_e4m3", "block_size_out": 2, "block_size_in": 4});
    place.write("in/params.json", json!({"dim": 8, "quantization": quantization}).to_string());
    is_read(&place, parts([("x.weight", all(&[4, 8], 0.5))]));
    assert_eq!(place.json("out/params.json"), json!({"dim": 8}));
    assert_eq!(place.read("cast/params.json"), place.read("in/params.json"));
}

#[test]
fn modelopts_stacked_experts() {
    let halves = [[0.5; 12], [1.0; 12]].concat();
    for (scale, values) in [(all(&[], 0.25), vec![0.5; 24]), (floats(&[2], &[0.25, 0.5]), halves)] {
        let shard = parts([
            ("experts.gate_up_proj", fp8(&[2, 3, 4])),
            ("experts.gate_up_proj_weight_scale", scale.clone()),
            ("experts.gate_up_proj_input_scale", scale),
            ("x.weight", fp8(&[2, 2])),
            ("x.weight_scale", all(&[], 0.25)),
        ]);
        let expected =
            parts([("experts.gate_up_proj", floats(&[2, 3, 4], &values)), ("x.weight", all(&[2, 2], 0.5))]);
        is_read(&model(&shard, json!({"quant_method": "modelopt"})), expected);
    }
}

#[test]
fn models_that_mix_widths() {
    let expected = || parts([("a.weight", all(&[2, 64], 0.5)), ("b.weight", all(&[2, 64], 0.5))]);
    let groups = json!({
        "group_0": {"weights": {"num_bits": 8, "type": "float"}},
        "group_1": {"weights": {"num_bits": 4, "type": "float", "group_size": 16}},
    });
    let modelopt = parts([
        ("a.weight", fp8(&[2, 64])),
        ("a.weight_scale", all(&[], 0.25)),
        ("b.weight", fp4(Dtype::U8, &[2, 32])),
        ("b.weight_scale", fp8(&[2, 4])),
        ("b.weight_scale_2", all(&[], 0.125)),
    ]);
    let config =
        json!({"quant_method": "modelopt", "quant_algo": "MIXED_PRECISION", "config_groups": groups});
    is_read(&model(&modelopt, config), expected());

    let deepseek = parts([
        ("a.weight", fp8(&[2, 64])),
        ("a.scale", e8m0(Dtype::F8_E8M0, &[1, 1])),
        ("b.weight", fp4(Dtype::I8, &[2, 32])),
        ("b.scale", e8m0(Dtype::F8_E8M0, &[2, 2])),
    ]);
    is_read(&model(&deepseek, json!({"quant_method": "fp8", "weight_block_size": [128, 128]})), expected());

    // 2.0 is 0b01_0000 in E2M3, and four of those fill three bytes.
    let mx = parts([
        ("a.weight_packed", Part(Dtype::U8, vec![2, 48], [0x10, 0x04, 0x41].repeat(32))),
        ("a.weight_scale", e8m0(Dtype::U8, &[2, 2])),
        ("b.weight_packed", fp4(Dtype::U8, &[2, 32])),
        ("b.weight_scale", e8m0(Dtype::U8, &[2, 2])),
    ]);
    is_read(&model(&mx, Value::Null), expected());
}

#[test]
fn what_may_be_a_scale_makes_a_layout_unknown() {
    let one = || all(&[], 0.25);
    let ordinary = parts([("y.weight", fp8(&[2, 2])), ("y.weight_scale", one())]);
    let cases = [
        ("x.weight", parts([("x.weight", fp8(&[4, 4])), ("x.w_scale", one())])),
        ("x.weight", parts([("x.weight", fp8(&[4, 4])), ("x.alpha", one())])),
        ("x.weight", parts([("x.weight", fp8(&[4, 4])), ("x.weight.sf", one())])),
        (
            "x.weight",
            parts([("x.weight", fp8(&[4, 4])), ("x.weight_scale", one()), ("x.weight_scale_2", one())]),
        ),
        (
            "x.weight",
            parts([("x.weight", fp8(&[4, 4])), ("x.weight_scale", one()), ("x.smooth_scale", one())]),
        ),
        ("x.weight", parts([("x.weight", fp8(&[4, 8])), ("x.weight_scale", all(&[2, 2], 1.0))])),
        ("x.weight", parts([("x.weight", fp8(&[4, 4])), ("x.quantizer.scale", one())])),
        ("x.weight", parts([("x.weight", fp8(&[4, 4])), ("x_scale", one())])),
        ("x.bias", parts([("x.bias", fp8(&[4])), ("x.bias_scale", one())])),
        ("x.codes", parts([("x.codes", filled(Dtype::I32, &[4, 4], 1)), ("x.scales", one())])),
        ("x.scale_weight", parts([("x.weight", all(&[4, 4], 1.0)), ("x.scale_weight", one())])),
        ("experts.w13", parts([("experts.w13", fp8(&[2, 4, 4])), ("experts.gate_up_scale", one())])),
        // Nothing says along which axis of these square matrices the scales lie.
        (
            "experts.up",
            parts([("experts.up", fp8(&[2, 4, 4])), ("experts.up_weight_scale", all(&[2, 4], 1.0))]),
        ),
        (
            "x.weight",
            parts([
                ("x.weight", fp4(Dtype::U8, &[4, 8])),
                ("x.weight_scale", fp8(&[4, 1])),
                ("x.weight_scale_2", one()),
                ("x.comfy_quant", filled(Dtype::U8, &[19], b' ')),
            ]),
        ),
    ];
    for (name, shard) in cases {
        for beside in [Parts::new(), ordinary.clone()] {
            let place = model(&shard.clone().into_iter().chain(beside).collect(), Value::Null);
            place.says(
                "scan in",
                0,
                &["0 problems and 1 warning", &format!("warning: {name}"), "unknown layout"],
            );
            assert!(!place.run("dequantize in out", 2).contains("narrowcast cast"));
            place.says("dequantize in out", 2, &[name, "cannot dequantize"]);
            place.says("quantize --scheme fp8-row in again", 2, &[name, "cannot dequantize"]);
            place.says("diff in in", 2, &[name, "cannot dequantize"]);
            cast_keeps_it(&place);
        }
    }
}

#[test]
fn an_unknown_format_is_a_warning_and_missing_scales_are_damage() {
    let shard =
        parts([("x.weight_packed", fp4(Dtype::U8, &[2, 12])), ("x.weight_scale", e8m0(Dtype::U8, &[2, 1]))]);
    let place =
        model(&shard, json!({"quant_method": "compressed-tensors", "format": "mxfp3-pack-quantized"}));
    place.says("scan in", 0, &["0 problems and 1 warning", "mxfp3"]);
    place.says("dequantize in out", 2, &["mxfp3"]);
    for lone in [("x.weight", fp8(&[2, 2])), ("experts.down_proj", fp8(&[2, 2, 2]))] {
        let place = model(
            &parts([lone.clone(), ("y.weight", fp8(&[2, 2])), ("y.scale_weight", all(&[], 1.0))]),
            Value::Null,
        );
        place.says("scan in", 1, &[lone.0, "is missing"]);
        place.says("dequantize in out", 2, &[lone.0, "is missing"]);
    }
}

#[test]
fn ordinary_parameters_beside_plain_float8_are_not_scales() {
    let shard = parts([
        ("logit_scale", all(&[], 1.0)),
        ("text_projection", fp8(&[2, 2])),
        ("norm.scale", fp8(&[2])),
        ("norm.weight", fp8(&[2])),
        ("mixer.matrix", fp8(&[2, 2])),
        ("mixer.output_scales", fp8(&[2])),
        ("attn.bias", filled(Dtype::U8, &[1, 1, 2, 2], 1)),
        ("attn.scale_attn", all(&[], 1.0)),
        ("x.weight", fp8(&[2, 2])),
        ("x.bias", all(&[2], 1.0)),
        ("x.lora.weight", all(&[2, 2], 1.0)),
    ]);
    let place = model(&shard, Value::Null);
    place.says("cast --to bf16 in out", 0, &["Cast 10 tensors"]);
    place.says("scan in", 0, &["0 problems and 0 warnings"]);
}

#[test]
fn gpt_oss_is_transposed() {
    let scales = Part(Dtype::U8, vec![1, 3, 1], vec![127, 128, 129]);
    let shard = parts([
        ("experts.down_proj_blocks", fp4(Dtype::U8, &[1, 3, 1, 16])),
        ("experts.down_proj_scales", scales),
    ]);
    let expected = floats(&[1, 32, 3], &[2.0, 4.0, 8.0].repeat(32));
    is_read(&model(&shard, json!({"quant_method": "mxfp4"})), parts([("experts.down_proj", expected)]));
}

/// Each code is 2.0, under scales that make it 0.5.
fn modelopt_nvfp4(layer: &str) -> Parts {
    parts([
        (&format!("{layer}.weight"), fp4(Dtype::U8, &[2, 32])),
        (&format!("{layer}.weight_scale"), fp8(&[2, 4])),
        (&format!("{layer}.weight_scale_2"), all(&[], 0.125)),
    ])
}

#[track_caller]
fn is_refused_unless_allowed(place: &Place, mark: &str) {
    for command in ["dequantize in out", "quantize --scheme fp8-row in out", "diff in in"] {
        place.says(command, 2, &[mark, "--allow layout"]);
    }
    assert!(
        Checkpoint::open(place.path("in"))
            .unwrap()
            .check()
            .is_err_and(|error| error.to_string().contains(mark))
    );
    assert_eq!(place.scan("in", 0)["warnings"][0]["kind"], "unknown_layout");
    cast_keeps_it(place);
    place.says("scan --allow layout in", 0, &["0 problems and 0 warnings"]);
    place.run("dequantize --allow layout --to f32 in out", 0);
    assert!(place.load("out").into_values().eq([all(&[2, 64], 0.5)]));
}

#[test]
fn a_key_that_is_not_known_is_refused_by_name() {
    let shard = modelopt_nvfp4("x");
    for (keys, mark) in [
        (json!({"swap_weight_nibbles": true}), "swap_weight_nibbles`: true"),
        (json!({"checkpoint_weight_scale_layout": "swizzled"}), "checkpoint_weight_scale_layout`"),
        (json!({"next_years_key": false}), "next_years_key`"),
        (json!({"quant_algo": "NVFP4_AWQ"}), "NVFP4_AWQ"),
        (json!({"config_groups": {"g": {"weights": {"order": 2}}}}), "config_groups.g.weights.order`"),
        (json!({"quantized_layers": {"x": {"weight_scale_encoding": "a"}}}), "x.weight_scale_encoding`"),
    ] {
        let mut config = keys.clone();
        config["quant_method"] = "modelopt".into();
        is_refused_unless_allowed(&model(&shard, config), mark);
        // ModelOpt's own file counts too, whatever config.json says.
        let place = model(&shard, json!({"quant_method": "modelopt"}));
        place.write("in/hf_quant_config.json", json!({"quantization": keys}).to_string());
        is_refused_unless_allowed(&place, mark);
    }
    let usual = json!({
        "quant_method": "modelopt", "quant_algo": "NVFP4", "producer": {"name": "modelopt"}, "ignore": ["lm_head"],
        "swap_weight_nibbles": false, "checkpoint_weight_scale_layout": "linear", "not_set": null,
    });
    is_read(&model(&shard, usual), parts([("x.weight", all(&[2, 64], 0.5))]));
}

#[test]
fn nvfp4_that_may_be_swizzled_is_refused() {
    for layer in ["double_blocks.0.img_attn.qkv", "model.diffusion_model.single_blocks.11.linear1"] {
        is_refused_unless_allowed(&model(&modelopt_nvfp4(layer), Value::Null), layer);
    }
    let place = Place::new();
    let note = json!({"quant_method": "modelopt", "quant_algo": "NVFP4"}).to_string();
    place.save_with("in/model.safetensors", &modelopt_nvfp4("x"), ("quantization_config", &note));
    is_refused_unless_allowed(&place, "the method `modelopt`");
}

#[test]
fn valid_scales_that_differ_from_the_declared_block_are_not_damage() {
    let config = |side| json!({"quant_method": "fp8", "weight_block_size": [side, side]});
    let table = parts([
        ("engram.embed.weight", fp8(&[64, 64])),
        ("engram.embed.scale", e8m0(Dtype::F8_E8M0, &[64, 2])),
    ]);
    is_read(&model(&table, config(32)), parts([("engram.embed.weight", all(&[64, 64], 0.5))]));

    let with_rows = |rows| {
        let shard = parts([
            ("qkv_proj.weight", fp8(&[384, 256])),
            ("qkv_proj.weight_scale_inv", all(&[rows, 2], 1.0)),
        ]);
        model(&shard, config(128))
    };
    with_rows(4).says("scan in", 0, &["0 problems and 1 warning", "4 rows of block scales"]);
    with_rows(4).says("dequantize in out", 2, &["qkv_proj.weight", "4 rows of block scales"]);
    assert_eq!(with_rows(2).scan("in", 1)["problems"][0]["kind"], "misshapen");
}
