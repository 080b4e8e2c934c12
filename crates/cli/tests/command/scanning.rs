//! What `scan` finds.

use safetensors::Dtype;
use serde_json::{Value, json};

use crate::support::*;

fn findings(list: &Value) -> Vec<[&str; 2]> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|finding| ["kind", "tensor"].map(|key| finding[key].as_str().unwrap()))
        .collect()
}

#[test]
fn counts_places_and_ranges() {
    let (place, mut values) = (Place::new(), vec![0.5; 400_000]);
    (values[7], values[300_001], values[399_999], values[300_500]) =
        (-70_000.0, f32::NAN, f32::NAN, f32::NEG_INFINITY);
    place.save(
        "in.safetensors",
        &parts([("x", floats(&[400, 1000], &values)), ("y", filled(Dtype::I8, &[], 0xFD))]),
    );
    let report = place.scan("in.safetensors", 1);
    let expected = json!({
        "name": "x", "file": "in.safetensors", "dtype": "float32", "shape": [400, 1000], "read_as": "float32",
        "nan_count": 2, "pos_inf_count": 0, "neg_inf_count": 1, "first_bad_index": 300_001, "first_bad_position": [300, 1],
        "min": -70_000.0, "max": 0.5, "overflows_f16": true,
    });
    assert_eq!((&report["tensors"][0], &report["tensors"][1]["max"]), (&expected, &json!(-3.0)));
    assert_eq!(
        (findings(&report["problems"]), findings(&report["warnings"])),
        (vec![["non_finite", "x"]], vec![["overflows_f16", "x"]])
    );
    let text = place.run("scan in.safetensors", 1);
    assert!(text.starts_with("problem: x: 2 NaN and 1 Inf, the first at [300, 1]\n"), "{text}");
}

#[test]
fn each_way_that_a_scale_can_be_damaged() {
    let (layer, scale) = ("model.layers.0.self_attn.k_proj", "model.layers.0.self_attn.k_proj.weight_scale");
    for scheme in SCHEMES {
        let place = Place::with_model(1);
        place.run(&format!("quantize --transformers-only --scheme {scheme} in q"), 0);
        assert_eq!(place.scan("q", 0)["summary"]["quantized_weights"], 2);
        let sound = place.load("q/1.safetensors");
        let codes = format!("{layer}.{}", if scheme.contains('8') { "weight" } else { "weight_packed" });
        let damaged = |damage: &dyn Fn(&mut Parts), expected: &[[&str; 2]]| {
            let mut shard = sound.clone();
            damage(&mut shard);
            place.save("q/1.safetensors", &shard);
            assert_eq!(findings(&place.scan("q", 1)["problems"]), expected, "{scheme}");
        };
        damaged(&|shard| drop(shard.remove(scale)), &[["missing_tensor", scale], ["missing_scale", &codes]]);
        place.says("dequantize q out", 2, &["weight_scale"]);
        damaged(
            &|shard| drop(shard.insert(scale.into(), filled(sound[scale].0, &[3, 5], 0x38))),
            &[["misshapen", &codes]],
        );
        place.says("dequantize q out", 2, &["1.safetensors", "[3, 5]; expected"]);
        damaged(&|shard| shard.get_mut(scale).unwrap().2[..2].fill(0xFF), &[["non_finite_scale", scale]]);
        place.says("dequantize q out", 2, &["NaN or infinite", &codes, "--allow non-finite"]);
    }
}

