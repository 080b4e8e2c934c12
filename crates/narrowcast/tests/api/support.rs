//! What the tests share.

use std::sync::Arc;

use narrowcast::{
    Backend, CastOptions, Context, DType, Executor, GgufFormat, Policy, QuantizeOptions, Quantized,
    ReduceOptions, Result, RoundMode, Scheme, Tensor, TensorView, TensorViewMut,
};
use narrowcast_types::Extremum;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

pub type Rng = Xoshiro256PlusPlus;

pub fn rng(seed: u64) -> Rng {
    Rng::seed_from_u64(seed)
}

pub fn scalar() -> Context {
    Backend::SCALAR.into()
}

/// One unchecked context for each backend, the reference included.
pub fn contexts() -> impl Iterator<Item = Context> {
    Backend::available().map(Context::from)
}

pub fn simd_contexts() -> impl Iterator<Item = Context> {
    contexts().filter(|context| context.backend() != Backend::SCALAR)
}

/// A context that prefetches, streams and cuts its work into pieces for tensors of 16 bytes and up. It reads by turns,
/// which is the policy with the most to get wrong.
pub fn as_if_large(context: Context) -> Context {
    context.with_size_multiplier(1 << 20).with_policy(Policy::Turns)
}

/// `contexts`, and then each SIMD backend as if its tensors were large, with and without threads. Those with
/// threads share the other policies among them.
pub fn contexts_of_any_size() -> impl Iterator<Item = Context> {
    let threaded = simd_contexts()
        .zip([Policy::Plain, Policy::Ahead].into_iter().cycle())
        .map(|(context, policy)| as_if_large(context).with_policy(policy).with_executor(Arc::new(InTurn)));
    contexts().chain(simd_contexts().map(as_if_large)).chain(threaded)
}

/// Claims three threads, and runs their jobs one after another.
struct InTurn;

impl Executor for InTurn {
    fn threads(&self) -> usize {
        3
    }

    fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
        (0..count).for_each(job);
    }
}

pub fn numeric() -> impl Iterator<Item = DType> {
    DType::all().filter(|dtype| dtype.is_numeric())
}

pub fn reducible() -> impl Iterator<Item = DType> {
    numeric().filter(|dtype| !dtype.is_sub_byte())
}

