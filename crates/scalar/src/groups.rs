//! Block quantization of a run whose blocks are groups of neighbouring elements.

use narrowcast_types::{DType, Encoding, Grouping, Output, Run, Storage};

use crate::codes::{read_code, write_codes};
use crate::overflow::{largest_finite_code, within};
use crate::quantize::{code_of, from_f32, to_f32};
use crate::scale_rules::scale_code;

/// The largest magnitude among floats, which is NaN if one of them is.
pub fn largest_magnitude(src: &[u8], from: Storage) -> f32 {
    let magnitudes =
        (0..src.len() / from.size()).map(|index| to_f32(read_code(src, from, index), from.dtype()).abs());
    // In the total order a positive NaN is above infinity.
    magnitudes.max_by(f32::total_cmp).unwrap_or(0.0)
}

/// Finds and stores the scale of each group, and quantizes its elements under that.
pub fn quantize_groups(
    run: Run<'_, '_>,
    scales: Output<'_>,
    Grouping { scheme, tensor_scale, group }: Grouping,
) {
    let Run { src, from, dst, to, count } = run;
    let value = |index| to_f32(read_code(src, from, index), from.dtype());
    let groups = (0..count).step_by(group).map(|start| {
        let elements = start..count.min(start.saturating_add(group));
        let amax = largest_magnitude(&src[from.bytes(start)..from.bytes(elements.end)], from);
        (elements, scale_code(amax, scheme, tensor_scale))
    });
    write_codes(groups.clone().map(|(_, code)| code), Storage::onnx(scheme.scale_dtype), scales);
    let codes = groups.flat_map(|(elements, code)| {
        let scale = to_f32(code, scheme.scale_dtype) * tensor_scale;
        let largest = largest_finite_code(scale, [from.dtype(), to.dtype()]);
        elements.map(move |index| {
            let (x, scale) = within(largest, value(index), scale);
            code_of(x, scale, None, to.dtype(), Encoding::BLOCKS)
        })
    });
    write_codes(codes, to, dst);
}

/// The sum, from left to right, of the squared errors that codes of `element` under `scale` leave in `group`.
pub fn squared_error(group: &[f32], scale: f32, element: DType) -> f32 {
    group.iter().fold(0.0, |sum, &x| {
        let error = x - to_f32(code_of(x, scale, None, element, Encoding::BLOCKS), element) * scale;
        sum + error * error
    })
}

/// The inverse of [`quantize_groups`].
pub fn dequantize_groups(
    run: Run<'_, '_>,
    scales: &[u8],
    Grouping { scheme, tensor_scale, group }: Grouping,
) {
    let (Run { src, from, dst, to, count }, stored) = (run, Storage::onnx(scheme.scale_dtype));
    let values = (0..count).map(|index| {
        let scale = to_f32(read_code(scales, stored, index / group), scheme.scale_dtype) * tensor_scale;
        from_f32(to_f32(read_code(src, from, index), from.dtype()) * scale, to.dtype(), false)
    });
    write_codes(values, to, dst);
}
