//! Writing into the caller's buffer allocates nothing.

use narrowcast::*;

use crate::REQUESTS;

#[test]
fn into_forms_allocate_nothing_up_to_rank_eight() -> Result<()> {
    const SHAPE: [usize; 8] = [2, 3, 2, 3, 2, 3, 2, 3];
    let values = vec![1.5f32; SHAPE.iter().product()];
    let (mut a, mut b) = (values.clone(), values.clone());
    assert!(REQUESTS.get() > 0, "the counter works");
    for context in Backend::available().map(Context::from) {
        let before = REQUESTS.get();
        let dense = TensorView::new(&values, &SHAPE)?;
        for x in [dense.transpose(&[6, 7, 4, 5, 2, 3, 0, 1])?, dense] {
            let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut a);
            context.cast_into(
                &x,
                CastOptions::new(),
                &mut TensorViewMut::from_bytes(DType::I4, &mut bytes[..648], &SHAPE)?,
            )?;
            context.is_inf_mask_into(&x, IsInfOptions::new(), &mut bytes[..162])?;

            let options = ReduceOptions::new().keepdims(false);
            let spec = infer::reduce_max(x.dtype(), x.shape(), &[0, 2, 4, 6], options)?;
            context.reduce_max_into(
                &x,
                &[0, 2, 4, 6],
                options,
                &mut TensorViewMut::new(&mut a[..81], spec.shape())?,
            )?;

            let half = [2, 3, 1, 3, 2, 3, 2, 3];
            let outs =
                &mut [TensorViewMut::new(&mut a[..648], &half)?, TensorViewMut::new(&mut b[..648], &half)?];
            context.split_to_sequence_into(&x, Split::Ones, SplitOptions::new().axis(2), outs)?;
        }
        context.cast_slice(&values, &mut a)?;
        context.reduce_max_slice(&values)?;
        let (x, bytes): (_, &mut [u8]) =
            (TensorView::new(&values, &[18, 72])?, bytemuck::cast_slice_mut(&mut a));
        let (codes, scales) = bytes[..648 + 90].split_at_mut(648);
        context.quantize_into(
            &x,
            Scheme::NVFP4,
            QuantizeOptions::new(),
            &mut TensorViewMut::from_bytes(DType::F4E2M1, codes, x.shape())?,
            &mut TensorViewMut::from_bytes(DType::F8E4M3Fn, scales, &[18, 5])?,
        )?;
        context.cast_into(
            &TensorView::from_strs(&["1"], &[])?,
            CastOptions::new(),
            &mut TensorViewMut::new(&mut a[..1], &[])?,
        )?;
        assert_eq!(REQUESTS.get(), before, "{context:?}");
    }
    Ok(())
}

#[test]
fn dequantizing_by_lookup_tables_allocates_nothing() -> Result<()> {
    let (values, mut back) = (vec![bf16::PI; 1 << 16], vec![bf16::ZERO; 1 << 16]);
    let q = quantize(&values[..].into(), Scheme::MXFP4, QuantizeOptions::new())?;
    let before = REQUESTS.get();
    dequantize_into(&q.view(), &mut TensorViewMut::new(&mut back, &[1 << 16])?)?;
    assert_eq!((REQUESTS.get(), back[0].to_f32()), (before, 3.0));
    Ok(())
}

const SCHEMES: [Scheme; 9] = [
    Scheme::FP8_TENSOR,
    Scheme::FP8_ROW,
    Scheme::FP8_BLOCK,
    Scheme::INT8_ROW,
    Scheme::INT4_GROUP,
    Scheme::MXFP8,
    Scheme::MXFP6,
    Scheme::MXFP4,
    Scheme::NVFP4,
];

/// Ranges of a KV cache along each axis: a few long runs, many short ones, and rows that end within a block.
#[test]
fn rows_that_lie_far_apart_allocate_nothing() -> Result<()> {
    const SHAPE: [usize; 3] = [4, 300, 512];
    let values = vec![1.5f32; SHAPE.iter().product()];
    let (mut a, mut b) = (vec![0u8; 4 * values.len()], vec![0u8; values.len()]);
    let (whole, scale) = (TensorView::new(&values, &SHAPE)?, TensorView::new(&[f16::ONE], &[])?);
    let quantized = SCHEMES.map(|scheme| quantize(&whole, scheme, QuantizeOptions::new()).unwrap());
    fn place<'a>(bytes: &'a mut [u8], spec: &TensorSpec) -> TensorViewMut<'a> {
        TensorViewMut::from_bytes(spec.dtype(), &mut bytes[..spec.byte_len()], spec.shape()).unwrap()
    }
    let before = REQUESTS.get();
    for context in Backend::available().skip(1).map(Context::from) {
        for (axis, range) in [(1, 128..256), (1, 7..8), (2, 128..256), (2, 0..300)] {
            let x = whole.slice_axis(axis, range.clone())?;
            let like = |dtype| TensorSpec::new(dtype, x.shape()).unwrap();
            for q in &quantized {
                let (codes, scales) = infer::quantize(x.dtype(), x.shape(), q.scheme)?;
                let (codes, scales) = (&mut place(&mut a, &codes), &mut place(&mut b, &scales));
                context.quantize_into(&x, q.scheme, QuantizeOptions::new(), codes, scales)?;
                let part = q.view().slice_axis(axis, range.clone())?;
                context.dequantize_into(&part, &mut place(&mut a, &like(DType::BF16)))?;
                context.cast_into(&part.codes, CastOptions::new(), &mut place(&mut a, &like(DType::F16)))?;
                let out = &mut place(&mut a, &like(DType::F16));
                context.dequantize_linear_into(
                    &part.codes,
                    &scale,
                    None,
                    DequantizeLinearOptions::new(),
                    out,
                )?;
            }
            // The values are rounded to the scale's type first.
            let out = &mut place(&mut a, &like(DType::I8));
            context.quantize_linear_into(&x, &scale, None, QuantizeLinearOptions::new(), out)?;
            context.is_nan_into(&x, &mut place(&mut a, &like(DType::Bool)))?;
            let maxima = infer::reduce_max(x.dtype(), x.shape(), &[1], ReduceOptions::new())?;
            context.reduce_max_into(&x, &[1], ReduceOptions::new(), &mut place(&mut a, &maxima))?;
            context.stats(&x)?;
            assert_eq!(REQUESTS.get(), before, "{context:?}: {x:?}");
        }
    }
    Ok(())
}

