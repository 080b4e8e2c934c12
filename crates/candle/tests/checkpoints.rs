//! The loader. The command line's tests compare what it reads with `dequantize`, in every layout.

use std::collections::HashMap;
use std::path::Path;

use candle_core::safetensors::{load, save};
use candle_core::{DType, Device, Result, Tensor};
use narrowcast_candle::{Checkpoint, TensorExt};

const CPU: &Device = &Device::Cpu;

#[test]
fn each_scheme_gives_the_weights_of_its_dequantized_copy() -> Result<()> {
    for scheme in ["fp8-tensor", "fp8-row", "fp8-block", "int4-group", "mxfp4", "nvfp4"] {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../cli/tests/format_1").join(scheme);
        let (checkpoint, plain) =
            (Checkpoint::open(&folder)?, load(folder.join("model.plain.safetensors"), CPU)?);
        assert_eq!(checkpoint.names().count(), plain.len());
        let weights = checkpoint.into_var_builder(DType::BF16, CPU);
        for (name, expected) in plain {
            let weight = weights.get(expected.shape(), &name)?;
            let [actual, expected] =
                [weight, expected].map(|x| x.to_dtype(DType::F32)?.flatten_all()?.to_vec1::<f32>());
            assert_eq!(actual?, expected?, "{scheme}: {name}");
            assert!(weights.contains_tensor(&name) && !weights.contains_tensor(&format!("{name}_scale")));
        }
    }
    Ok(())
}

#[test]
fn errors_name_the_tensor_or_the_file() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let open = |name: &str, parts: &[(&str, &Tensor)]| {
        save(
            &parts.iter().map(|&(name, part)| (name, part.clone())).collect::<HashMap<_, _>>(),
            folder.path().join(name),
        )?;
        Checkpoint::open(folder.path().join(name))
    };
    let (codes, scale) =
        (Tensor::ones((2, 4), DType::F32, CPU)?.cast(DType::F8E4M3)?, Tensor::new(3f32, CPU)?);
    let sound = [("a.weight", &codes), ("a.weight_scale", &scale)];
    let weights = open("sound.safetensors", &sound)?.into_var_builder(DType::F64, CPU);
    assert_eq!(weights.pp("a").get((2, 4), "weight")?.to_vec2::<f64>()?, [[3.0; 4]; 2]);
    for (error, words) in [
        (weights.get((4, 2), "a.weight").unwrap_err(), "`a.weight` has another shape"),
        (weights.get(2, "a.bias").unwrap_err(), "a.bias"),
        (
            open("unscaled.safetensors", &[sound[0], sound[1], ("b.weight", &codes)]).unwrap_err(),
            "`b.weight`",
        ),
        (open("gptq.safetensors", &[("a.qweight", &codes)]).unwrap_err(), "GPTQ"),
        (Checkpoint::open(folder.path().join("absent")).unwrap_err(), "absent"),
    ] {
        assert!(error.to_string().contains(words), "{error}");
    }
    Ok(())
}

#[test]
fn gather_is_an_embedding_of_the_values() -> Result<()> {
    let (table, ids) = (Tensor::randn(0f32, 1.0, (9, 256), CPU)?, Tensor::new(&[8u32, 0, 3], CPU)?);
    for scheme in ["nvfp4", "gguf:q4_k"] {
        let q = table.quantize(scheme.parse().unwrap(), Default::default())?;
        let expected = narrowcast_candle::dequantize(&q.view(), DType::F32)?.embedding(&ids)?;
        let rows = narrowcast_candle::gather(&q.view(), &ids, DType::F32)?;
        assert_eq!(rows.to_vec2::<f32>()?, expected.to_vec2::<f32>()?);
    }
    Ok(())
}