pub type Reduce = fn(&Context, &TensorView<'_>, &[i64], ReduceOptions) -> Result<Tensor>;

pub const REDUCTIONS: [(Extremum, Reduce); 3] = [
    (Extremum::Max, Context::reduce_max),
    (Extremum::Min, Context::reduce_min),
    (Extremum::MaxAbs, Context::reduce_max_abs),
];

/// Bytes in an unpacked element.
pub fn size(dtype: DType) -> usize {
    dtype.bits().div_ceil(8)
}

/// Every setting of the options that can matter to this target.
pub fn modes(to: DType) -> Vec<CastOptions> {
    let saturating = [CastOptions::new(), CastOptions::new().saturate(false)];
    let rounding = [RoundMode::Up, RoundMode::Down, RoundMode::Nearest];
    match to {
        DType::F8E8M0 => {
            saturating.iter().flat_map(|options| rounding.map(|mode| options.round_mode(mode))).collect()
        }
        _ if to.is_float() => saturating.into(),
        _ => vec![CastOptions::new()],
    }
}

pub fn to_bytes(dtype: DType, codes: &[u64]) -> Vec<u8> {
    bytemuck::cast_slice::<_, [u8; 8]>(codes)
        .iter()
        .map(|code| &code[..size(dtype)])
        .collect::<Vec<_>>()
        .concat()
}

pub fn to_codes(dtype: DType, bytes: &[u8]) -> Vec<u64> {
    let code = |bytes: &[u8]| bytes.iter().rev().fold(0, |code, &byte| code << 8 | u64::from(byte));
    bytes.chunks(size(dtype)).map(code).collect()
}

/// Casts unpacked elements.
pub fn cast_bytes(context: &Context, src: &[u8], from: DType, to: DType, options: CastOptions) -> Vec<u8> {
    let count = src.len() / size(from);
    let mut dst = vec![0xA5; count * size(to)];
    let x = TensorView::from_unpacked_bytes(from, src, &[count]).unwrap();
    let mut out = TensorViewMut::from_unpacked_bytes(to, &mut dst, &[count]).unwrap();
    context.cast_into(&x, options, &mut out).unwrap();
    dst
}

pub fn cast_codes(
    context: &Context,
    codes: &[u64],
    from: DType,
    to: DType,
    options: CastOptions,
) -> Vec<u64> {
    to_codes(to, &cast_bytes(context, &to_bytes(from, codes), from, to, options))
}

/// The codes of `values` in `dtype`, by the reference.
pub fn codes_of(values: &[f64], dtype: DType) -> Vec<u64> {
    let bits: Vec<u64> = values.iter().map(|value| value.to_bits()).collect();
    cast_codes(&scalar(), &bits, DType::F64, dtype, CastOptions::new().saturate(false))
}

/// The elements in row-major order, each exact in f64.
pub fn values_of(x: &TensorView<'_>) -> Vec<f64> {
    scalar().cast(x, DType::F64, CastOptions::new()).unwrap().to_vec().unwrap()
}

/// `values`, cast by the reference.
pub fn tensor_of(values: &[f32], shape: &[usize], dtype: DType) -> Tensor {
    scalar().cast(&TensorView::new(values, shape).unwrap(), dtype, CastOptions::new()).unwrap()
}

pub fn random_bytes(rng: &mut Rng, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    rng.fill(&mut bytes[..]);
    bytes
}

/// The formats that values can be quantized to.
pub fn writable_formats() -> impl Iterator<Item = GgufFormat> {
    GgufFormat::all().filter(|format| format.can_quantize())
}

/// `x` in that scheme. If it can only be read, these are instead random blocks of finite values, in the same shape.
pub fn in_scheme(x: &Tensor, scheme: Scheme) -> Quantized {
    let Some(format) = scheme.gguf_format().filter(|format| !format.can_quantize()) else {
        return narrowcast::quantize(&x.view(), scheme, QuantizeOptions::new()).unwrap();
    };
    let (rng, (codes, scales)) =
        (&mut rng(0), narrowcast::infer::quantize(x.dtype(), x.shape(), scheme).unwrap());
    let is_finite = |block: &Vec<u8>| {
        let values = scalar().dequantize_gguf(&block[..].into(), format, DType::F32).unwrap();
        values.as_slice::<f32>().unwrap().iter().all(|value| value.is_finite())
    };
    let blocks = std::iter::repeat_with(|| random_bytes(rng, format.block_bytes())).filter(is_finite);
    let codes = Tensor::from_bytes(DType::U8, blocks.flatten().take(codes.len()).collect(), codes.shape());
    Quantized::new(
        scheme,
        codes.unwrap(),
        Tensor::from_bytes(scales.dtype(), Vec::new(), scales.shape()).unwrap(),
    )
}

/// Elements for a reduction. Random bits would be NaN too often for anything else to be a maximum.
pub fn random_values(rng: &mut Rng, dtype: DType, count: usize) -> Vec<u8> {
    if dtype == DType::Bool {
        return (0..count).map(|_| if rng.random_ratio(1, 40) { rng.random() } else { 0 }).collect();
    }
    if !dtype.is_float() {
        return random_bytes(rng, count * size(dtype));
    }
    let specials = [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0];
    let top = if dtype != DType::F8E8M0 && rng.random() { 0.0 } else { 200.0 };
    let bottom = if dtype == DType::F8E8M0 { 0.001 } else { -200.0 };
    let mut value = |_| match rng.random_range(0..1000) {
        special @ ..6 => specials[special],
        _ => rng.random_range(bottom..top),
    };
    input_near(&(0..count).map(&mut value).collect::<Vec<_>>(), dtype)
}

/// Unpacked elements near `values`. Any codes will do as input, so this need not wait for the reference.
pub fn input_near(values: &[f64], dtype: DType) -> Vec<u8> {
    let (context, options) = (Backend::best().into(), CastOptions::new().saturate(false));
    cast_bytes(&context, bytemuck::cast_slice(values), DType::F64, dtype, options)
}

/// Like `assert_eq!`, but shows only the first difference.
#[track_caller]
pub fn assert_same<T: PartialEq + std::fmt::UpperHex>(
    actual: &[T],
    expected: &[T],
    what: impl Fn(usize) -> String,
) {
    assert_eq!(actual.len(), expected.len(), "{}", what(0));
    if actual != expected {
        let index = (0..).find(|&index| actual[index] != expected[index]).unwrap();
        panic!("{}: at {index}, got {:X}, expected {:X}", what(index), actual[index], expected[index]);
    }
}
