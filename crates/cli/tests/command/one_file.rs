//! An input that is one file of a model, or a folder whose safetensors are not its model.

use serde_json::json;

use crate::support::*;

fn weights() -> Parts {
    parts([("a.up_proj.weight", random_bf16(&[4, 32], 0)), ("lm_head.weight", random_bf16(&[4, 32], 1))])
}

#[test]
fn a_models_one_file_comes_with_its_config_and_tokenizer_and_nothing_else() {
    for name in ["model.safetensors", "model.fp16.safetensors", "mine.safetensors"] {
        let place = Place::new();
        place.save(&format!("in/{name}"), &weights());
        place.write("in/config.json", r#"{"model_type": "llama", "hidden_size": 32}"#);
        for other in ["tokenizer.json", "generation_config.json", "diary.txt", "photos/vocab.txt"] {
            place.write(&format!("in/{other}"), "{}");
        }
        place.run(&format!("quantize --scheme fp8-row in/{name} out"), 0);
        place.run("quantize --scheme fp8-row in whole", 0);
        assert_eq!(
            place.list("out").join(" "),
            "config.json generation_config.json model.safetensors tokenizer.json"
        );
        assert_eq!(place.json("out/config.json"), place.json("whole/config.json"));
        assert_eq!(place.load("out"), place.load("whole"));
        place.run(&format!("cast --to f16 in/{name} alone/x.safetensors"), 0);
        assert_eq!(place.list("alone"), ["x.safetensors"]);
    }
}

#[test]
fn it_meets_the_refusals_of_its_folder() {
    let place = Place::new();
    place.save("in/model.safetensors", &weights());
    place.write("in/config.json", r#"{"model_type": "olmo_hybrid"}"#);
    for paths in ["in out", "in/model.safetensors out", "in/model.safetensors out.safetensors"] {
        place.says(&format!("quantize --scheme mxfp4 {paths}"), 2, &["transformers cannot load olmo_hybrid"]);
    }
    place.write("in/config.json", json!({"auto_map": {"AutoModel": "mine.Model"}}).to_string());
    place.says("cast --to f16 in/model.safetensors out", 2, &["code of its own", "whole folder"]);
    place.write("in/config.json", "{}");
    place.write("in/modules.json", "[]");
    place.says("cast --to f16 in/model.safetensors out", 2, &["further modules", "whole folder"]);
}

#[test]
fn a_config_of_something_else_is_not_taken_along() {
    let place = Place::new();
    place.save("in/mine.safetensors", &weights());
    place.write("in/config.json", r#"{"password": "secret"}"#);
    place.run("cast --to f16 in/mine.safetensors out", 0);
    assert_eq!(place.list("out"), ["model.safetensors"]);
}

#[test]
fn one_shard_is_not_a_model() {
    let place = Place::with_model(1);
    place.save("model-00001-of-00002.safetensors", &weights());
    for shard in ["in/1.safetensors", "model-00001-of-00002.safetensors"] {
        for command in [
            "cast --to f16 {} out",
            "quantize --scheme nvfp4 {} out",
            "quantize --scheme nvfp4 {} q.safetensors",
        ] {
            place.says(&command.replace("{}", shard), 2, &["one shard of several", "--allow partial"]);
        }
        place.run(&format!("cast --force --to f16 {shard} half.safetensors"), 0);
    }
}

#[test]
fn mistrals_own_format_is_not_quantized() {
    let place = Place::new();
    place.save("in/consolidated.safetensors", &weights());
    place.write("in/params.json", "{}");
    for input in ["in", "in/consolidated.safetensors"] {
        place.says(
            &format!("quantize --scheme fp8-row {input} out"),
            2,
            &["params.json", "--allow unloadable"],
        );
        place.run(&format!("cast --force --to f16 {input} half"), 0);
        assert_eq!(place.list("half"), ["consolidated.safetensors", "params.json"]);
    }
    // The copy for transformers leaves behind the config of the other.
    place.save("in/model.safetensors", &weights());
    place.write("in/config.json", "{}");
    place.run("quantize --scheme fp8-row in out", 0);
    assert_eq!(place.list("out"), ["config.json", "model.safetensors"]);
}

#[test]
fn a_head_is_not_taken_for_the_model() {
    for model in ["pytorch_model.bin", "pytorch_model-00001-of-00002.bin", "tf_model.h5"] {
        let place = Place::new();
        place.write("in/config.json", "{}");
        place.write(&format!("in/{model}"), "weights");
        place.save("in/value_head.safetensors", &weights());
        for command in ["scan in", "cast --to f16 in out", "quantize --scheme fp8-row in out"] {
            place.says(command, 2, &["value_head.safetensors is not its model", model]);
        }
        place.run("cast --to f16 in/value_head.safetensors out", 0);
        assert_eq!(place.list("out"), ["model.safetensors"]);
    }
}
