//! `--dry-run`, `--json`, `--all`, `--allow` and `--strict`.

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
}

#[test]
fn a_dry_run_fails_where_out_cannot_be_written() {
    let place = Place::with_model(1);
    place.run("cast --to f32 in old", 0);
    place.write("file", "");
    fs::create_dir_all(place.path("odd/config.json")).unwrap();
    for (out, cause) in
        [("old", "--force"), ("file", "cannot write"), ("file/out", "cannot write"), ("odd", "a folder")]
    {
        place.says(&format!("cast --to f32 --dry-run in {out}"), 2, &[cause]);
        place.says(&format!("cast --to f32 in {out}"), 2, &[cause]);
    }
    // Not even root can write there.
    #[cfg(target_os = "linux")]
    place.says("cast --to f32 --dry-run in /proc/out", 2, &["cannot write"]);
    place.run("cast --to f32 --dry-run --force in old", 0);
}

#[test]
fn scan_and_diff_show_the_worst_and_the_rest_on_request() {
    let place = Place::new();
    let side = |scale: f32| {
        let value =
            |index: usize| if index < 30 { f32::NAN } else { index as f32 + index.pow(2) as f32 * scale };
        (0..100)
            .map(|index| {
                (
                    format!("t{index:02}"),
                    floats(&[1], &[if scale == 0.0 { index as f32 } else { value(index) }]),
                )
            })
            .collect()
    };
    place.save("a.safetensors", &side(0.0));
    place.save("b.safetensors", &side(1.0));
    for command in ["scan b.safetensors", "diff a.safetensors b.safetensors"] {
        let (brief, full) = (place.run(command, 1), place.run(&format!("{command} --all"), 1));
        assert!(brief.starts_with("problem: t00") && brief.lines().count() <= 20, "{brief}");
        assert!(brief.contains("20 more, which --all lists") && brief.contains("30 problems"), "{brief}");
        assert!((0..100).all(|index| full.contains(&format!("\nt{index:02} "))), "{full}");
    }
    let printed = place.run("scan a.safetensors", 0);
    assert!(printed.lines().nth(1).unwrap().starts_with("t99") && !printed.contains("t94"), "{printed}");
}

#[test]
fn the_losses_of_each_tensor() {
    let place = Place::new();
    place.save(
        "in.safetensors",
        &parts([("a", floats(&[3], &[1e9, 1e-20, -1e9])), ("b", floats(&[1], &[1.0]))]),
    );
    let report = place.report("cast --to f16 --allow overflow in.safetensors out", 0);
    let counts =
        |at: usize| ["overflow_count", "underflow_count"].map(|key| report["tensors"][at][key].clone());
    assert_eq!([counts(0), counts(1)], [[json!(2), json!(1)], [json!(0), json!(0)]]);
    assert!(report["warnings"][0].as_str().unwrap().contains("cannot hold 2 large values of a"));
}

#[test]
fn a_refusal_leaves_the_output_as_it_was_and_names_its_override() {
    let place = Place::with_model(2);
    // Only the last shard shows the fault.
    let weight = |value| parts([("z.up_proj.weight", floats(&[1], &[value]))]);
    let first = || parts([("a.up_proj.weight", floats(&[1, 1], &[1.0]))]);
    place.save_model("large", &[first(), weight(1e9)]);
    place.save_model("nan", &[first(), weight(f32::NAN)]);
    for (command, cause, kind) in [
        ("quantize --scheme fp8-row --ignore qproj in", "--ignore qproj matches no layer", "unmatched"),
        ("quantize --scheme fp8-row --include qproj in", "--include qproj matches no layer", "unmatched"),
        ("cast --to f16 --ignore qproj in", "--ignore qproj matches no layer", "unmatched"),
        ("cast --to f16 large", "cannot hold 1 large value of z.up_proj.weight", "overflow"),
        ("quantize --scheme fp8-row nan", "NaN or Inf in 1 value of z.up_proj.weight", "non-finite"),
    ] {
        let allow = format!("--allow {kind}");
        place.run("cast --to f32 --force in old", 0);
        let before = (place.list("old"), place.load("old"));
        for (options, phrase) in
            [("--allow layout", &*allow), (&format!("{allow} --strict"), "nothing was written")]
        {
            place.says(&format!("{command} new/out {options}"), 2, &[cause, phrase]);
            assert!(!place.path("new").exists(), "{command}");
            place.says(&format!("{command} old --force {options}"), 2, &[cause]);
            assert!((place.list("old"), place.load("old")) == before, "{command}");
        }
        place.says(&format!("{command} old --force --allow layout,{kind}"), 0, &["warning: ", cause]);
    }
    place.says(
        "quantize --scheme fp8-row --ignore q_proj --ignore k_proj in out",
        2,
        &["no weight could be"],
    );
    place.run("quantize --strict --scheme nvfp4 in out", 0);
}
