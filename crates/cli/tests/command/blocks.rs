//! A file whose weights are in a GGUF format, through the command and through the crate for checkpoints.

use narrowcast::{DType, GgufFormat};
use narrowcast_checkpoint::{Checkpoint, ErrorKind, OpenOptions, Stored, Value};
use safetensors::Dtype;

use crate::support::*;

/// With rows that are longer than a piece. It also returns the values as bytes of f32.
fn place_with(format: GgufFormat, damage: impl Fn(&mut [u8])) -> (Place, Vec<u8>) {
    let (place, x) = (Place::new(), random_bf16(&[2, 256 * 700], 1));
    let blocks = narrowcast::quantize_gguf(&x.as_bf16(), format, None).unwrap();
    let mut stored = filled(Dtype::U8, blocks.shape(), 0);
    stored.2 = blocks.as_bytes().into();
    damage(&mut stored.2);
    let note = format!(r#"{{"up.weight": "{format}", "up.bias": "{format}"}}"#);
    let tensors = parts([("up.weight", stored), ("up.bias", floats(&[1], &[0.5]))]);
    place.save_with("in.safetensors", &tensors, ("narrowcast_blocks", &note));
    (place, narrowcast::dequantize_gguf(&blocks.view(), format, DType::F32).unwrap().as_bytes().into())
}

#[test]
fn the_command_reads_them_and_a_cast_keeps_them() {
    for format in [GgufFormat::Q4_0, GgufFormat::Q6_K, GgufFormat::NVFP4] {
        let (place, values) = place_with(format, |_| {});
        place.says("scan in.safetensors", 0, &["0 problems", "1 quantized weight"]);
        place.run("cast --to bf16 in.safetensors cast.safetensors", 0);
        place.run("dequantize --to f32 cast.safetensors out.safetensors", 0);
        assert!(place.load("out.safetensors")["up.weight"].2 == values, "{format}");
        let report = place.report("diff in.safetensors out.safetensors", 0);
        assert!(report.to_string().contains(format.name()), "{report}");
    }
    // The scale of the first block becomes a NaN.
    let (place, _) = place_with(GgufFormat::Q4_0, |bytes| bytes[1] = 0x7F);
    place.says("scan in.safetensors", 1, &["up.weight", "32 NaN"]);
}

#[test]
fn the_crate_gives_each_weight_as_it_is_stored() {
    let (place, values) = place_with(GgufFormat::Q4_K, |_| {});
    let checkpoint = Checkpoint::open(place.path("in.safetensors")).unwrap();
    assert_eq!(Vec::from_iter(checkpoint.names()), ["up.bias", "up.weight"]);
    let Ok(Stored::Quantized(weight)) = checkpoint.get("up.weight") else { panic!("it is not quantized") };
    assert_eq!((weight.scheme, weight.shape()), (GgufFormat::Q4_K.into(), vec![2, 256 * 700]));
    assert!(checkpoint.get_as("up.weight", DType::F32).unwrap().as_bytes() == values);
    assert!(matches!(checkpoint.get("up.bias"), Ok(Stored::Plain(_))));
    assert!(matches!(checkpoint.metadata()["narrowcast_blocks"], Value::Text(_)));
    assert_eq!(checkpoint.get("down").unwrap_err().kind(), ErrorKind::NoSuchTensor);
    let raw = OpenOptions::new().raw(true).open(place.path("in.safetensors")).unwrap();
    assert!(matches!(raw.get("up.weight"), Ok(Stored::Plain(bytes)) if bytes.dtype() == DType::U8));
}

#[test]
fn the_crate_gives_a_typed_config_and_the_systems_error() {
    let place = Place::with_model(1);
    place.write(
        "in/config.json",
        r#"{"layers": 2, "eps": 1e-5, "rope": {"on": true, "factors": [null, "x"]}}"#,
    );
    let config = Checkpoint::open(place.path("in")).unwrap().config();
    assert_eq!((&config["layers"], &config["eps"]), (&Value::Integer(2), &Value::Float(1e-5)));
    let factors = Value::List(vec![Value::Null, Value::Text("x".into())]);
    assert_eq!(
        config["rope"],
        Value::Map([("on".into(), Value::Bool(true)), ("factors".into(), factors)].into())
    );
    let error = Checkpoint::open(place.path("missing")).unwrap_err();
    assert!(
        error.to_string().contains("missing")
            && std::error::Error::source(&error).unwrap().is::<std::io::Error>()
    );
}
