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
