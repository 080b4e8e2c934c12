//! `Linear` and `Embedding`, against candle's own on the dequantized weights.

use std::path::Path;

use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{DType, Device, Module, Result, Tensor};
use narrowcast::Activations;
use narrowcast_candle::{Checkpoint, Embedding, Linear};

const CPU: &Device = &Device::Cpu;

fn wave(shape: &[usize]) -> Result<Tensor> {
    Tensor::arange(0f32, shape.iter().product::<usize>() as f32, CPU)?.sqr()?.sin()?.reshape(shape)
}

/// The norm of the difference, as a share of that of `expected`.
fn error(actual: &Tensor, expected: &Tensor) -> Result<f32> {
    let norm = |x: &Tensor| x.sqr()?.sum_all()?.sqrt()?.to_scalar::<f32>();
    Ok(norm(&(actual - expected)?)? / norm(expected)?)
}

fn check(layer: Linear, table: Embedding, weight: Tensor, bias: Option<Tensor>) -> Result<()> {
    let x = wave(&[3, 2, weight.dim(1)?])?.transpose(0, 1)?;
    let expected = candle_nn::Linear::new(weight.clone(), bias).forward(&x)?;
    let rounding = error(&layer.forward(&x)?, &expected)?;
    assert!(
        rounding < 0.02 && (rounding > 1e-4) == layer.weight().takes(Activations::Int8),
        "{layer:?}: {rounding}"
    );
    assert!(error(&layer.with_activations(Activations::Float)?.forward(&x)?, &expected)? < 1e-5);
    let ids = Tensor::new(&[[1u32, 0], [1, 1]], CPU)?;
    let rows = candle_nn::Embedding::new(weight, x.dim(2)?).forward(&ids)?;
    assert_eq!(table.forward(&ids)?.to_vec3::<f32>()?, rows.to_vec3::<f32>()?);
    Ok(())
}

#[test]
fn they_take_each_of_candles_quantized_types() -> Result<()> {
    use GgmlDType::*;
    for dtype in [F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2K, Q3K, Q4K, Q5K, Q6K] {
        let (q, bias) = (QTensor::quantize(&wave(&[5, 256])?, dtype)?, wave(&[5])?);
        let (layer, table) =
            (Linear::from_qtensor(&q, Some(&bias))?, Embedding::from_qtensor(&q, DType::F32)?);
        check(layer, table, q.dequantize(CPU)?, Some(bias))?;
    }
    Ok(())
}

#[test]
fn they_take_the_matrices_of_each_kind_of_checkpoint() -> Result<()> {
    for scheme in ["fp8-block", "int4-group", "mxfp8", "nvfp4"] {
        let checkpoint = Checkpoint::open(
            Path::new(env!("CARGO_MANIFEST_DIR")).join("../cli/tests/format_2").join(scheme),
        )?;
        let mut count = 0;
        for prefix in checkpoint.names().filter_map(|name| name.strip_suffix(".weight")) {
            let [weight, bias] =
                ["weight", "bias"].map(|part| checkpoint.tensor(&format!("{prefix}.{part}"), DType::F32));
            let Some(weight) = weight.ok().filter(|weight| weight.rank() == 2) else { continue };
            let table = Embedding::from_checkpoint(&checkpoint, prefix, DType::F32)?;
            check(Linear::from_checkpoint(&checkpoint, prefix)?, table, weight, bias.ok())?;
            count += 1;
        }
        assert!(count > 0, "{scheme}");
    }
    Ok(())
}

#[test]
fn errors_name_the_values() -> Result<()> {
    let q = QTensor::quantize(&wave(&[5, 32])?, GgmlDType::F16)?;
    let layer = Linear::from_qtensor(&q, None)?;
    for (error, words) in [
        (layer.forward(&wave(&[2, 31])?).unwrap_err(), "[2, 31]"),
        (layer.with_activations(Activations::Int8).unwrap_err(), "weights of float16"),
        (Linear::from_qtensor(&q, Some(&wave(&[4])?)).unwrap_err(), "need the shape [5]"),
    ] {
        assert!(error.to_string().contains(words), "{error}");
    }
    Ok(())
}
