//! `--dry-run`, `--json` and `--strict`.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn a_dry_run_writes_nothing_and_tells_what_a_real_one_does() {
    let place = Place::with_model(3);
    place.write("in/tokenizer.json", "{}");
    for (command, out) in
        [("quantize --scheme nvfp4 in", "q"), ("dequantize q", "d"), ("cast --to f32 in", "c")]
    {
        let mut dry = place.report(&format!("{command} {out} --dry-run"), 0);
        let printed = place.run(&format!("{command} {out} --dry-run"), 0);
        assert!(!place.path(out).exists());
        assert!(columns(&dry["tensors"], ["name"]).iter().all(|[name]| printed.contains(name)), "{printed}");

        let mut real = place.report(&format!("{command} {out}"), 0);
        let files = place.list(out);
        let size: u64 =
            files.iter().map(|file| fs::metadata(place.path(out).join(file)).unwrap().len()).sum();
        assert_eq!(dry["summary"]["output_file_bytes"], size);
        let rows = dry["tensors"].as_array().unwrap();
        let mut outputs =
            Vec::from_iter(rows.iter().flat_map(|row| columns(&row["outputs"], ["name"]).concat()));
        outputs.sort_unstable();
        assert!(place.load(out).keys().eq(outputs));

        // Only the losses need the values.
        for row in real["tensors"].as_array_mut().unwrap() {
            row.as_object_mut().unwrap().retain(|key, _| !key.ends_with("_count") && key != "relative_error");
        }
        assert_eq!(
            [dry["tensors"].take(), dry["files"].take()],
            [real["tensors"].take(), real["files"].take()]
        );
    }
    place.says("cast --to f32 --dry-run in c", 0, &["needs --force"]);
}

#[test]
fn the_losses_of_each_tensor() {
    let place = Place::new();
    place.save(
        "in.safetensors",
        &parts([("a", floats(&[3], &[1e9, 1e-20, -1e9])), ("b", floats(&[1], &[1.0]))]),
    );
    let report = place.report("cast --to f16 in.safetensors out", 0);
    let counts =
        |at: usize| ["overflow_count", "underflow_count"].map(|key| report["tensors"][at][key].clone());
    assert_eq!([counts(0), counts(1)], [[json!(2), json!(1)], [json!(0), json!(0)]]);
    assert!(report["warnings"][0].as_str().unwrap().contains("cannot hold the largest values of a"));
}

#[test]
fn under_strict_a_warning_leaves_the_output_as_it_was() {
    let place = Place::with_model(2);
    place.save("large.safetensors", &parts([("a", floats(&[1], &[1e9]))]));
    for (command, warning) in [
        ("quantize --scheme fp8-row --ignore q_proj --ignore k_proj in", "no weight could be quantized"),
        ("quantize --scheme fp8-row --ignore qproj in", "--ignore qproj matches no layer"),
        ("quantize --scheme fp8-row --include qproj in", "--include qproj matches no layer"),
        ("quantize --scheme fp8-row --ignore q_proj in", "vLLM and SGLang will refuse"),
        ("cast --to f16 --ignore qproj in", "--ignore qproj matches no layer"),
        ("cast --to f16 large.safetensors", "cannot hold the largest values of a"),
    ] {
        place.says(&format!("{command} new/out --strict"), 2, &[warning, "nothing was written"]);
        assert!(!place.path("new").exists(), "{command}");
        place.run("cast --to f32 --force in old", 0);
        let before = (place.list("old"), place.load("old"));
        place.says(&format!("{command} old --force --strict"), 2, &[warning]);
        assert!((place.list("old"), place.load("old")) == before, "{command}");
        place.says(&format!("{command} old --force"), 0, &[warning]);
    }
    place.run("quantize --strict --scheme nvfp4 in out", 0);
}
