//! A quick pass over every kernel of a backend, against the reference.

use alloc::vec::Vec;

use narrowcast_simd::{Traffic, with_default_float_env};
use narrowcast_types::{
    BlockShape, CastOptions, DType, Encoding, Error, Extremum, Factors, IsInfOptions, Kind, Matrices,
    Ranking, RoundMode, Rows, ScaleRule, Scheme, Sink, Storage,
};

use crate::verify::{Call, against_scalar, stats_against_scalar};
use crate::{Backend, Palettes, Run};

/// Every byte, and a tail on every register width.
const COUNT: usize = 256 + 13;
/// Row lengths that reach every loop over rows.
const WIDTHS: [usize; 9] = [2, 3, 4, 7, 16, 24, 64, 100, COUNT];

/// Checks every kernel of `backend`, and reports the first difference.
pub fn self_test(backend: Backend) -> Result<(), Error> {
    with_default_float_env(|| {
        for dtype in DType::all().filter(|dtype| dtype.is_numeric()) {
            let (from, src) = (Storage::onnx(dtype), samples(dtype));
            check_casts(backend, &src, from)?;
            if dtype.is_float() {
                check_tests(backend, &src, from)?;
            }
            for extremum in Extremum::ALL.into_iter().filter(|extremum| extremum.takes(dtype)) {
                check_reductions(backend, &src, extremum.of(dtype))?;
            }
            for values in [DType::F32, DType::F16, DType::BF16] {
                check_scaled(backend, &src, from, values)?;
            }
            if !dtype.is_sub_byte() {
                check_copies(backend, &src, from)?;
            }
        }
        Ok(())
    })
}

/// `COUNT` elements: all codes of a small type, or the edges of a wide one and a spread between them.
fn samples(dtype: DType) -> Vec<u8> {
    let storage = Storage::onnx(dtype);
    if dtype.bits() <= 8 {
        // An odd multiplier visits every byte, out of order.
        return (0..storage.bytes(COUNT)).map(|index| (index * 167) as u8).collect();
    }
    let codes = (0..COUNT as u64).map(|index| {
        // 2^64 over the golden ratio, whose multiples spread evenly.
        let noise = (index + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - dtype.bits());
        let Kind::Float(format) = Kind::of(dtype) else { return noise >> (index % dtype.bits() as u64) };
        let sign = noise & format.sign();
        let edges = [0, 1, format.mantissa(), format.max_finite(), format.exponent(), format.exponent() + 1];
        // The binades from 2^-14 to 2^15, where the narrow formats round, underflow and overflow.
        let binade = (format.bias as u64 - 14 + index % 30) << format.mantissa_bits;
        // Keeping four mantissa bits makes many ties.
        let short = noise & format.mantissa() & !(format.mantissa() >> 4);
        match (COUNT as u64 - 1 - index) as usize {
            last @ ..12 => (index % 2 * format.sign()) | edges[last / 2],
            12..40 => noise,
            _ if index % 7 < 3 => sign | binade | short,
            _ => sign | binade | noise & format.mantissa(),
        }
    });
    codes.flat_map(|code| code.to_le_bytes().into_iter().take(storage.size())).collect()
}

fn check_casts(backend: Backend, src: &[u8], from: Storage) -> Result<(), Error> {
    let (default, no_saturate) = (CastOptions::new(), CastOptions::new().saturate(false));
    let modes = [default, no_saturate.round_mode(RoundMode::Nearest), default.round_mode(RoundMode::Down)];
    for dtype in DType::all().filter(|dtype| dtype.is_numeric()) {
        for (to, options) in
            [Storage::onnx(dtype), Storage::unpacked(dtype), Storage::onnx(dtype)].into_iter().zip(modes)
        {
            let call = Call { operator: "Cast", input: from.dtype(), output: to, bytes: to.bytes(COUNT) };
            // Claiming a huge size brings in the streaming stores.
            let size = if options == default { 0 } else { usize::MAX };
            against_scalar(backend, call, &mut |backend, dst| {
                backend.kernels.cast(Run { src, from, dst, to, count: COUNT }, options, &Traffic::of(size));
            })?;
        }
    }
    Ok(())
}

fn check_tests(backend: Backend, src: &[u8], from: Storage) -> Result<(), Error> {
    let both = IsInfOptions::new();
    for to in [Storage::onnx(DType::Bool), Storage::BIT_MASK] {
        for options in [both, both.detect_negative(false), both.detect_positive(false)] {
            let call = Call { operator: "IsInf", input: from.dtype(), output: to, bytes: to.bytes(COUNT) };
            against_scalar(backend, call, &mut |backend, dst| {
                backend.kernels.is_inf(Run { src, from, dst, to, count: COUNT }, options, &Traffic::of(0));
            })?;
        }
        let call = Call { operator: "IsNaN", input: from.dtype(), output: to, bytes: to.bytes(COUNT) };
        against_scalar(backend, call, &mut |backend, dst| {
            backend.kernels.is_nan(Run { src, from, dst, to, count: COUNT }, &Traffic::of(0));
        })?;
    }
    for count in [5, 128, COUNT] {
        let src = &src[..from.bytes(count)];
        stats_against_scalar(backend, from.dtype(), &|backend| {
            backend.kernels.stats(src, from, count, &Traffic::of(0))
        })?;
    }
    Ok(())
}

