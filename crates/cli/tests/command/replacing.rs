//! `--force` removes only the old model, and the new files are open to no one new.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use crate::support::*;

fn one_file() -> Place {
    let place = Place::new();
    place.save("in/model.safetensors", &parts([("a", floats(&[1], &[1.0]))]));
    place.write("in/config.json", r#"{"dtype": "float32"}"#);
    place
}

fn mode(place: &Place, name: &str) -> u32 {
    fs::metadata(place.path(name)).unwrap().permissions().mode() & 0o777
}

fn set_mode(place: &Place, name: &str, mode: u32) {
    fs::set_permissions(place.path(name), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn only_what_belongs_to_the_old_model_is_removed() {
    let (first, second) = ("model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors");
    let index = json!({"weight_map": {"a": first}}).to_string();
    for (old, survivors) in [
        (vec![first, second], vec![]),
        (vec![first, second, "model.safetensors.index.json"], vec![second]),
        (vec![first, "model.safetensors"], vec![first]),
    ] {
        let (place, mine) = (one_file(), ["model-best-of-3.safetensors", "model-1-of-a-kind.safetensors"]);
        old.iter().chain(&mine).for_each(|name| place.write(&format!("out/{name}"), &index));
        place.run("cast --force --to f16 in out", 0);
        let mut expected = [&["config.json", "model.safetensors"], &mine[..], &survivors].concat();
        expected.sort_unstable();
        assert_eq!(place.list("out"), expected);
    }
}

#[test]
fn a_new_file_has_the_permissions_of_the_old_one() {
    let place = one_file();
    for (paths, file) in
        [("in out", "out/model.safetensors"), ("in/model.safetensors x.safetensors", "x.safetensors")]
    {
        place.run(&format!("cast --to f16 {paths}"), 0);
        for old in [0o600, 0o664, 0o440] {
            set_mode(&place, file, old);
            place.run(&format!("cast --force --to bf16 {paths}"), 0);
            assert_eq!(mode(&place, file), old);
        }
    }
    // So have shards that replace weights of another name.
    set_mode(&place, "out/model.safetensors", 0o600);
    place.save_model("sharded", &[parts([("a", floats(&[1], &[1.0]))])]);
    place.run("cast --force --to f16 sharded out", 0);
    assert_eq!(mode(&place, "out/0.safetensors"), 0o600);
}

#[test]
fn a_private_input_gives_a_private_output() {
    let place = one_file();
    place.write("in/.env", "secret");
    ["in/.env", "in/model.safetensors"].iter().for_each(|name| set_mode(&place, name, 0o600));
    place.run("cast --to f16 in out", 0);
    assert_eq!([mode(&place, "out/.env"), mode(&place, "out/model.safetensors")], [0o600; 2]);
    assert_eq!(mode(&place, "out/config.json"), mode(&place, "in/config.json"));
}

#[test]
fn a_link_stays_and_its_target_is_replaced() {
    for (paths, link) in
        [("in out", "out/model.safetensors"), ("in/model.safetensors out/x.safetensors", "out/x.safetensors")]
    {
        let place = one_file();
        place.write("disk/weights", "old");
        set_mode(&place, "disk/weights", 0o600);
        fs::create_dir(place.path("out")).unwrap();
        symlink("weights", place.path("disk/latest")).unwrap();
        symlink("../disk/latest", place.path(link)).unwrap();
        place.says(&format!("cast --to f32 {paths}"), 2, &["--force"]);
        place.run(&format!("cast --force --to f32 {paths}"), 0);
        assert!(place.path(link).is_symlink());
        assert_eq!(place.load(link), place.load("in"));
        assert_eq!(
            (place.list("disk").join(" "), mode(&place, "disk/weights")),
            ("latest weights".into(), 0o600)
        );
    }
}

#[test]
fn a_link_that_is_only_removed_leaves_its_target() {
    let place = one_file();
    place.write("disk/shard", "old");
    fs::create_dir(place.path("out")).unwrap();
    symlink("../disk/shard", place.path("out/model-00001-of-00001.safetensors")).unwrap();
    place.run("cast --force --to f16 in out", 0);
    assert_eq!(
        (place.list("out").join(" "), place.read("disk/shard")),
        ("config.json model.safetensors".into(), b"old".into())
    );
}

#[test]
fn links_that_cannot_be_written_through_are_refused() {
    for (targets, cause) in
        [(["same", "same"], "the same file"), (["config.json", "x"], "loop"), (["../in", "x"], "the input")]
    {
        let place = one_file();
        fs::create_dir(place.path("out")).unwrap();
        symlink(targets[0], place.path("out/config.json")).unwrap();
        symlink(targets[1], place.path("out/model.safetensors")).unwrap();
        place.says("cast --force --to f16 in out", 2, &[cause]);
    }
}
