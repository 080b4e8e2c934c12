//! What the first release stored. `format_1/` holds what it wrote in each scheme, and what it dequantized that to.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::*;

#[test]
fn its_checkpoints_scan_and_dequantize_to_the_same_bits() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format_1");
    for scheme in ["fp8-tensor", "fp8-row", "fp8-block", "int4-group", "mxfp4", "nvfp4"] {
        let place = Place::new();
        for name in ["config.json", "model.safetensors", "model.plain.safetensors"] {
            place.write(&format!("in/{name}"), fs::read(fixtures.join(scheme).join(name)).unwrap());
        }
        place.says("scan in", 0, &["0 problems and 0 warnings", "2 quantized weights"]);
        place.run("dequantize in out", 0);
        assert_eq!(place.load("out"), place.load("in/model.plain.safetensors"), "{scheme}");
    }
}

/// A run that has finished the first two of three shards, with the record that the first release kept.
fn unfinished(command: &str, in_record: &str) -> Place {
    let place = Place::with_model(2);
    place.run(&format!("{command} in out"), 0);
    for name in ["config.json", "model.safetensors.index.json", "2.safetensors"] {
        fs::remove_file(place.path(&format!("out/{name}"))).unwrap();
    }
    let stamp = |name: &str| {
        fs::metadata(place.path(name)).map(|file| (file.len(), file.modified().unwrap())).unwrap()
    };
    let inputs =
        ["0.safetensors", "1.safetensors", "2.safetensors", "config.json", "model.safetensors.index.json"]
            .map(|name| format!("in/{name}"))
            .map(|name| (place.path(&name).canonicalize().unwrap(), stamp(&name)));
    for shard in 0..2 {
        let tallies = json!({"x": {"overflowed": 7, "not_finite": 0, "error": 1.0, "energy": 2.0}});
        let job = format!("0.1.0 {in_record} {inputs:?}");
        let receipt =
            json!({"job": job, "stamp": stamp(&format!("out/{shard}.safetensors")), "tallies": tallies});
        place.write(&format!("out/.narrowcast-unfinished/{}.json", 6 + shard), receipt.to_string());
    }
    place.write("out/.narrowcast-unfinished/lock", "");
    place.write("out/.narrowcast-unfinished/partial", "half a shard");
    place
}

#[test]
fn its_unfinished_runs_resume() {
    let quantize = r#"quantize Format { name: Fp8Row, scheme: Scheme { element: F8E4M3Fn, block: Row, scale_rule: Ratio, scale_dtype: F32 } } []"#;
    for (command, in_record) in [("cast --to f16", "cast float16"), ("quantize --scheme fp8-row", quantize)] {
        let place = unfinished(command, in_record);
        place.says("scan out", 2, &["unfinished"]);
        place.says("cast --to f32 in out", 2, &["cannot be resumed", "another command"]);
        place.says(&format!("{command} in out"), 0, &["Kept 2 finished shards"]);
        place.run(&format!("{command} in fresh"), 0);
        assert!(place.list("out") == place.list("fresh") && place.load("out") == place.load("fresh"));
    }
    let place = unfinished("cast --to f16", "cast float16");
    place.write("in/config.json", "{}");
    place.says("cast --to f16 in out", 2, &["cannot be resumed", "has changed"]);
}
