//! Each method against candle's own, on random shapes and layouts, and the differences that the manual lists.

use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::{D, DType, Device, Result, Tensor};
use narrowcast_candle::narrowcast::{QuantizeOptions, Scheme};
use narrowcast_candle::{TensorExt, dequantize, into_candle, with_view};
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use self::DType::*;

const CPU: &Device = &Device::Cpu;
const COMPUTED: [DType; 10] = [U8, U32, I16, I32, I64, BF16, F16, F32, F64, F8E4M3];

/// Narrows, permutes and broadcasts `x`. Equal seeds give equal layouts.
fn scrambled(mut x: Tensor, seed: u64) -> Result<Tensor> {
    let (rng, mut order) = (&mut Xoshiro256PlusPlus::seed_from_u64(seed), Vec::from_iter(0..x.rank()));
    for dim in (0..x.rank()).filter(|_| !seed.is_multiple_of(4)) {
        let start = rng.random_range(0..x.dim(dim)?.div_ceil(3));
        x = x.narrow(dim, start, if rng.random_ratio(1, 5) { 1 } else { x.dim(dim)? - start })?;
        order.shuffle(rng);
    }
    let x = x.permute(order)?;
    x.broadcast_as(Vec::from_iter(
        x.dims().iter().map(|&len| if len == 1 { rng.random_range(1..4) } else { len }),
    ))
}

/// Calls `check` on tensors of each type that candle computes with, and a dimension of each.
fn for_each_tensor(check: impl Fn(&Tensor, usize) -> Result<()>) -> Result<()> {
    (0..400).try_for_each(|seed| {
        let (rng, dtype) = (&mut Xoshiro256PlusPlus::seed_from_u64(seed), COMPUTED[seed as usize / 4 % 10]);
        let rank = rng.random_range(1..5);
        let shape: Vec<usize> = (0..rank).map(|_| rng.random_range(1..[300, 70, 20, 9][rank - 1])).collect();
        // Every type holds these, if it drops the fraction.
        let values =
            Vec::from_iter((0..shape.iter().product()).map(|_| rng.random_range(1..400) as f32 * 0.57));
        check(
            &scrambled(Tensor::from_vec(values, shape, CPU)?.to_dtype(dtype)?, seed)?,
            rng.random_range(0..rank),
        )
    })
}

/// candle's cast from E4M3 to F64 calls itself for ever.
fn widened(x: &Tensor) -> Result<Tensor> {
    if x.dtype() == F8E4M3 { x.to_dtype(F32)?.to_dtype(F64) } else { x.to_dtype(F64) }
}

fn values(x: &Tensor) -> Result<Vec<f64>> {
    widened(x)?.flatten_all()?.to_vec1()
}

#[track_caller]
fn assert_same(ours: Tensor, theirs: Tensor) {
    assert_eq!(
        (ours.dtype(), ours.dims(), values(&ours).unwrap()),
        (theirs.dtype(), theirs.dims(), values(&theirs).unwrap())
    );
}

#[test]
fn casts() -> Result<()> {
    for_each_tensor(|x, _| {
        for to in COMPUTED {
            assert_same(x.cast(to)?, if to == F64 { widened(x) } else { x.to_dtype(to) }?);
        }
        Ok(())
    })
}

#[test]
fn reductions_and_searches() -> Result<()> {
    for_each_tensor(|x, dim| {
        assert_same(x.reduce_max(dim)?, x.max(dim)?);
        assert_same(x.reduce_min(dim)?, x.min(dim)?);
        assert_same(x.reduce_max(Vec::from_iter(0..x.rank()))?, x.max_all()?);
        assert_same(x.arg_max(dim)?, x.argmax(dim)?);
        assert_same(x.arg_min(dim)?, x.argmin(dim)?);
        let (k, signed) = (x.dim(dim)?.div_ceil(3), (x.to_dtype(F32)? - 99.0)?);
        assert_same(signed.reduce_max_abs(dim)?, signed.abs()?.max(dim)?);
        let (best, indices) = x.top_k(k, dim)?;
        let sorted = widened(x)?.transpose(dim, D::Minus1)?.force_contiguous()?.sort_last_dim(false)?.0;
        assert_same(widened(&best)?, sorted.narrow(D::Minus1, 0, k)?.transpose(dim, D::Minus1)?);
        assert_same(best, x.contiguous()?.gather(&indices, dim)?);
        let overflowed = (signed * 1e3)?.to_dtype(F16)?.t().or_else(|_| x.to_dtype(F16))?;
        assert_same(overflowed.is_inf()?, overflowed.abs()?.eq(f64::INFINITY)?);
        Ok(())
    })
}

#[test]
fn the_types_that_candle_only_stores() -> Result<()> {
    let powers =
        Tensor::from_iter((0..5 * 7 * 9).map(|index| [0.5f32, 4.0, 1.0, 2.0][index * index % 7 % 4]), CPU)?;
    let powers = powers.reshape((5, 7, 9))?;
    for (dtype, seed) in
        [F4, F6E2M3, F6E3M2, F8E8M0].into_iter().flat_map(|dtype| (0..12).map(move |seed| (dtype, seed)))
    {
        let (codes, wide) = (scrambled(powers.cast(dtype)?, seed)?, scrambled(powers.clone(), seed)?);
        assert_same(codes.cast(F32)?, wide.clone());
        assert_same(codes.reduce_min(1)?.cast(F32)?, wide.min(1)?);
        assert_same(codes.arg_max(0)?, wide.argmax(0)?);
    }
    // These are the bytes of a safetensors file.
    let stored = Tensor::from_raw_buffer(&[0x21, 0xF7], F4, &[2, 2], CPU)?;
    assert_eq!(stored.cast(F32)?.to_vec2::<f32>()?, [[0.5, 1.0], [6.0, -6.0]]);
    Ok(())
}

