//! `cast`, `quantize` and `dequantize` on sound input.

use narrowcast::{BlockShape, DType, QuantizeOptions, ScaleRule, Scheme};
use safetensors::{Dtype, SafeTensors};
use serde_json::json;

use crate::support::*;

/// What the library makes of the whole weight at once.
fn round_trip(weight: &Part, scheme: &str) -> Vec<u8> {
    let scheme = match scheme {
        "mxfp4" => Scheme::MXFP4.scale_rule(ScaleRule::Even),
        "mxfp8" => Scheme::MXFP8.scale_rule(ScaleRule::RCeil),
        "int4-group" => Scheme::INT4_GROUP
            .block(BlockShape::Group(64))
            .scale_dtype(DType::BF16)
            .scale_rule(ScaleRule::Search),
        _ => scheme.parse::<Scheme>().unwrap().scale_dtype(DType::BF16),
    };
    let quantized = narrowcast::quantize(&weight.as_bf16(), scheme, QuantizeOptions::new()).unwrap();
    narrowcast::dequantize(&quantized.view(), DType::BF16).unwrap().as_bytes().into()
}

#[test]
fn pieces_give_what_the_whole_weight_would() {
    // With this many threads a piece is small, so that rows and bands of blocks are cut too.
    for shape in [[700, 576], [2, 300_032 + 64], [130, 4160]] {
        let (place, weight) = (Place::new(), random_bf16(&shape, 1));
        place.save("in.safetensors", &parts([("up_proj.weight", weight.clone())]));
        for scheme in &SCHEMES[..7] {
            place.run(
                &format!("quantize --threads 64 --force --scheme {scheme} in.safetensors q.safetensors"),
                0,
            );
            place.run("dequantize --threads 64 --force q.safetensors out.safetensors", 0);
            let expected =
                parts([("up_proj.weight", Part(Dtype::BF16, shape.into(), round_trip(&weight, scheme)))]);
            assert!(place.load("out.safetensors") == expected, "{scheme} on {shape:?}");
        }
    }
}

#[test]
fn fused_layers_share_the_scale_of_nvfp4_across_shards() {
    let place = Place::new();
    let weight = |name, largest| parts([(name, floats(&[1, 16], &[largest; 16]))]);
    let names = ["a.q_proj.weight", "a.v_proj.weight", "a.o_proj.weight", "b.q_proj.weight"];
    place.save_model(
        "in",
        &[weight(names[0], 1.0), weight(names[1], -42.0), weight(names[2], 84.0), weight(names[3], 21.0)],
    );
    place.run("quantize --scheme nvfp4 --scale-rule plain in out", 0);
    let written = place.load("out");
    let scales = names.map(|name| written[&format!("{name}_global_scale")].clone());
    assert_eq!(scales, [64.0, 64.0, 32.0, 128.0].map(|scale| floats(&[1], &[scale])));
}

#[test]
fn the_rest_of_the_folder_is_kept() {
    let place = Place::with_model(2);
    let config = "\u{FEFF}{\r\n\t\"z\": [1e-05, Infinity, \"NaN\"],\r\n\t\"torch_dtype\" : \"bfloat16\", \"text_config\": {\"dtype\": \"bfloat16\"}}";
    place.write("in/config.json", config);
    for name in
        ["tokenizer.json", "pooling/config.json", "pytorch_model.bin", "pytorch_model.md", ".git/HEAD"]
    {
        place.write(&format!("in/{name}"), name);
    }
    place.says(
        "quantize --scheme fp8-row in q",
        0,
        &["4 weights", "% saved", "worst", "embed_tokens", "pytorch_model.bin"],
    );
    place.run("dequantize --to f16 q out", 0);

    let files = "0.safetensors 1.safetensors 2.safetensors config.json model.safetensors.index.json pooling pytorch_model.md tokenizer.json";
    assert_eq!(place.list("out").join(" "), files);
    assert_eq!(place.read("out/pooling/config.json"), b"pooling/config.json");
    let config: String =
        String::from_utf8(place.read("out/config.json")).unwrap().split_whitespace().collect();
    assert_eq!(
        config,
        r#"{"z":[0.00001,Infinity,"NaN"],"torch_dtype":"float16","text_config":{"dtype":"float16"}}"#
    );
    for folder in ["q", "out"] {
        let (index, written) =
            (place.json(&format!("{folder}/model.safetensors.index.json")), place.load(folder));
        assert_eq!(
            index["metadata"],
            json!({"total_size": written.values().map(|part| part.2.len()).sum::<usize>(), "extra": 5})
        );
        assert!(index["weight_map"].as_object().unwrap().keys().eq(written.keys()));
        let (_, header) =
            SafeTensors::read_metadata(&place.read(&format!("{folder}/1.safetensors"))).unwrap();
        assert_eq!(header.metadata().as_ref().unwrap()["origin"], "a test");
    }
    assert!(place.load("out").values().all(|part| part.0 == Dtype::F16));
}

