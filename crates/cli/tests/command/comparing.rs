//! `diff`.

use safetensors::Dtype;
use serde_json::{Value, json};

use crate::support::*;

fn pair(a: &Parts, b: &Parts) -> Place {
    let place = Place::new();
    place.save("a.safetensors", a);
    place.save("b.safetensors", b);
    place
}

const DIFF: &str = "diff a.safetensors b.safetensors";

fn errors(row: &Value) -> [f64; 3] {
    ["relative_error", "rms_error", "max_abs_error"].map(|key| row[key].as_f64().unwrap())
}

#[test]
fn the_worst_tensor_comes_first_and_integers_stay_out_of_the_whole() {
    let side = |near: f32, far: [f32; 4], step: u8| {
        parts([
            ("a same", floats(&[1], &[12.0])),
            ("b near", floats(&[1], &[near])),
            ("c far", floats(&[2, 2], &far)),
            ("d steps", filled(Dtype::U8, &[1], step)),
            ("e empty", floats(&[0], &[])),
        ])
    };
    let place = pair(&side(16.0, [0.0, 0.0, 9.0, 12.0], 100), &side(20.0, [0.0, 0.0, 9.0, 3.0], 101));
    let report = place.report(DIFF, 0);
    assert_eq!(
        columns(&report["tensors"], ["name"]).concat(),
        ["c far", "b near", "d steps", "a same", "e empty"]
    );
    assert_eq!(errors(&report["tensors"][0]), [0.6, 4.5, 9.0]);
    assert_eq!(errors(&report["summary"]), [(97.0f64 / 625.0).sqrt(), (97.0f64 / 6.0).sqrt(), 9.0]);
    assert_eq!(report["summary"]["changed_relative_error"], (97.0f64 / 481.0).sqrt());
    place.says(DIFF, 0, &["6.000000e-1", "Compared 5 tensors and found 3 changed, with 0 problems"]);
}

#[test]
fn tensors_that_do_not_correspond_are_named() {
    let one = || floats(&[1], &[1.0]);
    let a =
        parts([("gone", one()), ("nan", one()), ("old nan", floats(&[1], &[f32::NAN])), ("turned", one())]);
    let mut b = a.clone();
    b.remove("gone");
    b.extend(parts([
        ("new", one()),
        ("nan", floats(&[1], &[f32::NAN])),
        ("turned", floats(&[1, 1], &[1.0])),
    ]));
    let place = pair(&a, &b);
    assert_eq!(
        columns(&place.report(DIFF, 1)["problems"], ["kind", "tensor"]),
        [["only_in_a", "gone"], ["shape", "turned"], ["only_in_b", "new"], ["non_finite", "nan"]]
    );
    place.says(DIFF, 1, &["turned: its shape is [1] in A and [1, 1] in B", "gone: it is only in A"]);
    let apart = pair(&parts([("model.x", one())]), &parts([("x", one())]));
    apart.says(DIFF, 2, &["a.safetensors and b.safetensors have no tensor in common", "`model.x`", "`x`"]);
    apart.says("diff a.safetensors c.safetensors", 2, &["c.safetensors"]);
}

#[test]
fn a_quantized_model_counts_as_its_values_on_any_number_of_threads() {
    let place = Place::new();
    place.save("in/model.safetensors", &parts([("up_proj.weight", random_bf16(&[1500, 576], 1))]));
    for scheme in SCHEMES {
        let written = place.report(&format!("quantize --force --scheme {scheme} in q"), 0);
        place.run("dequantize --force --to f32 q plain", 0);
        let [found, threaded, expected] = ["in q --threads 1", "in q --threads 7", "in plain"]
            .map(|paths| place.report(&format!("diff {paths}"), 0));
        assert_eq!(found, threaded, "{scheme}");
        assert!(
            (errors(&found["summary"])[0] / errors(&expected["summary"])[0] - 1.0).abs() < 1e-12,
            "{scheme}"
        );
        // `quantize` rounds the values to bf16 first, as a loader does.
        let ratio = errors(&found["summary"])[0] / written["summary"]["relative_error"].as_f64().unwrap();
        assert!((0.9..1.05).contains(&ratio), "{scheme}: {ratio}");
        assert_eq!(place.report("diff q plain", 0)["summary"]["changed_tensors"], json!(0));
    }
}

#[test]
fn long_integers_and_the_ends_of_f64_get_their_true_errors() {
    let side = |step: i64, factor: f64| {
        parts([
            ("count", Part(Dtype::I64, vec![1], ((1i64 << 53) + step).to_le_bytes().into())),
            ("huge", Part(Dtype::F64, vec![1], (2f64.powi(664) * factor).to_le_bytes().into())),
            ("tiny", Part(Dtype::F64, vec![1], (2f64.powi(-664) * factor).to_le_bytes().into())),
        ])
    };
    let report = pair(&side(0, 1.0), &side(1, 1.5)).report(DIFF, 0);
    assert_eq!(report["summary"]["changed_tensors"], 3);
    assert_eq!(report["summary"]["relative_error"], 0.5);
    for (name, relative, error) in
        [("count", 2f64.powi(-53), 1.0), ("huge", 0.5, 2f64.powi(663)), ("tiny", 0.5, 2f64.powi(-665))]
    {
        let row = report["tensors"].as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
        for (found, expected) in errors(row).into_iter().zip([relative, error, error]) {
            assert!((found / expected - 1.0).abs() < 1e-15, "{row}");
        }
    }
}
