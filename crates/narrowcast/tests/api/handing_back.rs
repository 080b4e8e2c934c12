//! What lets a caller chain operators and keep their results without `unsafe` or a copy.

use std::collections::HashSet;
use std::mem::MaybeUninit;

use narrowcast::*;
use rand::RngExt;

use crate::support::*;

const PLAIN: CastOptions = CastOptions::new();

#[test]
fn an_output_can_be_read_once_an_operator_has_filled_all_of_it() -> Result<()> {
    let x = TensorView::new(&[3f32, -1.0, 2.0, 9.0], &[2, 2])?;
    for context in contexts().flat_map(|context| [context.clone(), context.with_checked(true)]) {
        let (mut values, mut indices) = ([MaybeUninit::<f32>::uninit(); 4], [MaybeUninit::<u8>::uninit(); 4]);
        let (mut values, mut indices) =
            (TensorViewMut::new(&mut values, &[2, 2])?, TensorViewMut::new(&mut indices, &[2, 2])?);
        assert!(context.top_k_into(&x, 3, TopKOptions::new(), &mut values, &mut indices).is_err());
        let mut column = values.slice_axis(1, 0..1)?;
        context.reduce_max_into(&x, &[1], ReduceOptions::new(), &mut column)?;
        assert!(column.written().unwrap_err().to_string().contains("gaps"));
        drop(column);
        assert!(values.written().unwrap_err().to_string().contains("no operator has filled"));

        context.top_k_into(&x, 2, TopKOptions::new(), &mut values, &mut indices)?;
        assert_eq!(values.written()?.as_slice::<f32>()?, [3.0, -1.0, 9.0, 2.0]);
        assert_eq!(indices.into_written()?.as_slice::<u8>()?, [0, 1, 1, 0]);

        let (mut codes, mut scale) = ([MaybeUninit::uninit(); 2], [MaybeUninit::<F8E8M0>::uninit(); 2]);
        let mut codes = TensorViewMut::from_bytes(DType::F4E2M1, &mut codes, &[2, 2])?;
        let mut scales = TensorViewMut::new(&mut scale, &[2, 1])?;
        context.quantize_into(&x, Scheme::MXFP4, QuantizeOptions::new(), &mut codes, &mut scales)?;
        context.dequantize_into(
            &QuantizedView::new(Scheme::MXFP4, codes.written()?, scales.written()?),
            &mut values,
        )?;
        assert_eq!(values.into_written()?.as_slice::<f32>()?, [3.0, -1.0, 2.0, 8.0]);
    }
    Ok(())
}

#[test]
fn a_tensor_becomes_a_vector_in_its_own_memory() -> Result<()> {
    fn check<T: Element + PartialEq + std::fmt::Debug>(len: usize) -> Result<()> {
        let tensor = cast(&vec![1f32; len][..].into(), T::DTYPE, PLAIN)?;
        let (start, expected, bytes) =
            (tensor.as_bytes().as_ptr(), tensor.to_vec::<T>()?, tensor.clone().into_bytes());
        assert_eq!(bytes, tensor.as_bytes());
        let mut elements = tensor.into_vec::<T>()?;
        assert_eq!(elements, expected);
        assert!(len == 0 || T::DTYPE.is_sub_byte() || elements.as_ptr().cast() == start);
        elements.extend(expected);
        Ok(())
    }
    for len in [0, 1, 7, 1000] {
        [check::<bool>, check::<F8E5M2>, check::<I4>, check::<bf16>, check::<u32>, check::<f64>]
            .iter()
            .try_for_each(|check| check(len))?;
    }
    assert!(cast(&[1f32][..].into(), DType::I32, PLAIN)?.into_vec::<u32>().is_err());
    Ok(())
}

