//! Quantizing, dequantizing and the scale rules.

use narrowcast_types::{
    BlockShape, DType, Encoding, Error, Factors, Grouping, Output, Run, ScaleRule, Scheme, Storage,
    VALUE_TYPES,
};

use super::{COUNT, Trial, samples};
use crate::{GroupDequantizer, GroupQuantizer, LookupTables, Traffic};

pub fn check(codes: &Trial<'_>) -> Result<(), Error> {
    let dtype = codes.from.dtype();
    for values in VALUE_TYPES.into_iter().filter(|_| dtype.is_quantized() || dtype == DType::I32) {
        let (src, from) = (samples(values), Storage::onnx(values));
        check_both_ways(codes, &Trial { src: &src, from, ..*codes })?;
        for scheme in schemes(dtype, values) {
            check_groups(scheme, codes, &Trial { src: &src, from, ..*codes })?;
        }
        check_scale_rules(dtype, &Trial { src: &src, from, ..*codes })?;
        check_search(dtype, &Trial { src: &src, from, ..*codes })?;
    }
    Ok(())
}

fn check_both_ways(codes: &Trial<'_>, values: &Trial<'_>) -> Result<(), Error> {
    let scales: [f32; COUNT] = core::array::from_fn(|index| [0.3, 1.0, -7.0, 0.0, 1e-3][index % 5]);
    // These are looked up.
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
            match LookupTables::new(backend, [run.from.dtype(), run.to.dtype()], group)
                .filter(|_| *scales == powers)
            {
                Some(mut tables) => {
                    tables.fill(factors);
                    tables.dequantize(run, &LookupTables::KEYS[..groups], group, &Traffic::cached());
                }
                None => backend.dequantize(run, factors, &Traffic::cached()),
            }
        })?;
        if codes.from.dtype().is_quantized() {
            let encoding =
                Encoding { precision, saturate: group > 1, nan_is_zero: !has_zeros, is_bounded: false };
            values.compare("QuantizeLinear", (codes.from, COUNT), &|backend, dst| {
                let run = Run { src: values.src, from: values.from, dst, to: codes.from, count: COUNT };
                backend.quantize(run, factors, encoding, &Traffic::cached());
            })?;
        }
    }
    Ok(())
}

/// The valid schemes for these codes, with a ratio stored as `ratio`.
fn schemes(element: DType, ratio: DType) -> impl Iterator<Item = Scheme> {
    let rules = [ScaleRule::Floor, ScaleRule::Even, ScaleRule::Ceil, ScaleRule::RCeil, ScaleRule::TwoLevel];
    let ratio = Scheme::new(element, BlockShape::Row, ScaleRule::Ratio).scale_dtype(ratio);
    let schemes =
        rules.into_iter().map(move |rule| Scheme::new(element, BlockShape::Row, rule)).chain([ratio]);
    schemes.filter(|scheme| scheme.validate().is_ok())
}

fn tensor_scale(scheme: Scheme) -> f32 {
    if scheme.has_tensor_scale() { 0.3 } else { 1.0 }
}

/// Each value is a block of its own, so that every kind of magnitude meets every rule.
fn check_scale_rules(element: DType, values: &Trial<'_>) -> Result<(), Error> {
    schemes(element, values.from.dtype()).try_for_each(|scheme| {
        values.compare("Quantize", (Storage::onnx(scheme.scale_dtype), COUNT), &|backend, dst| {
            let mut amaxes = [0.0; COUNT];
            backend.merge_maxima(values.src, values.from, 1, &mut amaxes);
            backend.block_scales(&amaxes, dst, scheme, tensor_scale(scheme));
        })
    })
}

fn check_search(element: DType, values: &Trial<'_>) -> Result<(), Error> {
    const GROUP: usize = 16;
    let scheme = Scheme::new(element, BlockShape::Group(GROUP), ScaleRule::Search);
    if scheme.validate().is_err() {
        return Ok(());
    }
    let grouping = Grouping { scheme, tensor_scale: tensor_scale(scheme), group: GROUP };
    values.compare(
        "Quantize",
        (Storage::onnx(scheme.scale_dtype), COUNT.div_ceil(GROUP)),
        &|backend, mut dst| {
            let (mut amaxes, stored) = ([0.0; COUNT.div_ceil(GROUP)], &mut [0; COUNT][..dst.len()]);
            backend.merge_maxima(values.src, values.from, GROUP, &mut amaxes);
            backend.block_scales(&amaxes, Output::new(stored), scheme, grouping.tensor_scale);
            backend.search_scales(values.src, values.from, grouping, &amaxes, stored);
            dst.write(0, stored);
        },
    )
}

fn check_groups(scheme: Scheme, codes: &Trial<'_>, values: &Trial<'_>) -> Result<(), Error> {
    let (from, to) = (values.from, codes.from);
    let group = match scheme.scale_rule {
        ScaleRule::TwoLevel => 16,
        ScaleRule::Floor => 32,
        ScaleRule::Ratio => 64,
        _ => return Ok(()),
    };
    let grouping = Grouping { scheme, tensor_scale: tensor_scale(scheme), group };
    let scale_bytes = Storage::onnx(scheme.scale_dtype).bytes(COUNT.div_ceil(group));
    // One scale that is not moderate would send all the groups to the general kernels. So the top byte of each
    // value keeps only its sign and its last two bits, under an exponent near that of 1.
    let mut src = values.src.to_vec();
    for top in src.iter_mut().skip(from.size() - 1).step_by(from.size()) {
        *top = *top & 0x83 | 0x3C;
    }
    values.compare("Quantize", (to, COUNT), &|backend, dst| {
        let (run, scales) = (Run { src: &src, from, dst, to, count: COUNT }, &mut [0; COUNT][..scale_bytes]);
        GroupQuantizer::new(backend, from.dtype(), grouping).run(
            run,
            Output::new(scales),
            &Traffic::cached(),
        );
    })?;
    codes.compare("Dequantize", (from, COUNT), &|backend, dst| {
        let run = Run { src: codes.src, from: to, dst, to: from, count: COUNT };
        GroupDequantizer::new(backend, from.dtype(), grouping).run(
            run,
            &values.src[..scale_bytes],
            &Traffic::cached(),
        );
    })
}
