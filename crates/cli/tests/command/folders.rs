//! The files of a model's folder besides its own shards.

use safetensors::Dtype;
use serde_json::json;

use crate::support::*;

const FURTHER: [&str; 3] = ["3_Dense/model.safetensors", "b.SAFETENSORS", "deep/er/head.safetensors"];

#[test]
fn further_weights_are_scanned_and_cast() {
    for name in FURTHER {
        let place = Place::with_model(1);
        let path = format!("in/{name}");
        // The name is also that of one of the model's own tensors.
        place.save(&path, &parts([("model.embed_tokens.weight", floats(&[3], &[1.0, f32::NAN, 1e6]))]));
        let report = place.scan("in", 1);
        let native = json!(name.replace('/', std::path::MAIN_SEPARATOR_STR));
        assert_eq!((&report["problems"][0]["file"], &report["summary"]["files"]), (&native, &json!(3)));
        place.says("scan in", 1, &[&format!("problem: {name}: model.embed_tokens.weight: 1 NaN")]);

        place.says(
            "cast --to f16 --allow overflow in out",
            0,
            &["Cast 4 tensors", &format!("model.embed_tokens.weight in {name}")],
        );
        assert!(place.load(&format!("out/{name}")).values().map(|part| part.0).eq([Dtype::F16]));
        assert_eq!(
            place.json("out/model.safetensors.index.json")["weight_map"].as_object().unwrap().len(),
            3
        );
        place.says("quantize --scheme fp8-row in q", 0, &[&format!("though they hold weights: {name}")]);
        assert_eq!(place.read(&format!("q/{name}")), place.read(&path));

        place.write(&path, "damaged");
        assert_eq!(place.scan("in", 1)["problems"][0]["kind"], "unreadable_file");
        place.says(
            "cast --force --to f16 in out",
            2,
            &[&format!("cannot cast {name}"), "truncated", "--allow partial"],
        );
        place.run("cast --force --allow partial --to f16 in out", 0);
        assert_eq!(place.read(&format!("out/{name}")), b"damaged");
    }
}