#[test]
fn only_layers_known_to_be_linear_are_quantized() {
    let linear = [
        "layers.0.mlp.up_proj",
        "layers.1.mlp.up_proj",
        "layers.10.mlp.up_proj",
        "layers.0.attention.self.query",
    ];
    let others = ["wte", "lm_head", "layers.0.mlp.gate", "h.0.attn.c_attn", "vision_tower.0.q_proj"];
    let place = Place::new();
    place.save(
        "in.safetensors",
        &linear
            .iter()
            .chain(&others)
            .map(|name| (format!("{name}.weight"), random_bf16(&[4, 32], 0)))
            .collect(),
    );
    let quantized = |options: &str| {
        place.says(
            &format!("quantize --force --scheme mxfp4 {options}in.safetensors out"),
            0,
            &["Left alone (embedding): wte.weight", "does not know; see --include): h.0.attn.c_attn.weight"],
        );
        let written = place.load("out");
        assert!(others.iter().all(|name| written.contains_key(&format!("{name}.weight"))));
        linear.map(|name| written.contains_key(&format!("{name}.weight_packed")))
    };
    assert_eq!(quantized(""), [true; 4]);
    assert_eq!(quantized("--ignore layers.1 "), [true, false, true, true]);
    assert_eq!(quantized("--ignore *.1*.up_* --ignore query "), [true, false, false, false]);
    assert_eq!(quantized(r"--ignore re:layers\.0 "), [false, true, true, false]);
    place.says(
        "quantize --force --scheme mxfp4 --ignore proj in.safetensors out",
        2,
        &["--ignore proj matches no layer"],
    );
}

#[test]
fn groups_must_divide_the_rows() {
    let place = Place::with_model(1);
    place.says(
        "quantize --scheme int4-group --group-size 128 in out",
        2,
        &["192 columns", "k_proj", "try 64"],
    );
    place.says("quantize --scheme fp8-row --group-size 64 in out", 2, &["is for int4-group"]);
    place.says(
        "quantize --scheme int4-group --group-size 96 --transformers-only in out",
        0,
        &["int4-group of 96"],
    );
    assert_eq!(place.load("out")["model.layers.0.self_attn.k_proj.weight_scale"].1, [64, 2]);
    place.save("odd.safetensors", &parts([("up_proj.weight", random_bf16(&[2, 40], 0))]));
    place.says(
        "quantize --scheme mxfp4 odd.safetensors odd",
        2,
        &["no weight could be", "groups of 32 do not divide"],
    );
    assert!(!place.path("odd").exists());
}

#[test]
fn searching_lowers_the_error_and_changes_no_layout() {
    let place = Place::with_model(1);
    for scheme in ["nvfp4", "int4-group"] {
        let [plain, searched] = ["plain", "search"].map(|rule| {
            let printed =
                place.run(&format!("quantize --force --scheme {scheme} --scale-rule {rule} in {rule}"), 0);
            let error: f64 =
                printed.split("RMS: ").nth(1).unwrap().split('%').next().unwrap().parse().unwrap();
            let layout =
                Vec::from_iter(place.load(rule).into_iter().map(|(name, part)| (name, part.0, part.1)));
            place.scan(rule, 0);
            (error, layout, place.json(&format!("{rule}/config.json")))
        });
        assert!(searched.0 < plain.0, "{scheme}: {} and {}", searched.0, plain.0);
        assert_eq!((searched.1, searched.2), (plain.1, plain.2));
        place.run(&format!("quantize --force --scheme {scheme} in default"), 0);
        assert!(place.load("default") == place.load("search"), "{scheme}");
    }
    place.says("quantize --scheme mxfp4 --scale-rule search in out", 2, &["is for nvfp4 and int4-group"]);
}

#[test]
fn cast_counts_what_overflows() {
    let place = Place::new();
    let values = floats(&[6], &[65519.0, 65520.0, -1e9, f32::INFINITY, f32::NAN, 460.0]);
    place.save(
        "in.safetensors",
        &parts([("x", values), ("steps", filled(Dtype::I64, &[2], 1)), ("none", floats(&[0, 3], &[]))]),
    );
    place.says(
        "cast --to f16 --allow overflow in.safetensors half.safetensors",
        0,
        &["warning: float16 cannot hold 2 large values of x"],
    );
    let half = place.load("half.safetensors");
    assert_eq!(
        half["x"].2,
        bytemuck::cast_slice::<u16, u8>(&[0x7BFF, 0x7C00, 0xFC00, 0x7C00, 0x7E00, 0x5F30])
    );
    assert_eq!(
        (&half["steps"], &half["none"]),
        (&filled(Dtype::I64, &[2], 1), &filled(Dtype::F16, &[0, 3], 0))
    );
    place.says(
        "cast --to float8_e4m3fn --allow overflow in.safetensors byte.safetensors",
        0,
        &["cannot hold 4 large values of x"],
    );
    assert_eq!(place.load("byte.safetensors")["x"].2, [0x7E, 0x7E, 0xFE, 0x7E, 0x7F, 0x7E]);
    place.says("cast --to bf16 byte.safetensors back.safetensors", 0, &["2 tensors"]);
}