#[test]
fn a_cast_in_place_equals_one_into_other_memory() -> Result<()> {
    fn check<T: Element + bytemuck::Pod, U: Element>(context: &Context, len: usize) -> Result<()> {
        let mut x = vec![T::zeroed(); len];
        rng(1).fill(bytemuck::cast_slice_mut::<T, u8>(&mut x));
        let (options, mut room) = (PLAIN.saturate(false), vec![MaybeUninit::<U>::uninit(); len]);
        let expected = context.cast_slice_with(&x, options, &mut room)?;
        let actual = context.cast_in_place::<T, U>(&mut x, options)?;
        assert!(TensorView::from(&*actual).as_bytes()? == TensorView::from(&*expected).as_bytes()?);
        Ok(())
    }
    for context in contexts().flat_map(|context| [context.clone(), context.with_checked(true)]) {
        for len in [0, 1, 2048, 2049, 7000] {
            let checks = [
                check::<f32, bf16>,
                check::<f16, bf16>,
                check::<f64, F8E4M3Fn>,
                check::<i64, f32>,
                check::<u8, bool>,
            ];
            checks.iter().try_for_each(|check| check(&context, len))?;
        }
    }
    assert!(
        cast_in_place::<f16, f32>(&mut [f16::ONE; 2], PLAIN).unwrap_err().to_string().contains("no wider")
    );
    assert!(cast_in_place::<bool, u8>(&mut [true], PLAIN).unwrap_err().to_string().contains("bool"));
    Ok(())
}

#[test]
fn slices_quantize_as_tensors_do() -> Result<()> {
    let (rng, options) = (&mut rng(2), QuantizeOptions::new());
    for scheme in [Scheme::NVFP4, Scheme::MXFP6, Scheme::FP8_TENSOR, Scheme::INT8_ROW, Scheme::INT4_GROUP] {
        for (len, context) in [0, 1, 33, 5000]
            .into_iter()
            .flat_map(|len| contexts_of_any_size().map(move |context| (len, context)))
        {
            let x: Vec<f32> = (0..len).map(|_| rng.random_range(-9.0..9.0)).collect();
            let q = context.quantize(&x[..].into(), scheme, options)?;
            let [mut codes, mut scales] =
                [&q.codes, &q.scales].map(|part| vec![MaybeUninit::<u8>::uninit(); part.as_bytes().len()]);
            let (codes, scales, tensor_scale) =
                context.quantize_slice(&x, scheme, options, &mut codes, &mut scales)?;
            assert_eq!(
                (&*codes, &*scales, tensor_scale),
                (q.codes.as_bytes(), q.scales.as_bytes(), q.tensor_scale)
            );
            let mut back = vec![MaybeUninit::<f16>::uninit(); len];
            let back = context.dequantize_slice(codes, scales, scheme, tensor_scale, &mut back)?;
            assert_eq!(back, context.dequantize(&q.view(), DType::F16)?.as_slice::<f16>()?);
        }
    }
    Ok(())
}

#[test]
fn the_argument_of_the_wrong_type_is_named() {
    let (x, options) = ([1f32; 4], QuantizeOptions::new());
    let parts = QuantizedView::new(Scheme::INT8_ROW, [0i8; 4][..].into(), [0f64][..].into());
    for (error, words) in [
        (
            quantize_slice(&x, Scheme::INT8_ROW, options, &mut [0i16; 4], &mut [0f32]).unwrap_err(),
            "int8 for `codes`, got int16",
        ),
        (
            quantize_slice(&x, Scheme::INT8_ROW, options, &mut [0i8; 4], &mut [0f32; 2]).unwrap_err(),
            "expected 1 scales, got 2",
        ),
        (
            dequantize_slice(&[0i8; 4], &[0f64], Scheme::INT8_ROW, None, &mut [0f32; 4]).unwrap_err(),
            "`scales`",
        ),
        (dequantize(&parts, DType::F32).unwrap_err(), "float32 for `scales`, got float64"),
        (parts.validate().unwrap_err(), "float32 for `scales`, got float64"),
    ] {
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn settings_are_keys_and_schemes_print() -> Result<()> {
    let key = |amax| {
        (
            Backend::best(),
            TensorSpec::new(DType::F32, &[2]).unwrap(),
            PLAIN,
            QuantizeOptions::new().tensor_amax(Some(amax)),
        )
    };
    assert_eq!(HashSet::from([key(0.0), key(-0.0), key(1.0)]).len(), 2);
    for name in ["fp8-block", "mxfp6-e3m2", "nvfp4"] {
        assert_eq!(name.parse::<Scheme>()?.to_string(), name);
    }
    let scheme = Scheme::INT4_GROUP.block(BlockShape::Group(64)).axis(0);
    assert_eq!(
        scheme.to_string(),
        "int4 in groups of 64 along axis 0, with float32 scales by the ratio rule"
    );
    Ok(())
}