#[test]
fn scales_that_are_negative_or_erase_codes() {
    let (place, scale) = (Place::new(), "a.weight_scale");
    let problems = |scales: [f32; 2], status| {
        let codes = Part(Dtype::F8_E4M3, vec![2, 2], vec![0x38, 0, 0x80, 0]);
        place.save("in.safetensors", &parts([("a.weight", codes), (scale, floats(&[2, 1], &scales))]));
        place.scan("in.safetensors", status)["problems"].clone()
    };
    assert_eq!(problems([1.0, 0.0], 0), json!([]));
    assert_eq!(findings(&problems([0.0, 1.0], 1)), [["zero_scale", scale]]);
    assert_eq!(findings(&problems([1.0, -1.0], 1)), [["negative_scale", scale]]);
    for (whole, kind) in [(0.0, "zero_scale"), (-1.0, "negative_scale")] {
        let (codes, scales) = (filled(Dtype::U8, &[1, 8], 0x70), filled(Dtype::F8_E4M3, &[1, 1], 0x38));
        place.save(
            "in.safetensors",
            &parts([("a.weight", codes), (scale, scales), ("a.weight_scale_2", floats(&[], &[whole]))]),
        );
        assert_eq!(findings(&place.scan("in.safetensors", 1)["problems"]), [[kind, "a.weight_scale_2"]]);
    }
    let shape = Part(Dtype::I64, vec![2], bytemuck::cast_slice(&[1i64, 8]).into());
    let int4 = [
        ("a.weight_packed", filled(Dtype::I32, &[1, 1], 1)),
        (scale, floats(&[1], &[-1.0])),
        ("a.weight_shape", shape),
    ];
    place.save("in.safetensors", &parts(int4));
    assert_eq!(findings(&place.scan("in.safetensors", 0)["warnings"]), [["negative_scale", scale]]);
}

#[test]
fn finite_parts_can_give_values_that_are_not() {
    let place = Place::new();
    let with_divisor = |divisor| {
        let (codes, scales) = (filled(Dtype::U8, &[1, 8], 0x77), filled(Dtype::F8_E4M3, &[1, 1], 0x38));
        let weight = [
            ("a.weight_packed", codes),
            ("a.weight_scale", scales),
            ("a.weight_global_scale", floats(&[1], &[divisor])),
        ];
        place.save("in.safetensors", &parts(weight));
    };
    with_divisor(0.0);
    assert_eq!(findings(&place.scan("in.safetensors", 1)["problems"]), [["non_finite", "a.weight_packed"]]);
    with_divisor(f32::INFINITY);
    place.says("dequantize in.safetensors out", 2, &["global scale is infinite"]);
    with_divisor(1e-5);
    assert_eq!(
        findings(&place.scan("in.safetensors", 0)["warnings"]),
        [["overflows_f16", "a.weight_packed"]]
    );
}

#[test]
fn scales_without_codes_and_codes_without_columns() {
    let place = Place::new();
    place.save("in.safetensors", &parts([("experts.down_proj_scales", filled(Dtype::U8, &[2, 3, 4], 0xFF))]));
    assert_eq!(
        findings(&place.scan("in.safetensors", 1)["problems"]),
        [["misshapen", "experts.down_proj_scales"]]
    );
    let shape = Part(Dtype::I64, vec![2], bytemuck::cast_slice(&[4i64, 0]).into());
    let empty = [
        ("a.weight_packed", filled(Dtype::I32, &[4, 0], 0)),
        ("a.weight_scale", filled(Dtype::BF16, &[4, 0], 0)),
        ("a.weight_shape", shape),
    ];
    place.save("in.safetensors", &parts(empty));
    place.run("dequantize in.safetensors out", 0);
    assert_eq!(place.load("out"), parts([("a.weight", filled(Dtype::BF16, &[4, 0], 0))]));
}

#[test]
fn names_stay_inert() {
    let (place, name) = (Place::new(), "a\u{1B}[2J\u{7F}\u{9B}\u{202E}\n\r\"é.up_proj.weight");
    place.save("in.safetensors", &parts([(name, floats(&[1, 1], &[f32::NAN]))]));
    assert_eq!(place.scan("in.safetensors", 1)["problems"][0]["tensor"], name);
    for (arguments, status, lines) in [
        ("scan in.safetensors", 1, 4),
        ("scan in.safetensors --json", 1, 1),
        ("quantize --scheme fp8-row in.safetensors out", 2, 1),
    ] {
        let printed = place.run(arguments, status);
        assert_eq!(printed.lines().count(), lines, "{printed}");
        assert!(printed.chars().all(|character| matches!(character, ' '..='~' | '\n' | 'é')), "{printed:?}");
    }
}