#[test]
fn values_lost_to_zero_are_counted_and_the_worst_tensors_named() {
    let place = Place::new();
    for (to, tiny) in [("float8_e4m3fn", 1e-4), ("float8_e5m2fnuz", 1e-6), ("f16", 1e-8), ("bf16", 1e-44)] {
        let (some, all) = (floats(&[5], &[0.0, -0.0, 1.0, tiny, -tiny]), floats(&[2], &[tiny; 2]));
        place
            .save("in.safetensors", &parts([("a", some), ("b", all), ("c", floats(&[2], &[0.0, f32::NAN]))]));
        let line = "4 values underflowed to zero in 2 tensors, worst in b (100.00% of it), a (40.00% of it).";
        place.says(&format!("cast --force --allow precision --to {to} in.safetensors out"), 0, &[line]);
    }
    assert!(!place.run("cast --force --to f64 in.safetensors out", 0).contains("underflowed"));
    let weight =
        [("x.weight", filled(Dtype::F8_E4M3, &[2, 1], 0x38)), ("x.weight_scale", floats(&[2], &[1e-9, 1e9]))];
    place.save("in.safetensors", &parts(weight));
    place.says(
        "dequantize --force --allow overflow,precision --to f16 in.safetensors out",
        0,
        &["1 value underflowed", "cannot hold 1 large value"],
    );
}

#[test]
fn cast_leaves_codes_and_their_scales_alone() {
    for scheme in SCHEMES {
        let place = Place::with_model(1);
        place.run(&format!("quantize --transformers-only --scheme {scheme} in q"), 0);
        place.says("cast --to float8_e4m3fn q out", 2, &["would pass for codes"]);
        place.says("cast --to f32 q out", 0, &["1 tensor ", "2 quantized weights"]);
        let (mut before, mut after) = (place.load("q"), place.load("out"));
        assert_eq!(after.remove("model.embed_tokens.weight").unwrap().0, Dtype::F32);
        before.remove("model.embed_tokens.weight");
        assert!(before == after, "{scheme}");
        assert_eq!(
            place.json("q/config.json")["quantization_config"],
            place.json("out/config.json")["quantization_config"]
        );
    }
}

#[test]
fn one_shard_of_a_quantized_model_still_holds_codes() {
    let (place, shard) = (Place::new(), "in/model-00001-of-00002.safetensors");
    place.save(shard, &parts([("up_proj.weight", filled(Dtype::F8_E4M3, &[2, 2], 0x38))]));
    place.write("in/config.json", r#"{"quantization_config": {"quant_method": "fp8"}}"#);
    place.says(&format!("dequantize {shard} out.safetensors"), 2, &["weight_scale_inv", "whole folder"]);
    place.says(&format!("cast --to bf16 {shard} out.safetensors"), 0, &["Cast 0 tensors"]);
    assert_eq!(place.load("out.safetensors"), place.load(shard));
}

#[test]
fn with_no_config_the_largest_plain_tensor_tells_the_models_type() {
    let (place, matrix) = (Place::new(), random_bf16(&[4, 32], 0));
    let model = [("up_proj.weight", matrix.clone()), ("wte.weight", matrix), ("bias", floats(&[1], &[1.0]))];
    place.save("in.safetensors", &parts(model));
    place.run("quantize --scheme fp8-row in.safetensors q.safetensors", 0);
    place.run("dequantize --to f16 q.safetensors out.safetensors", 0);
    let types: Vec<_> = place.load("out.safetensors").into_values().map(|part| part.0).collect();
    assert_eq!(types, [Dtype::F32, Dtype::F16, Dtype::F16]);
}

#[test]
fn the_error_is_measured_at_any_magnitude() {
    let place = Place::new();
    for scale in [1e-30, 1.0, 1e30] {
        // 16.99 becomes 16: an error of 0.99, in a weight whose norm is 448.3.
        place.save(
            "in.safetensors",
            &parts([("up_proj.weight", floats(&[1, 2], &[448.0 * scale, 16.99 * scale]))]),
        );
        place.says("quantize --force --scheme fp8-row in.safetensors out", 0, &["0.22% in all"]);
    }
    place.save("in.safetensors", &parts([("up_proj.weight", floats(&[1, 32], &[f32::MAX; 32]))]));
    place.says("quantize --force --scheme mxfp4 in.safetensors out", 0, &["25.00% in all"]);
    // The scale of the largest f16 rounds up, and a tensor's scale is not found by the library.
    place
        .save("in.safetensors", &parts([("up_proj.weight", Part(Dtype::F16, vec![1, 1], vec![0xFF, 0x7B]))]));
    place.says(
        "quantize --force --scheme fp8-tensor in.safetensors out",
        2,
        &["up_proj", "come back as Inf"],
    );
}

#[test]
fn info_and_selftest_name_the_backends() {
    let best = narrowcast::Backend::best().name();
    Place::new().says("info", 0, &["scalar", best]);
    Place::new().says("selftest", 0, &["ok", best]);
}
