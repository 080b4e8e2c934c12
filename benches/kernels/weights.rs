//! The formats that are measured, and matrices in them.

use narrowcast::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// The schemes that are quantized and dequantized.
pub const SCHEMES: [&str; 9] =
    ["fp8-tensor", "fp8-row", "fp8-block", "int8-row", "int4-group", "mxfp8", "mxfp6", "mxfp4", "nvfp4"];

/// The formats whose products have tuned kernels.
pub const FORMATS: [&str; 17] = [
    "fp8-tensor",
    "fp8-row",
    "fp8-block",
    "mxfp8",
    "mxfp4",
    "nvfp4",
    "int4-group",
    "int8-row",
    "gguf:q4_0",
    "gguf:q8_0",
    "gguf:q4_k",
    "gguf:q5_k",
    "gguf:q6_k",
    "gguf:iq4_nl",
    "gguf:iq4_xs",
    "bfloat16",
    "float16",
];

pub fn values(count: usize) -> Vec<f32> {
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(7);
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

pub enum Weights {
    Plain(Tensor),
    Packed(Box<Quantized>),
}

impl Weights {
    /// It repeats its first 128 rows, since some formats take long to quantize.
    pub fn new(format: &str, [rows, columns]: [usize; 2]) -> Self {
        let (values, copies) = (values(rows.min(128) * columns), rows.div_ceil(128));
        let x = TensorView::new(&values, &[rows.min(128), columns]).unwrap();
        let Ok(scheme) = format.parse() else {
            let part = cast(&x, format.parse().unwrap(), CastOptions::new()).unwrap();
            return Self::Plain(concat(&vec![part.view(); copies], ConcatOptions::new()).unwrap());
        };
        let part = quantize(&x, scheme, QuantizeOptions::new()).unwrap();
        Self::Packed(concat_quantized(&vec![part.view(); copies], ConcatOptions::new()).unwrap().into())
    }

    pub fn nbytes(&self) -> usize {
        match self {
            Self::Plain(w) => w.as_bytes().len(),
            Self::Packed(q) => q.nbytes(),
        }
    }

    pub fn prepare(&self) -> Prepared {
        match self {
            Self::Plain(w) => prepare_plain(&w.view()),
            Self::Packed(q) => prepare(&q.view()),
        }
        .unwrap()
    }
}

/// `values` in a GGUF format. For one that can only be read, these are as many random blocks of modest values.
pub fn blocks(values: &[f32], format: GgufFormat) -> Vec<u8> {
    if format.can_quantize() {
        return quantize_gguf(&values.into(), format, None).unwrap().into_bytes();
    }
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(7);
    let is_modest = |block: &Vec<u8>| {
        let values = dequantize_gguf(&block[..].into(), format, DType::F32).unwrap();
        values.as_slice::<f32>().unwrap().iter().all(|value| value.abs() < 1e4)
    };
    let random = std::iter::repeat_with(|| Vec::from_iter((0..format.block_bytes()).map(|_| rng.random())));
    random.filter(is_modest).take(values.len() / format.block_len()).flatten().collect()
}