#[test]
fn plans_allocate_nothing() -> Result<()> {
    let (mut values, mut codes, mut scales) =
        (vec![bf16::PI; 1 << 16], vec![0u8; 1 << 16], vec![0u8; 1 << 12]);
    let before = REQUESTS.get();
    for context in Backend::available().map(Context::from) {
        for scheme in SCHEMES {
            let options = QuantizeOptions::new().tensor_scale((scheme == Scheme::NVFP4).then_some(0.5));
            for [rows, row_len] in [[1, 128], [3, 36], [512, 128]] {
                let plan = context.plan_quantize(scheme, DType::BF16, row_len, options)?;
                let (lens, values) = (plan.byte_lens(rows)?, &mut values[..rows * row_len]);
                let (codes, scales) = plan.quantize(values, &mut codes[..lens.0], &mut scales[..lens.1])?;
                plan.dequantize(codes, scales, values)?;
            }
        }
    }
    assert_eq!(REQUESTS.get(), before);
    Ok(())
}

#[test]
fn searches_joins_and_strided_outputs_allocate_nothing() -> Result<()> {
    let (values, mut cache, mut indices) =
        (vec![1.5f32; 8 * 5000], vec![bf16::ZERO; 3 * 8 * 5000], vec![0i32; 5000]);
    let (mut results, x) = (vec![0f32; 2 * values.len()], TensorView::new(&values, &[8, 5000])?);
    for context in Backend::available().filter(|&backend| backend != Backend::SCALAR).map(Context::from) {
        let before = REQUESTS.get();
        for x in [x.clone(), x.slice_axis(1, 1..4000)?, x.slice_axis(1, 1..40)?] {
            let width = x.shape()[1];
            context.arg_max_into(
                &x,
                ArgOptions::new(),
                &mut TensorViewMut::new(&mut indices[..width], &[1, width])?,
            )?;
            context.arg_min_into(
                &x,
                ArgOptions::new().axis(1),
                &mut TensorViewMut::new(&mut indices[..8], &[8, 1])?,
            )?;
            let best = (
                &mut TensorViewMut::new(&mut results[..240], &[8, 30])?,
                &mut TensorViewMut::new(&mut indices[..240], &[8, 30])?,
            );
            context.top_k_into(&x, 30, TopKOptions::new(), best.0, best.1)?;
            let mut whole = TensorViewMut::new(&mut cache, &[8, 15000])?;
            let slice = &mut whole.slice_axis(1, 7..7 + width)?;
            context.cast_into(&x, CastOptions::new(), slice)?;
            context.cast_stochastic_into(&x, CastOptions::new(), RandomBits::new(1), slice)?;
            let joined = &mut TensorViewMut::new(&mut results[..16 * width], &[8, 2 * width])?;
            context.concat_into(&[x.clone(), x], ConcatOptions::new().axis(1), joined)?;
        }
        assert_eq!(REQUESTS.get(), before, "{context:?}");
    }
    Ok(())
}

#[test]
fn nor_do_gguf_blocks_or_the_search_rule() -> Result<()> {
    let (values, mut back, mut bytes) = (vec![bf16::ONE; 1 << 14], vec![0f32; 1 << 14], vec![0u8; 1 << 15]);
    let x = TensorView::new(&values, &[32, 512])?;
    for context in Backend::available().filter(|&backend| backend != Backend::SCALAR).map(Context::from) {
        let before = REQUESTS.get();
        for format in GgufFormat::all() {
            let spec = TensorSpec::new(DType::U8, &[32, 512 / format.block_len() * format.block_bytes()])?;
            let blocks = &mut bytes[..spec.byte_len()];
            if format.can_quantize() {
                context.quantize_gguf_into(
                    &x,
                    format,
                    None,
                    &mut TensorViewMut::new(blocks, spec.shape())?,
                )?;
            }
            let out = &mut TensorViewMut::new(&mut back, x.shape())?;
            context.dequantize_gguf_into(&TensorView::new(blocks, spec.shape())?, format, out)?;
        }
        let codes = &mut TensorViewMut::from_bytes(DType::I4, &mut bytes[..1 << 13], x.shape())?;
        let (scheme, scales) = (Scheme::INT4_GROUP.scale_rule(ScaleRule::Search), &mut back[..128]);
        context.quantize_into(
            &x,
            scheme,
            QuantizeOptions::new(),
            codes,
            &mut TensorViewMut::new(scales, &[32, 4])?,
        )?;
        assert_eq!(REQUESTS.get(), before, "{context:?}");
    }
    Ok(())
}
