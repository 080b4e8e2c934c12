//! One case: an operator, and how its tensors lie in the two buffers.

use narrowcast::*;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

/// The inputs, which lie end to end in one buffer, and the outputs, which do so in another.
pub type Tensors = [Vec<TensorSpec>; 2];
type Operator = dyn Fn(&Context, &[TensorView<'_>], &mut [TensorViewMut<'_>]) -> Result<()>;
type Encode = dyn Fn(&[f32]) -> Vec<u8>;

pub struct Case {
    pub family: &'static str,
    pub name: String,
    /// The tensors for a number of rows.
    pub tensors: Box<dyn Fn(usize) -> Tensors>,
    pub operator: Box<Operator>,
    /// Makes the input's bytes from values, where a cast would not do.
    pub encode: Option<Box<Encode>>,
    /// A scale for the whole tensor takes a read of its own.
    pub reads_twice: bool,
}

pub fn len(tensors: &[TensorSpec]) -> usize {
    tensors.iter().map(TensorSpec::byte_len).sum()
}

impl Case {
    pub fn new(
        family: &'static str,
        name: String,
        tensors: impl Fn(usize) -> Tensors + 'static,
        operator: impl Fn(&Context, &[TensorView<'_>], &mut [TensorViewMut<'_>]) -> Result<()> + 'static,
    ) -> Self {
        let (tensors, operator) = (Box::new(tensors), Box::new(operator));
        Self { family, name, tensors, operator, encode: None, reads_twice: false }
    }

    pub fn encoded_by(self, encode: impl Fn(&[f32]) -> Vec<u8> + 'static) -> Self {
        Self { encode: Some(Box::new(encode)), ..self }
    }

    /// The smallest tensors that together take `bytes` or more, with a multiple of so many `rows`.
    pub fn tensors_of(&self, bytes: usize, rows: usize) -> Tensors {
        const SAMPLE: usize = 128;
        let of_sample: usize = (self.tensors)(SAMPLE).iter().map(|side| len(side)).sum();
        (self.tensors)(bytes.div_ceil(of_sample.div_ceil(SAMPLE)).next_multiple_of(rows))
    }

    /// Repeats a stretch of values that is too long for a branch predictor to learn. They are nearly normal, as
    /// weights are, and scales are positive.
    pub fn fill(&self, inputs: &[TensorSpec], mut src: &mut [u8]) {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(7);
        for (index, spec) in inputs.iter().enumerate() {
            let spread = if spec.dtype().is_float() { 2.0 } else { 20.0 };
            let mut value = || match index {
                0 => (0..4).map(|_| rng.random_range(-spread..spread)).sum(),
                _ => rng.random_range(0.5..8.0),
            };
            let values: Vec<f32> = (0..1 << 20).map(|_| value()).collect();
            let stretch = match &self.encode {
                Some(encode) => encode(&values),
                None => cast(&values[..].into(), spec.dtype(), CastOptions::new()).unwrap().into_bytes(),
            };
            for part in src.split_off_mut(..spec.byte_len()).unwrap().chunks_mut(stretch.len()) {
                part.copy_from_slice(&stretch[..part.len()]);
            }
        }
    }

    pub fn run(&self, context: &Context, [inputs, outputs]: &Tensors, mut src: &[u8], mut dst: &mut [u8]) {
        let inputs = inputs.iter().map(|spec| {
            TensorView::from_bytes(spec.dtype(), src.split_off(..spec.byte_len()).unwrap(), spec.shape())
                .unwrap()
        });
        let outputs = outputs.iter().map(|spec| {
            let bytes = dst.split_off_mut(..spec.byte_len()).unwrap();
            TensorViewMut::from_bytes(spec.dtype(), bytes, spec.shape()).unwrap()
        });
        (self.operator)(context, &inputs.collect::<Vec<_>>(), &mut outputs.collect::<Vec<_>>()).unwrap();
    }
}