#[test]
fn a_model_in_a_subfolder_keeps_its_own_index_and_scales() {
    let place = Place::with_model(1);
    let codes =
        parts([("x.weight", filled(Dtype::F8_E4M3, &[2, 2], 0x40)), ("x.bias", floats(&[2], &[1.0; 2]))]);
    place.save_model("in/draft", &[codes.clone(), parts([("x.weight_scale", floats(&[], &[0.3]))])]);
    place.write("in/draft/config.json", r#"{"dtype": "float32"}"#);
    place.run("cast --to bf16 in out", 0);
    let (written, index) = (place.load("out/draft"), place.json("out/draft/model.safetensors.index.json"));
    assert_eq!((&written["x.weight"], written["x.bias"].0), (&codes["x.weight"], Dtype::BF16));
    assert_eq!(
        (&index["weight_map"]["x.bias"], &index["metadata"]["total_size"]),
        (&json!("0.safetensors"), &json!(12))
    );
    assert_eq!(place.json("out/draft/config.json"), json!({"dtype": "bfloat16"}));
}

#[test]
fn copies_and_pointers_are_left_out_by_name() {
    let place = Place::with_model(1);
    let copies = ["original/consolidated.00.pth", "onnx/model.onnx", "small.Q4_K.gguf", "pytorch_model.bin"];
    copies
        .iter()
        .chain(&["2_Dense/pytorch_model.bin"])
        .for_each(|name| place.write(&format!("in/{name}"), "weights"));
    place.write("in/tokenizer.model", POINTER);
    let named = [
        "original/",
        "onnx/",
        "small.Q4_K.gguf",
        "pytorch_model.bin",
        "2_Dense",
        "tokenizer.model",
        "Git LFS",
    ];
    place.says("scan in", 0, &named);
    assert_eq!(place.scan("in", 0)["left_out"].as_array().unwrap().len(), 6);
    place.says("cast --to f16 in out", 0, &named);
    assert_eq!(
        place.list("out").join(" "),
        "0.safetensors 1.safetensors 2_Dense config.json model.safetensors.index.json"
    );
}

#[test]
fn parts_of_a_model_are_not_taken_for_copies_of_it() {
    let place = Place::with_model(1);
    place.save("in/model_head.safetensors", &parts([("head", floats(&[], &[1.0]))]));
    place.save("in/model_old.safetensors", &place.load("in/1.safetensors"));
    place.write("in/s/model.safetensors", POINTER);
    ["speech_tokenizer.onnx", "model_head.pt", "s/pytorch_model.bin"]
        .iter()
        .for_each(|name| place.write(&format!("in/{name}"), "weights"));
    let copied = "though they hold weights: model_head.pt, s/pytorch_model.bin, speech_tokenizer.onnx.";
    place.says("cast --to f16 in out", 0, &["Cast 4 tensors", "old weights: model_old.safetensors.", copied]);
}

#[test]
fn a_scale_in_a_neighbouring_file_is_not_missed() {
    let codes = parts([("x.weight", filled(Dtype::F8_E4M3, &[2, 2], 0x40))]);
    let scale = parts([("x.weight_scale", floats(&[], &[0.25]))]);
    let place = Place::with_model(1);
    place.save("in/draft-1.safetensors", &codes);
    place.save("in/draft-2.safetensors", &scale);
    place.says("scan in", 0, &["1 quantized weight"]);
    place.run("cast --to bf16 in out", 0);
    assert_eq!(place.load("out/draft-1.safetensors"), codes);
    place.save("apart/model.safetensors", &codes);
    place.save("apart/scales.safetensors", &scale);
    place.says("cast --to bf16 apart cast", 2, &["`x.weight`", "scales.safetensors"]);
}

#[test]
fn a_shard_in_a_subfolder_is_not_also_a_companion() {
    let place = Place::new();
    for name in ["a", "b"] {
        place.save(&format!("in/w/{name}.safetensors"), &parts([(name, floats(&[], &[1.0]))]));
    }
    place.write(
        "in/model.safetensors.index.json",
        json!({"weight_map": {"a": "w/a.safetensors"}}).to_string(),
    );
    place.says("cast --to f16 in out", 0, &["Cast 2 tensors"]);
    place.says("cast --force --to bf16 in out", 0, &["Cast 2 tensors"]);
}

#[test]
fn an_old_model_under_other_names_is_replaced_whole() {
    let (place, weight) = (Place::new(), parts([("x", floats(&[], &[1.0]))]));
    place.save("in/unet.safetensors", &weight);
    place.write("in/sub/notes.txt", "");
    place.save("out/part-1.safetensors", &weight);
    place.write(
        "out/unet.safetensors.index.json",
        json!({"weight_map": {"x": "part-1.safetensors"}}).to_string(),
    );
    place.write("out/hf_quant_config.json", "{}");
    place.write("out/sub", "a file where a folder must go");
    let before = place.list("out");
    place.says("cast --force --to f16 in out", 2, &["out/sub"]);
    assert_eq!(place.list("out"), before);
    std::fs::remove_file(place.path("out/sub")).unwrap();
    place.says("cast --to f16 in out", 2, &["--force"]);
    place.run("cast --force --to f16 in out", 0);
    assert_eq!(place.list("out"), ["sub", "unet.safetensors"]);
}

#[test]
fn numbers_in_a_config_keep_their_digits() {
    let place = Place::with_model(1);
    let config = r#"{"a":18446744073709551616,"b":[-9223372036854775809,18446744073709551615,NaN],"c":"123456789012345678901234567890","d":1e+40}"#;
    place.write("in/config.json", config);
    place.run("cast --to f16 in out", 0);
    assert_eq!(
        String::from_utf8(place.read("out/config.json")).unwrap().split_whitespace().collect::<String>(),
        config
    );
}
