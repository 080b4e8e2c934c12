//! Files that cannot be read, and models that cannot be converted. Each message names the place and the cause.

use safetensors::Dtype;
use serde_json::json;

use crate::support::*;

#[track_caller]
fn refused_by_all(place: &Place, phrases: &[&str]) {
    for command in ["scan in", "cast --to f16 in out", "quantize --scheme nvfp4 in out", "dequantize in out"]
    {
        place.says(command, 2, phrases);
    }
    assert!(!place.path("out").exists());
}

#[test]
fn damaged_shards() {
    let place = Place::with_model(1);
    let sound = place.read("in/1.safetensors");
    let with_header =
        |header: &str| [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[0; 4]].concat();
    let claiming = |shape, offsets| {
        with_header(&json!({"x": {"dtype": "F32", "shape": shape, "data_offsets": offsets}}).to_string())
    };
    let one = json!({"dtype": "F32", "shape": [1], "data_offsets": [0, 4]});
    let cases = [
        (Vec::new(), "truncated"),
        (sound[..40].into(), "truncated"),
        (sound[..sound.len() - 1].into(), "truncated"),
        ([&sound[..], &[0]].concat(), "the file holds"),
        (POINTER.into(), "Git LFS"),
        (vec![0xFF; 64], "not a safetensors file"),
        (with_header("{\"x\": ["), "invalid header"),
        (claiming(vec![2], [0, 4]), "invalid header: `x` is F32 [2], which does not fit the bytes 0 to 4"),
        (claiming(vec![1], [4, 0]), "invalid header"),
        (claiming(vec![1u64 << 40], [0, 4u64 << 40]), "truncated"),
        (claiming(vec![1 << 40, 1 << 40], [0, 4]), "invalid header"),
        (with_header(r#"{"__metadata__": {"step": 5}}"#), "`step` in __metadata__ is 5, but only strings"),
        (with_header(&json!({"a": one, "b": one}).to_string()), "`a` and `b` overlap"),
        (with_header(r#"{"x": {"dtype": "F32", "shape": [1]}}"#), "`x`: missing field `data_offsets`"),
        (claiming(vec![1; 65], [0, 4]), "over 64 axes"),
    ];
    for (bytes, cause) in cases {
        place.write("in/1.safetensors", bytes);
        refused_by_all(&place, &["1.safetensors", cause]);
    }
}

#[test]
fn damaged_folders() {
    let place = Place::with_model(1);
    place.save("outside.safetensors", &parts([("x", floats(&[], &[1.0]))]));
    let (index, outside) = ("in/model.safetensors.index.json", place.path("outside.safetensors"));
    let sound = place.read(index);
    for (shard, cause) in [
        ("../outside.safetensors", "outside the folder"),
        (outside.to_str().unwrap(), "outside the folder"),
        ("9.safetensors", "9.safetensors"),
    ] {
        place.write(index, json!({"weight_map": {"x": shard}}).to_string());
        refused_by_all(&place, &[cause]);
    }
    for name in [index, "in/config.json"] {
        for (text, cause) in
            [("{\"weight_map\": ", "invalid JSON"), ("[]", "invalid JSON"), (POINTER, "Git LFS")]
        {
            place.write(name, text);
            refused_by_all(&place, &[&name[3..], cause]);
        }
        place.write(index, &sound);
    }
    let place = Place::new();
    refused_by_all(&place, &["in: "]);
    place.write("in/pytorch_model.bin", "");
    refused_by_all(&place, &["no .safetensors file"]);
    place.save("in/model-00001-of-00002.safetensors", &parts([("x", floats(&[], &[1.0]))]));
    refused_by_all(&place, &["only 1 of 2 shards"]);
    place.save("in/model-00002-of-00002.safetensors", &parts([("x", floats(&[], &[1.0]))]));
    refused_by_all(&place, &["`x` is also in"]);
}

#[test]
fn unknown_layouts_are_refused_by_name() {
    let (words, scales) = (filled(Dtype::I32, &[4, 4], 1), filled(Dtype::F16, &[4, 1], 0x3C));
    let awq =
        parts([("a.qweight", words.clone()), ("a.qzeros", words.clone()), ("a.scales", scales.clone())]);
    let offset = parts([
        ("a.weight_packed", words.clone()),
        ("a.weight_scale", scales),
        ("a.weight_zero_point", words),
    ]);
    let bitsandbytes =
        parts([("a.weight", filled(Dtype::BF16, &[8, 1], 1)), ("a.weight.absmax", floats(&[1], &[1.0]))]);
    for (shard, method, name) in [
        (&awq, json!({"quant_method": "gptq"}), "GPTQ"),
        (&awq, json!({"quant_method": "awq"}), "AWQ"),
        (&awq, json!(null), "GPTQ or AWQ"),
        (&offset, json!({"quant_method": "compressed-tensors"}), "zero points"),
        (&bitsandbytes, json!(null), "bitsandbytes"),
    ] {
        let place = Place::new();
        place.save("in/model.safetensors", shard);
        place.write("in/config.json", json!({"quantization_config": method}).to_string());
        place.says("dequantize in out", 2, &[name]);
        place.says("quantize --scheme fp8-row in out", 2, &[name]);
        place.says("scan in", 0, &["warning", name]);
        place.run("cast --to f32 in out", 0);
        assert_eq!(&place.load("out"), shard);
    }
}

#[test]
fn weights_that_are_not_finite_are_not_quantized() {
    for (scheme, bad) in SCHEMES.into_iter().flat_map(|scheme| [(scheme, f32::NAN), (scheme, f32::INFINITY)])
    {
        let (place, mut values) = (Place::new(), [1.0; 256]);
        values[200] = bad;
        place.save("in.safetensors", &parts([("up_proj.weight", floats(&[2, 128], &values))]));
        place.says(
            &format!("quantize --scheme {scheme} in.safetensors out"),
            2,
            &["up_proj.weight", "NaN or Inf"],
        );
        assert_eq!(place.list("out"), [""; 0]);
    }
}

#[test]
fn quantize_refuses_names_past_its_limits() {
    let place = Place::new();
    let with_prefix = |prefix: String| parts([(&format!("{prefix}up_proj.weight"), random_bf16(&[1, 1], 0))]);
    for prefix in ["a.".repeat(30_000), "a.".repeat(47), "a".repeat(1010) + "."] {
        place.save("in.safetensors", &with_prefix(prefix));
        let printed = place.run("quantize --scheme fp8-row in.safetensors out", 2);
        assert!(printed.contains("the limits are 1024 and 48") && printed.len() < 300, "{printed}");
    }
    place.save("in.safetensors", &with_prefix("a.".repeat(46)));
    place.run("quantize --scheme fp8-row in.safetensors out", 0);
}
