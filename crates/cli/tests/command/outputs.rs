//! What is and is not overwritten, and what is left by a run that is cut short.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, symlink};
use std::process::Stdio;

use crate::support::*;

const QUANTIZE: &str = "quantize --scheme fp8-row in out";
const STAGED: &str = "out/.narrowcast-unfinished/staged";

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
    fs::create_dir(place.path("out")).unwrap();
    symlink("../blobs/1.safetensors", place.path("out/1.safetensors")).unwrap();
    place.says("cast --force --to f16 in out", 2, &["would change the input"]);
    assert!((place.list("in"), place.load("in")) == before);
}

fn cut_short(is_killed: bool, options: &str) -> Place {
    cut_short_in(QUANTIZE, is_killed, options)
}

/// Runs under a limit on the size of files, which the last shard passes. That kills it, unless the signal is
/// ignored: then writes fail, as on a full disk.
fn cut_short_in(command: &str, is_killed: bool, options: &str) -> Place {
    let place = Place::with_model(2);
    let mut last = place.load("in/2.safetensors");
    last.insert("large".into(), random_bf16(&[1 << 20], 0));
    place.save("in/2.safetensors", &last);
    if !options.is_empty() {
        place.run("cast --to f16 in out", 0);
    }
    let script = format!(
        "{} ulimit -c 0; ulimit -f 1000; exec \"$0\" {command} {options}",
        if is_killed { "" } else { "trap '' XFSZ;" }
    );
    let output = place.command("sh").args(["-c", &script, BINARY]).output().unwrap();
    assert_eq!(output.status.code(), (!is_killed).then_some(2));
    assert!(
        is_killed || String::from_utf8(output.stderr).unwrap().contains("cannot write out/2.safetensors")
    );
    if options.is_empty() {
        assert_eq!(place.list("out").join(" "), ".narrowcast-unfinished");
    }
    place
}

