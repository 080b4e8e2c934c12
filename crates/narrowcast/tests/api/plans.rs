//! Planned calls give what ordinary ones do, and refuse what does not fit.

use std::mem::MaybeUninit;

use narrowcast::BlockShape::{Group, Tile};
use narrowcast::DType::*;
use narrowcast::{Error, QuantizeOptions, ScaleRule, Scheme, TensorView, bf16, plan_quantize};

use crate::support::*;

const DEFAULT: QuantizeOptions = QuantizeOptions::new();

#[test]
fn plans_give_the_bytes_of_ordinary_calls() {
    let rng = &mut rng(5);
    let named =
        "fp8-tensor fp8-row fp8-block int8-row int4-group mxfp8 mxfp8-e5m2 mxfp6 mxfp6-e3m2 mxfp4 nvfp4";
    let others = [
        Scheme::INT4_GROUP.block(Group(48)).scale_dtype(F16),
        Scheme::INT8_ROW.block(Group(1)).scale_dtype(BF16),
        Scheme::MXFP6.block(Group(5)),
        Scheme::FP8_BLOCK.block(Tile(2, 16)).element(F8E4M3Fnuz),
    ];
    for scheme in named.split(' ').map(|name| name.parse().unwrap()).chain(others) {
        let options = DEFAULT.tensor_scale((scheme.scale_rule == ScaleRule::TwoLevel).then_some(0.07));
        for (index, shape) in
            [[1, 128], [3, 80], [5, 36], [0, 64], [70, 96], [9, 4096], [2, 4]].iter().enumerate()
        {
            let dtype = [BF16, F32, F16][index % 3];
            let values = random_values(rng, dtype, shape[0] * shape[1]);
            let q = scalar()
                .quantize(&TensorView::from_bytes(dtype, &values, shape).unwrap(), scheme, options)
                .unwrap();
            let restored = scalar().dequantize(&q.view(), dtype).unwrap();
            for context in contexts().chain(simd_contexts().last().map(|context| context.with_checked(true)))
            {
                let what = |_| format!("{context:?}: {scheme:?} on {dtype} {shape:?}");
                let plan = context.plan_quantize(scheme, dtype, shape[1], options).unwrap();
                let (codes, scales) = plan.byte_lens(shape[0]).unwrap();
                let [mut codes, mut scales, mut back] =
                    [codes, scales, values.len()].map(|len| vec![0xA5u8; len]);
                plan.quantize(&values, &mut codes, &mut scales).unwrap();
                assert_same(&scales, q.scales.as_bytes(), what);
                assert_same(&codes, q.codes.as_bytes(), what);
                assert_same(plan.dequantize(&codes, &scales, &mut back).unwrap(), restored.as_bytes(), what);
            }
        }
    }
}

#[test]
fn buffers_may_be_typed_and_uninitialised() -> Result<(), Error> {
    let plan = plan_quantize(Scheme::INT8_ROW, BF16, 2, DEFAULT)?;
    let (mut codes, mut scales) = ([MaybeUninit::<i8>::uninit(); 2], [MaybeUninit::<f32>::uninit()]);
    let (codes, scales) = plan.quantize(&[-255.0, 6.0].map(bf16::from_f32), &mut codes, &mut scales)?;
    assert_eq!((&*codes, &*scales), (&[-128, 3][..], &[2.0][..]));
    assert_eq!(
        plan.dequantize(codes, scales, &mut [MaybeUninit::<bf16>::uninit(); 2])?,
        [-256.0, 6.0].map(bf16::from_f32)
    );
    Ok(())
}

#[test]
fn what_does_not_fit_is_named_and_nothing_is_written() {
    let message = |error: Error| error.to_string();
    let plan = plan_quantize(Scheme::MXFP4, F32, 64, DEFAULT).unwrap();
    let (x, mut codes, mut scales) = ([1f32; 128], [7u8; 64], [7u8; 4]);
    for (found, wanted) in [
        (plan.quantize(&x[..100], &mut codes, &mut scales).map(drop), "whole rows"),
        (plan.quantize(&x, &mut codes[..63], &mut scales).map(drop), "63"),
        (plan.quantize(&x[..64], &mut codes[..32], &mut scales).map(drop), "bytes of scales"),
        (plan.quantize(&[1f64; 64], &mut codes, &mut scales).map(drop), "float64"),
        (plan.quantize(&x, &mut [false; 64], &mut scales).map(drop), "bool"),
        (plan.dequantize(&codes, &scales[..3], &mut [0f32; 128]).map(drop), "bytes of scales"),
        (plan_quantize(Scheme::NVFP4, F32, 64, DEFAULT).map(drop), "tensor_scale"),
        (plan_quantize(Scheme::MXFP4, F32, 0, DEFAULT).map(drop), "row_len"),
        (plan_quantize(Scheme::MXFP6, F32, 129, DEFAULT).map(drop), "whole bytes"),
        (plan_quantize(Scheme::MXFP4, F64, 64, DEFAULT).map(drop), "float64"),
        (plan_quantize(Scheme::MXFP4, F32, usize::MAX / 2 - 1, DEFAULT).map(drop), "shape"),
        (plan.byte_lens(usize::MAX).map(drop), "shape"),
    ] {
        let found = found.map_err(message).unwrap_err();
        assert!(found.contains(wanted), "{found}");
    }
    assert_eq!((codes, scales), ([7; 64], [7; 4]));
}