#[test]
fn qtensors_are_candles_or_have_a_like_error() -> Result<()> {
    use GgmlDType::*;
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
    let normal = (0..1 << 16).map(|_| (0..6).map(|_| rng.random_range(-1.0..1.0)).sum::<f32>());
    let x = Tensor::from_iter(normal, CPU)?.reshape((512, 128))?.to_dtype(DType::BF16)?.t()?;
    let error =
        |q: &QTensor| (q.dequantize(CPU)? - x.to_dtype(DType::F32)?)?.sqr()?.sum_all()?.to_scalar::<f32>();
    for dtype in [F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2K, Q3K, Q4K, Q5K, Q6K] {
        let (ours, theirs) = (x.to_qtensor(dtype, None)?, QTensor::quantize(&x, dtype)?);
        assert_eq!((ours.dtype(), ours.shape()), (dtype, x.shape()));
        if dtype.block_size() < 256 {
            assert!(ours.data()? == theirs.data()?, "{dtype:?}");
        } else {
            assert!((0.8..1.05).contains(&(error(&ours)? / error(&theirs)?)), "{dtype:?}");
        }
    }
    for dtype in [Q8_1, Q8K] {
        let (ours, theirs) = (x.to_qtensor(dtype, None)?, QTensor::quantize(&x, dtype)?);
        assert!((0.8..1.05).contains(&(error(&ours)? / error(&theirs)?)), "{dtype:?}");
    }
    let importance = Vec::from_iter((0..512).map(|column| 1.0 + (column % 9) as f32));
    assert!(x.to_qtensor(Q4K, Some(&importance))?.data()? != x.to_qtensor(Q4K, None)?.data()?);
    Ok(())
}

#[test]
fn block_quantization_and_threads() -> Result<()> {
    let x = Tensor::new(&[[1.1f32, 0.2], [-3.0, 0.5], [12.0, -0.7]], CPU)?.t()?;
    let q = x.quantize(Scheme::MXFP4, QuantizeOptions::new())?;
    assert_eq!(dequantize(&q.view(), F32)?.to_vec2::<f32>()?, [[1.0, -3.0, 12.0], [0.1875, 0.5, -0.75]]);
    assert_eq!(into_candle(q.scales)?.cast(F32)?.to_vec2::<f32>()?, [[2.0], [0.125]]);

    let large = Tensor::arange(0f32, 4e6, CPU)?.reshape((40, 100_000))?;
    assert_same(large.cast(BF16)?.reduce_max(0)?, large.to_dtype(BF16)?.max(0)?);
    let first = |x: &Tensor| with_view(x, |view| Ok(view.as_bytes()?.as_ptr().addr()));
    assert_eq!(first(&large.narrow(0, 1, 2)?)?, first(&large)? + 400_000, "nothing is copied");
    Ok(())
}

#[test]
fn the_differences_that_the_manual_lists() -> Result<()> {
    let x = Tensor::new(&[1.0, f32::NAN, 2.0], CPU)?;
    assert!(x.reduce_max(0)?.to_scalar::<f32>()?.is_nan() && x.max(0)?.to_scalar::<f32>()? == 2.0);
    assert_eq!((x.arg_max(0)?.to_scalar::<u32>()?, x.argmax(0)?.to_scalar::<u32>()?), (1, 2));
    let zeros = Tensor::new(&[-0f32, 0.0], CPU)?;
    assert_eq!(
        [zeros.reduce_max(0)?, zeros.max(0)?].map(|top| top.to_scalar::<f32>().unwrap().to_bits()),
        [0, 1 << 31]
    );
    let odd = Tensor::new(&[16_842_753i64], CPU)?;
    assert_eq!(
        (values(&odd.cast(BF16)?)?, values(&odd.to_dtype(BF16)?)?),
        (vec![16_908_288.0], vec![16_777_216.0])
    );
    let empty = Tensor::zeros(0, F32, CPU)?;
    assert!(empty.reduce_max(0)?.to_scalar::<f32>()? == f32::NEG_INFINITY && empty.max(0).is_err());
    Ok(())
}

#[test]
fn errors_name_their_cause() -> Result<()> {
    let x = Tensor::ones((2, 576), F32, CPU)?;
    for (error, words) in [
        (x.arg_max(2).unwrap_err(), "arg_max"),
        (x.top_k(3, 0).unwrap_err(), "3"),
        (x.cast(U8)?.is_inf().unwrap_err(), "uint8"),
        (x.to_qtensor(GgmlDType::Q4K, None).unwrap_err(), "multiple of 256"),
        (
            into_candle(x.quantize(Scheme::INT8_ROW, QuantizeOptions::new())?.codes).unwrap_err(),
            "no type int8",
        ),
    ] {
        assert!(error.to_string().contains(words), "{error}");
    }
    Ok(())
}

#[test]
fn a_qtensor_refuses_what_it_cannot_hold() {
    let x = Tensor::full(1e9f32, (1, 256), &Device::Cpu).unwrap();
    for dtype in [GgmlDType::F16, GgmlDType::Q4_0, GgmlDType::Q4K] {
        assert!(x.to_qtensor(dtype, None).unwrap_err().to_string().contains("too large"), "{dtype:?}");
    }
    assert!(x.to_qtensor(GgmlDType::BF16, None).is_ok());
}
