//! Quantizing, dequantizing and the scale rules.

use narrowcast_types::{
    BlockShape, DType, Encoding, Error, Factors, Run, ScaleRule, Scheme, Storage, VALUE_TYPES,
};

use super::{COUNT, Trial, samples};
use crate::{LookupTables, Traffic};

pub fn check(codes: &Trial<'_>) -> Result<(), Error> {
    let dtype = codes.from.dtype();
    for values in VALUE_TYPES.into_iter().filter(|_| dtype.is_quantized() || dtype == DType::I32) {
        let (mut src, from) = (samples(values), Storage::onnx(values));
        check_both_ways(codes, &Trial { src: &src, from, ..*codes })?;
        // The scale rules take magnitudes.
        src.chunks_mut(from.size()).for_each(|element| element[from.size() - 1] &= 0x7F);
        check_scale_rules(dtype, &Trial { src: &src, from, ..*codes })?;
    }
    Ok(())
}

fn check_both_ways(codes: &Trial<'_>, values: &Trial<'_>) -> Result<(), Error> {
    let scales: [f32; COUNT] = core::array::from_fn(|index| [0.3, 1.0, -7.0, 0.0, 1e-3][index % 5]);
    // These take the shortcuts.
    let powers: [f32; COUNT] = core::array::from_fn(|index| [0.25, 1.0, 64.0][index % 3]);
    let zeros: [f32; COUNT] = core::array::from_fn(|index| (index % 2) as f32);
    for (scales, group, has_zeros, precision) in [
        (&scales, 1, true, DType::F16),
        (&scales, 32, false, DType::F32),
        (&scales, COUNT, true, DType::BF16),
        (&powers, 32, false, DType::F32),
    ] {
        let groups = COUNT.div_ceil(group);
        let factors =
            Factors { scales: &scales[..groups], zeros: has_zeros.then_some(&zeros[..groups]), group };
        codes.compare("DequantizeLinear", (values.from, COUNT), &|backend, dst| {
            let run = Run { src: codes.src, from: codes.from, dst, to: values.from, count: COUNT };
            match LookupTables::new(backend, [run.from.dtype(), run.to.dtype()]).filter(|_| *scales == powers)
            {
                Some(mut tables) => {
                    tables.fill(factors);
                    tables.dequantize(run, &LookupTables::KEYS[..groups], group, &Traffic::cached());
                }
                None => backend.dequantize(run, factors, &Traffic::cached()),
            }
        })?;
        if codes.from.dtype().is_quantized() {
            let encoding = Encoding { precision, saturate: group > 1, nan_is_zero: !has_zeros };
            values.compare("QuantizeLinear", (codes.from, COUNT), &|backend, dst| {
                let run = Run { src: values.src, from: values.from, dst, to: codes.from, count: COUNT };
                backend.quantize(run, factors, encoding, &Traffic::cached());
            })?;
        }
    }
    Ok(())
}

fn check_scale_rules(element: DType, amaxes: &Trial<'_>) -> Result<(), Error> {
    let rules = [ScaleRule::Floor, ScaleRule::Even, ScaleRule::Ceil, ScaleRule::RCeil, ScaleRule::TwoLevel];
    let ratio = Scheme::new(element, BlockShape::Row, ScaleRule::Ratio).scale_dtype(amaxes.from.dtype());
    let schemes = rules.into_iter().map(|rule| Scheme::new(element, BlockShape::Row, rule)).chain([ratio]);
    for scheme in schemes.filter(|scheme| scheme.validate().is_ok()) {
        amaxes.compare("Quantize", (Storage::onnx(scheme.scale_dtype), COUNT), &|backend, dst| {
            backend.block_scales(amaxes.src, amaxes.from.dtype(), dst, scheme, 0.3);
        })?;
    }
    Ok(())
}
