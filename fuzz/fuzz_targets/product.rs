//! Products with weights of any scheme and any bits: against scalar, against dequantizing, and row by row.

#![no_main]

use libfuzzer_sys::fuzz_target;
use narrowcast::{
    Activations, BlockShape, DType, LinearOptions, Quantized, Scheme, Tensor, TensorSpec, TensorView, infer,
};
use narrowcast_fuzz::{Input, Type, on_every_backend};

/// The tile and the type of codes that replace those of the scheme.
type Changes = Option<(u8, u8, Type)>;
/// The factor of the whole tensor, and whether it divides.
type Outer = (f32, bool);

fuzz_target!(|case: (u8, Changes, [u8; 3], Outer, bool, Vec<u8>, Input)| {
    let (scheme, changes, [count, rows, columns], (outer, divides), is_int8, pattern, x) = case;
    let named = Scheme::named().cycle().nth(scheme.into()).unwrap();
    let scheme = changes.map_or(named, |(band, group, element)| {
        named
            .block(BlockShape::Tile(band.into(), group.into()))
            .element(element.among(|dtype| dtype.bits() <= 16))
    });
    let unit = scheme.gguf_format().map_or(1, |format| format.block_len());
    let shape = [usize::from(rows % 40), (usize::from(columns) * 3 / 2).next_multiple_of(unit)];
    let Ok((codes, scales)) = infer::quantize(DType::F32, &shape, scheme) else { return };
    let mut bytes = pattern.iter().copied().chain([0]).cycle();
    let mut part = |spec: TensorSpec| {
        Tensor::from_bytes(spec.dtype(), bytes.by_ref().take(spec.byte_len()).collect(), spec.shape())
            .unwrap()
    };
    let mut q = Quantized::new(scheme, part(codes), part(scales));
    *(if divides { &mut q.global_scale } else { &mut q.tensor_scale }) =
        scheme.has_tensor_scale().then_some(outer);

    let w = on_every_backend(|context| context.prepare(&q.view())).unwrap();
    let ids = Vec::from_iter(0..shape[0] as i64);
    let values = narrowcast::gather_prepared(&w, &TensorView::from(&ids[..]), DType::F32).unwrap();
    assert_eq!(values.as_bytes(), narrowcast::dequantize(&q.view(), DType::F32).unwrap().as_bytes());

    let options =
        LinearOptions::new().activations(if is_int8 { Activations::Int8 } else { Activations::Float });
    x.with_view_shaped(Some(&[usize::from(count % 10), shape[1]]), |x| {
        let Ok(y) = on_every_backend(|context| context.linear(x, &w, None, options)) else { return };
        let alone = |row| narrowcast::linear(&x.slice_axis(0, row..row + 1).unwrap(), &w, None, options);
        assert_eq!(
            Vec::from_iter((0..x.shape()[0]).flat_map(|row| alone(row).unwrap().into_bytes())),
            y.as_bytes()
        );
    });
});