#[test]
fn a_rerun_keeps_the_finished_shards() {
    for (is_killed, options) in [(true, ""), (false, ""), (true, "--force"), (false, "--force")] {
        let place = cut_short(is_killed, options);
        if options.is_empty() {
            place.says("scan out", 2, &["unfinished"]);
        } else {
            place.run("cast --to f16 in old", 0);
            place.run("scan out", 0);
            assert!(place.load("out") == place.load("old"));
        }
        let identity = |name: &str| {
            fs::metadata(place.path(name)).map(|found| (found.ino(), found.modified().unwrap())).unwrap()
        };
        let before = identity(&format!("{STAGED}/1.safetensors"));
        let resumed = place.run(format!("{QUANTIZE} {options}").trim(), 0);
        assert_eq!(identity("out/1.safetensors"), before);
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
    let nvfp4 = "quantize --scheme nvfp4 in out";
    let change_input = |place: &Place| {
        place.save("in/0.safetensors", &parts([("model.embed_tokens.weight", random_bf16(&[11, 192], 5))]));
    };
    let change_version = |place: &Place| {
        let mut job = place.json("out/.narrowcast-unfinished/job");
        job.as_object_mut().unwrap().remove("version");
        place.write("out/.narrowcast-unfinished/job", job.to_string());
    };
    type Change<'a> = &'a dyn Fn(&Place);
    let cases: [(_, Change<'_>, _); 5] = [
        ("quantize --scheme mxfp4 in out", &|_| (), "`quantize --scheme nvfp4"),
        ("quantize --scheme nvfp4 --scale-rule plain in out", &|_| (), "--scale-rule search`"),
        ("quantize --scheme nvfp4 --allow non-finite in out", &|_| (), "`quantize --scheme nvfp4"),
        (nvfp4, &change_input, "in/0.safetensors\" has changed"),
        (nvfp4, &change_version, "another version"),
    ];
    for (command, change, cause) in cases {
        let place = cut_short_in(nvfp4, true, "");
        change(&place);
        let printed = place.run(command, 0);
        assert!(
            printed.contains(cause) && printed.contains("starting again") && !printed.contains("Kept"),
            "{printed}"
        );
        place.run(&command.replace(" out", " fresh"), 0);
        assert!(place.load("out") == place.load("fresh"));
    }
    let place = cut_short(true, "");
    place.write(&format!("{STAGED}/1.safetensors"), "changed");
    place.says(QUANTIZE, 0, &["Kept 1 finished shard"]);
    place.run("scan out", 0);
}

#[test]
fn a_run_that_is_cut_short_as_it_moves_its_files_resumes() {
    let place = cut_short(true, "");
    place.write("out/.narrowcast-unfinished/placing", "");
    fs::rename(place.path(&format!("{STAGED}/1.safetensors")), place.path("out/1.safetensors")).unwrap();
    place.says("scan out", 2, &["unfinished"]);
    place.says("quantize --scheme mxfp4 in out", 2, &["1.safetensors exists", "cannot be resumed"]);
    place.run(&format!("{QUANTIZE} --dry-run"), 0);
    place.says(QUANTIZE, 0, &["Kept 2 finished shards"]);
    place.run("scan out", 0);
}

#[test]
fn bad_input_late_in_a_run_leaves_the_old_output_as_it_was() {
    let place = Place::with_model(2);
    place.run(QUANTIZE, 0);
    let files = || {
        place
            .list("out")
            .into_iter()
            .map(|name| (place.read(&format!("out/{name}")), name))
            .collect::<Vec<_>>()
    };
    let (before, mut last) = (files(), place.load("in/2.safetensors"));
    last.values_mut().for_each(|weight| weight.2.fill(0xFF));
    place.save("in/2.safetensors", &last);
    place.says("quantize --force --scheme nvfp4 in out", 2, &["NaN or Inf"]);
    assert!(files() == before);
}

#[test]
fn what_is_left_of_the_record_does_not_spoil_a_finished_model() {
    for left in ["lock", "job", "receipts", "staged/x"] {
        let place = Place::with_model(1);
        place.run(QUANTIZE, 0);
        place.write(&format!("out/.narrowcast-unfinished/{left}"), "");
        place.run("scan out", 0);
        place.run(&format!("{QUANTIZE} --force"), 0);
        assert!(!place.path("out/.narrowcast-unfinished").exists(), "{left}");
    }
}

#[test]
fn runs_into_one_folder_never_mix() {
    let place = Place::with_model(6);
    let schemes = ["fp8-row", "mxfp4", "nvfp4"];
    let whole = |folder: &str| (place.load(folder), place.read(&format!("{folder}/config.json")));
    let models = schemes.map(|scheme| {
        place.run(&format!("quantize --no-sync --scheme {scheme} in {scheme}"), 0);
        whole(scheme)
    });
    for _ in 0..10 {
        let start = |scheme| {
            let arguments = ["quantize", "--force", "--no-sync", "--scheme", scheme, "in", "out"];
            place.command(BINARY).args(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
        };
        assert!(schemes.map(start).map(|mut run| run.wait().unwrap().success()).contains(&true));
        assert!(models.contains(&whole("out")));
    }
    place.write("out/.narrowcast-unfinished/lock", "");
    let lock = File::open(place.path("out/.narrowcast-unfinished/lock")).unwrap();
    lock.lock().unwrap();
    place.says(&format!("{QUANTIZE} --force"), 2, &["another run"]);
}

#[test]
fn a_shard_that_is_replaced_during_a_run_stops_it() {
    let place = cut_short(true, "");
    let mut longer = place.load("in/2.safetensors");
    longer.insert("a name that makes the header longer".into(), floats(&[], &[1.0]));
    place.save("longer.safetensors", &longer);
    // The run reads its receipts after the headers and before any tensor. As a pipe, they hold it there.
    let receipts = place.path("out/.narrowcast-unfinished/receipts");
    fs::remove_file(&receipts).unwrap();
    assert!(place.command("mkfifo").arg(&receipts).status().unwrap().success());
    let run = place
        .command(BINARY)
        .args(QUANTIZE.split(' '))
        .arg("--force")
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let pipe = File::create(&receipts).unwrap();
    fs::rename(place.path("longer.safetensors"), place.path("in/2.safetensors")).unwrap();
    fs::remove_file(&receipts).unwrap();
    drop(pipe);
    let output = run.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(
        String::from_utf8(output.stderr)
            .unwrap()
            .contains("in/2.safetensors: it changed while it was being read")
    );
}
