//! Quantizing and dequantizing between guard pages. Values, codes and scales each take their turn there.

use narrowcast::{
    Context, DType, DequantizeLinearOptions, QuantizeLinearOptions, QuantizeOptions, QuantizedView, Scheme,
    TensorView, TensorViewMut,
};
use narrowcast_types::VALUE_TYPES;

use super::guarded::Bench;
use crate::support::*;

const SCHEMES: &str =
    "fp8-tensor fp8-row fp8-block int8-row int4-group mxfp8 mxfp8-e5m2 mxfp6 mxfp6-e3m2 mxfp4 nvfp4";

/// Every tail of the widest block, and lengths that cross a staging tile.
fn counts() -> impl Iterator<Item = usize> {
    (0..=2 * 64 + 1).chain([1024, 1025, 2100])
}

fn view<'a>(dtype: DType, bytes: &'a [u8], shape: &[usize]) -> TensorView<'a> {
    TensorView::from_bytes(dtype, bytes, shape).unwrap()
}

fn output<'a>(dtype: DType, bytes: &'a mut [u8], shape: &[usize]) -> TensorViewMut<'a> {
    TensorViewMut::from_bytes(dtype, bytes, shape).unwrap()
}

#[test]
fn linear_operators() {
    let (mut bench, mut rng) = (Bench::new(), rng(8));
    let (noise, scales) = (random_bytes(&mut rng, 16 << 10), [0.3f32; 2100]);
    for values in VALUE_TYPES {
        let all = random_values(&mut rng, values, scales.len());
        for (codes, count) in numeric()
            .filter(|dtype| dtype.is_quantized())
            .flat_map(|codes| counts().map(move |count| (codes, count)))
        {
            // One scale for each element, for each 32, or for all.
            let block = [1, 32, 4096][count % 3];
            let scales = TensorView::from(&scales[..count.div_ceil(block)]);
            let (shape, what) =
                (&[count], || format!("{count} of {values} and {codes}, in blocks of {block}"));
            let quantize = |context: &Context, src: &[u8], dst: &mut [u8]| {
                let options = QuantizeLinearOptions::new().axis(0).block_size(block as i64);
                let (x, out) = (view(values, src, shape), &mut output(codes, dst, shape));
                context.quantize_linear_into(&x, &scales, None, options, out).unwrap();
            };
            let dequantize = |context: &Context, src: &[u8], dst: &mut [u8]| {
                let options = DequantizeLinearOptions::new().axis(0).block_size(block as i64);
                let (x, out) = (view(codes, src, shape), &mut output(values, dst, shape));
                context.dequantize_linear_into(&x, &scales, None, options, out).unwrap();
            };
            let [value_bytes, code_bytes] = [values, codes].map(|dtype| dtype.byte_len(count).unwrap());
            bench.check(&all[..value_bytes], code_bytes, quantize, what);
            bench.check(&noise[..code_bytes], value_bytes, dequantize, what);
        }
    }
}

#[test]
fn block_schemes() {
    let mut bench = Bench::new();
    // The last shape is large enough for lookup tables.
    let shapes = (1..=70).map(|columns| [3, columns]).chain([[2, 1056], [129, 257]]);
    for (shape, dtype) in shapes.flat_map(|shape| VALUE_TYPES.map(|dtype| (shape, dtype))) {
        let values: Vec<f32> =
            (0..shape[0] * shape[1]).map(|index| (index * 37 % 101) as f32 - 50.0).collect();
        let x = tensor_of(&values, &shape, dtype);
        for scheme in SCHEMES.split(' ').map(|name| name.parse::<Scheme>().unwrap()) {
            let q = scalar().quantize(&x.view(), scheme, QuantizeOptions::new()).unwrap();
            let (codes, scales) = (q.codes.as_bytes(), q.scales.as_bytes());
            let what = || format!("{dtype} {shape:?} in {scheme:?}");
            let quantize = |context: &Context, src: &[u8], codes: &mut [u8], scales: &mut [u8]| {
                let (codes, scales) = (
                    &mut output(scheme.element, codes, &shape),
                    &mut output(scheme.scale_dtype, scales, q.scales.shape()),
                );
                context
                    .quantize_into(&view(dtype, src, &shape), scheme, QuantizeOptions::new(), codes, scales)
                    .unwrap();
            };
            let dequantize = |context: &Context, codes: &[u8], scales: &[u8], dst: &mut [u8]| {
                let (codes, scales) =
                    (view(scheme.element, codes, &shape), view(scheme.scale_dtype, scales, q.scales.shape()));
                let parts = QuantizedView::new(scheme, codes, scales).with_tensor_scale(q.tensor_scale);
                context.dequantize_into(&parts, &mut output(dtype, dst, &shape)).unwrap();
            };
            let (x, len) = (x.as_bytes(), x.as_bytes().len());
            bench.check(x, codes.len(), |on, x, codes| quantize(on, x, codes, &mut scales.to_vec()), what);
            bench.check(x, scales.len(), |on, x, scales| quantize(on, x, &mut codes.to_vec(), scales), what);
            bench.check(codes, len, |on, codes, dst| dequantize(on, codes, scales, dst), what);
            bench.check(scales, len, |on, scales, dst| dequantize(on, codes, scales, dst), what);
        }
    }
}