fn check_reductions(backend: Backend, src: &[u8], ranking: Ranking) -> Result<(), Error> {
    let (output, traffic) = (Storage::onnx(ranking.dtype), &Traffic::of(0));
    let (operator, size) = (ranking.extremum.operator(), output.size());
    let call = |count: usize| Call { operator, input: ranking.dtype, output, bytes: count * size };
    for columns in WIDTHS {
        let rows = Rows::dense(src, columns * size);
        against_scalar(backend, call(1), &mut |backend, mut dst| {
            dst.write(0, &backend.kernels.max_all(ranking, rows.row(0), traffic).to_le_bytes()[..size]);
        })?;
        against_scalar(backend, call(rows.count), &mut |backend, dst| {
            backend.kernels.max_rows(ranking, rows, Sink::Write(dst), traffic);
        })?;
        against_scalar(backend, call(columns), &mut |backend, dst| {
            backend.kernels.max_columns(ranking, rows.into(), Sink::Write(dst), traffic);
        })?;
    }
    Ok(())
}

/// Both ways between `codes` and the type `values`, where they are codes.
fn check_scaled(backend: Backend, codes: &[u8], storage: Storage, values: DType) -> Result<(), Error> {
    let (dtype, wide, traffic) = (storage.dtype(), Storage::onnx(values), &Traffic::of(0));
    if !dtype.is_quantized() && dtype != DType::I32 {
        return Ok(());
    }
    let mut x = samples(values);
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
        let call = Call { operator: "DequantizeLinear", input: dtype, output: wide, bytes: x.len() };
        against_scalar(backend, call, &mut |backend, dst| {
            let run = Run { src: codes, from: storage, dst, to: wide, count: COUNT };
            match Palettes::new(backend, [dtype, values]).filter(|_| *scales == powers) {
                Some(mut palettes) => {
                    palettes.fill(factors);
                    palettes.dequantize(run, &Palettes::KEYS[..groups], group, traffic);
                }
                None => backend.kernels.dequantize(run, factors, traffic),
            }
        })?;
        if dtype.is_quantized() {
            let encoding = Encoding { precision, saturate: group > 1, nan_is_zero: !has_zeros };
            let call =
                Call { operator: "QuantizeLinear", input: values, output: storage, bytes: codes.len() };
            against_scalar(backend, call, &mut |backend, dst| {
                backend.kernels.quantize(
                    Run { src: &x, from: wide, dst, to: storage, count: COUNT },
                    factors,
                    encoding,
                    traffic,
                );
            })?;
        }
    }
    // Magnitudes, for the scale rules.
    x.chunks_mut(wide.size()).for_each(|element| element[wide.size() - 1] &= 0x7F);
    let rules = [ScaleRule::Floor, ScaleRule::Even, ScaleRule::Ceil, ScaleRule::RCeil, ScaleRule::TwoLevel];
    let ratio = Scheme::new(dtype, BlockShape::Row, ScaleRule::Ratio).scale_dtype(values);
    let schemes = rules.into_iter().map(|rule| Scheme::new(dtype, BlockShape::Row, rule)).chain([ratio]);
    for scheme in schemes.filter(|scheme| scheme.validate().is_ok()) {
        let output = Storage::onnx(scheme.scale_dtype);
        let call = Call { operator: "Quantize", input: values, output, bytes: output.bytes(COUNT) };
        against_scalar(backend, call, &mut |backend, dst| {
            backend.kernels.block_scales(&x, values, dst, scheme, 0.3)
        })?;
    }
    Ok(())
}

fn check_copies(backend: Backend, src: &[u8], storage: Storage) -> Result<(), Error> {
    let (dtype, size, traffic) = (storage.dtype(), storage.size(), &Traffic::of(0));
    let call = |count: usize| Call {
        operator: "SplitToSequence",
        input: dtype,
        output: storage,
        bytes: count * size,
    };
    for channels in 2..=4 {
        let len = COUNT / channels * size;
        against_scalar(backend, call(channels * len / size), &mut |backend, mut dst| {
            let mut outs: Vec<_> = (0..channels).map(|_| dst.take_front(len)).collect();
            backend.kernels.deal(&src[..channels * len], size, &mut outs, traffic);
        })?;
    }
    for columns in WIDTHS {
        let rows = Rows::dense(src, columns * size);
        let column = Rows { width: size, ..rows };
        let backwards =
            Rows { start: (columns - 1) * size, count: columns, stride: -(size as isize), ..column };
        for (part, count) in [
            (Matrices { first: column, count: columns, stride: size as isize }, rows.count * columns),
            (backwards.into(), columns),
        ] {
            against_scalar(backend, call(count), &mut |backend, dst| {
                backend.kernels.copy_rows(part, dst, traffic);
            })?;
        }
        for width in [1, columns - 1] {
            let part = Matrices::from(Rows { start: size, width: width * size, ..rows });
            against_scalar(backend, call(rows.count * width), &mut |backend, dst| {
                backend.kernels.copy_rows(part, dst, traffic);
            })?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::faulty;

    #[test]
    fn every_backend_passes() {
        for backend in Backend::available() {
            assert_eq!(self_test(backend), Ok(()));
        }
    }

    #[test]
    fn each_planted_fault_is_caught() {
        let faults = [
            (faulty::CAST, "Cast"),
            (faulty::IS_INF, "IsInf"),
            (faulty::REDUCE_MAX, "ReduceMax"),
            (faulty::STATS, "Stats"),
            (faulty::QUANTIZE, "QuantizeLinear"),
            (faulty::SCALE_RULE, "Quantize"),
            (faulty::SPLIT, "SplitToSequence"),
        ];
        for (backend, operator) in faults {
            let Err(Error::Mismatch(found)) = self_test(backend) else { panic!("{operator} passed") };
            assert_eq!((found.backend, found.operator), ("faulty", operator));
            assert_ne!(found.expected, found.actual);
        }
    }
}
