//! What is and is not overwritten, and what is left by a run that is cut short.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use crate::support::*;

const QUANTIZE: &str = "quantize --scheme fp8-row in out";

#[test]
fn nothing_is_replaced_without_force() {
    let place = Place::with_model(1);
    for name in ["config.json", "1.safetensors", "model.safetensors"] {
        place.write(&format!("out/{name}"), "mine");
        place.says(QUANTIZE, 2, &[name, "--force"]);
        assert_eq!(
            (place.list("out"), place.read(&format!("out/{name}"))),
            (vec![name.into()], b"mine".into())
        );
        fs::remove_file(place.path(&format!("out/{name}"))).unwrap();
    }
    place.write("out/notes.txt", "mine");
    place.write("out/model.safetensors", "a loader would prefer this");
    place.write("out/model-00001-of-00002.safetensors", "and some would read this too");
    place.run(&format!("{QUANTIZE} --force"), 0);
    assert_eq!(
        place.list("out").join(" "),
        "0.safetensors 1.safetensors config.json model.safetensors.index.json notes.txt"
    );
    place.says(QUANTIZE, 2, &["--force"]);
}

#[test]
fn the_input_is_never_changed() {
    // As in a cache of the Hugging Face Hub, the files are links into another folder.
    let place = Place::with_model(1);
    fs::rename(place.path("in"), place.path("blobs")).unwrap();
    fs::create_dir(place.path("in")).unwrap();
    place
        .list("blobs")
        .iter()
        .for_each(|name| symlink(format!("../blobs/{name}"), place.path(&format!("in/{name}"))).unwrap());
    symlink("in", place.path("alias")).unwrap();
    let before = (place.list("in"), place.load("in"));
    for paths in [
        "in in",
        "in alias",
        "in in/new",
        "in new/../in",
        "in blobs",
        "in/1.safetensors in",
        "in/1.safetensors alias",
        "in/1.safetensors in/1.safetensors",
        "in/1.safetensors blobs/1.safetensors",
    ] {
        place.says(&format!("cast --force --to f16 {paths}"), 2, &["would change the input"]);
    }
    // A link in the way is replaced, and not written through.
    fs::create_dir(place.path("out")).unwrap();
    symlink("../blobs/1.safetensors", place.path("out/1.safetensors")).unwrap();
    place.run("cast --force --to f16 in out", 0);
    assert!((place.list("in"), place.load("in")) == before);
}

/// Runs under a limit on the size of files, which the last shard passes. That kills it, unless the signal is
/// ignored: then writes fail, as on a full disk.
fn cut_short(is_killed: bool, options: &str) -> Place {
    let place = Place::with_model(2);
    let mut last = place.load("in/2.safetensors");
    last.insert("large".into(), random_bf16(&[1 << 20], 0));
    place.save("in/2.safetensors", &last);
    if !options.is_empty() {
        place.run("cast --to f16 in out", 0);
    }
    let script = format!(
        "{} ulimit -c 0; ulimit -f 1000; exec \"$0\" {QUANTIZE} {options}",
        if is_killed { "" } else { "trap '' XFSZ;" }
    );
    let output = place.command("sh").args(["-c", &script, BINARY]).output().unwrap();
    assert_eq!(output.status.code(), (!is_killed).then_some(2));
    assert!(
        is_killed || String::from_utf8(output.stderr).unwrap().contains("cannot write out/2.safetensors")
    );
    assert_eq!(place.list("out").join(" "), ".narrowcast-unfinished 0.safetensors 1.safetensors");
    place
}

#[test]
fn a_rerun_keeps_the_finished_shards() {
    for (is_killed, options) in [(true, ""), (false, ""), (true, "--force")] {
        let place = cut_short(is_killed, options);
        place.says("scan out", 2, &["unfinished"]);
        let identity = || {
            fs::metadata(place.path("out/1.safetensors"))
                .map(|found| (found.ino(), found.modified().unwrap()))
                .unwrap()
        };
        let before = identity();
        let resumed = place.run(format!("{QUANTIZE} {options}").trim(), 0);
        assert_eq!(identity(), before);
        let fresh = place.run("quantize --scheme fp8-row in fresh", 0);
        assert_eq!(resumed, fresh + "Kept 2 finished shards from the last run.\n");
        assert_eq!(place.list("out"), place.list("fresh"));
        assert!(
            place
                .list("out")
                .iter()
                .all(|name| place.read(&format!("out/{name}")) == place.read(&format!("fresh/{name}")))
        );
    }
}

#[test]
fn only_the_same_job_resumes() {
    let place = cut_short(true, "");
    place.says("quantize --scheme mxfp4 in out", 2, &["--force"]);
    place.write("out/1.safetensors", "changed");
    place.says(QUANTIZE, 2, &["1.safetensors", "--force"]);
    place.save("in/0.safetensors", &parts([("model.embed_tokens.weight", random_bf16(&[11, 192], 5))]));
    assert!(!place.run(&format!("{QUANTIZE} --force"), 0).contains("Kept"));
    assert_eq!(place.load("out/0.safetensors"), place.load("in/0.safetensors"));
}
