//! What the fuzz targets share: tensors from arbitrary bytes, and every backend in checked mode.

use std::sync::Arc;

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use narrowcast::{
    Backend, CastOptions, ConcatOptions, Context, DType, Error, Executor, Result, RoundMode, Tensor,
    TensorSpec, TensorView,
};

/// Larger tensors are described and inferred, but not computed: that would only be slow.
pub const MAX_ELEMENTS: usize = 1 << 16;

/// Mostly small, so that tensors are valid; sometimes near a limit, or anything at all.
#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Number {
    Tiny(u8),
    Small(u8),
    Negative(u8),
    Medium(u16),
    NearPowerOfTwo(u8, i8),
    Any(i64),
}

impl Number {
    pub fn get(self) -> i64 {
        match self {
            Self::Tiny(value) => i64::from(value % 5),
            Self::Small(value) => value.into(),
            Self::Negative(value) => -1 - i64::from(value % 8),
            Self::Medium(value) => i64::from(value % 5000),
            Self::NearPowerOfTwo(exponent, step) => {
                (1i64 << (exponent % 64)).wrapping_add(i64::from(step % 2))
            }
            Self::Any(value) => value,
        }
    }
}

pub fn numbers(numbers: &[Number]) -> Vec<i64> {
    numbers.iter().map(|number| number.get()).collect()
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Type(u8);

impl Type {
    pub fn among(self, wanted: impl Fn(&DType) -> bool) -> DType {
        let types: Vec<DType> = DType::all().filter(wanted).collect();
        types[usize::from(self.0) % types.len()]
    }

    pub fn get(self) -> DType {
        self.among(|_| true)
    }
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub struct Options(bool, u8);

impl Options {
    pub fn get(self) -> CastOptions {
        let mode = [RoundMode::Up, RoundMode::Down, RoundMode::Nearest][usize::from(self.1) % 3];
        CastOptions::new().saturate(self.0).round_mode(mode)
    }
}

/// A tensor, valid or not.
#[derive(Arbitrary, Debug)]
pub struct Input {
    dtype: Type,
    packed: bool,
    shape: Vec<Number>,
    /// The strides, the offset, and the elements in the buffer.
    strided: Option<(Vec<Number>, Number, u16)>,
    /// Whether a strided view is made as the C and Python bindings make it.
    raw: bool,
    misalignment: u8,
    pattern: Vec<u8>,
}

impl Input {
    pub fn dtype(&self) -> DType {
        self.dtype.get()
    }

    pub fn shape(&self) -> Vec<usize> {
        self.shape.iter().map(|len| len.get() as usize).collect()
    }

    /// Calls `check` if the tensor is valid and small. Its buffer ends where its allocation does, so
    /// that AddressSanitizer sees any read past it.
    pub fn with_view(&self, check: impl FnOnce(&TensorView<'_>)) {
        self.with_view_shaped(None, check);
    }

    /// Like `with_view`, with `shape` in place of its own if one is given.
    pub fn with_view_shaped(&self, shape: Option<&[usize]>, check: impl FnOnce(&TensorView<'_>)) {
        let (dtype, shape) = (self.dtype(), shape.map_or_else(|| self.shape(), Vec::from));
        let buffer_shape =
            self.strided.as_ref().map_or(shape.clone(), |strided| vec![usize::from(strided.2)]);
        let count = buffer_shape.iter().fold(1usize, |count, &len| count.saturating_mul(len)).min(1 << 16);
        let len =
            if self.packed { dtype.byte_len(count).unwrap_or(0) } else { count * dtype.bits().div_ceil(8) };
        let start = usize::from(self.misalignment % 64);
        let mut bytes = self.pattern.repeat((start + len).div_ceil(self.pattern.len().max(1)));
        bytes.resize(start + len, 0);
        let bytes = bytes.into_boxed_slice();

        let new = if self.packed { TensorView::from_bytes } else { TensorView::from_unpacked_bytes };
        let view = new(dtype, &bytes[start..], &buffer_shape).and_then(|view| match &self.strided {
            None => Ok(view),
            Some((strides, offset, _)) => {
                let strides: Vec<isize> =
                    strides.iter().take(shape.len()).map(|stride| stride.get() as isize).collect();
                if self.raw && !view.is_packed() {
                    // SAFETY: `bytes` outlives the view.
                    unsafe {
                        TensorView::from_raw_strided(
                            dtype,
                            &bytes[start..],
                            &shape,
                            &strides,
                            offset.get() as usize,
                        )
                    }
                } else {
                    view.as_strided(&shape, &strides, offset.get() as usize)
                }
            }
        });
        match view {
            Ok(view) if view.len() <= MAX_ELEMENTS => check(&view),
            _ => {}
        }
    }
}

pub fn spec_of(tensor: &Tensor) -> TensorSpec {
    TensorSpec::new(tensor.dtype(), tensor.shape()).unwrap()
}

/// The elements in row-major order, with a byte for each that has fewer bits. Strings give none.
pub fn codes_of(x: &TensorView<'_>) -> Vec<u8> {
    let copy = match x.dtype().bits() {
        1..8 => {
            narrowcast::cast(x, x.dtype(), CastOptions::new()).and_then(|x| narrowcast::unpack(&x.view()))
        }
        // Joining one part copies a view of any type.
        _ => Context::from(Backend::SCALAR)
            .concat(std::slice::from_ref(x), ConcatOptions::new().new_axis(x.shape().is_empty())),
    };
    copy.unwrap().as_bytes().to_vec()
}

/// Claims three threads, and runs their jobs one after another, which keeps each run repeatable.
struct InTurn;

impl Executor for InTurn {
    fn threads(&self) -> usize {
        3
    }

    fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
        (0..count).for_each(job);
    }
}

/// Runs `operator` in checked mode on every SIMD backend. It may refuse its input, but only as all the others do,
/// and must not differ from scalar.
///
/// Each backend runs it as it is; as if it were large enough for streaming stores, under each policy for reading;
/// and also cut into pieces for threads.
pub fn on_every_backend<T>(mut operator: impl FnMut(&Context) -> Result<T>) -> Result<T> {
    let contexts = Backend::available().filter(|&backend| backend != Backend::SCALAR).flat_map(|backend| {
        let plain = Context::from(backend).with_checked(true);
        let large = plain.clone().with_size_multiplier(1 << 20);
        let policies = narrowcast::Policy::ALL.map(|policy| large.clone().with_policy(policy));
        [plain, large.with_executor(Arc::new(InTurn))].into_iter().chain(policies)
    });
    let results = contexts.map(|context| match operator(&context) {
        Err(Error::Mismatch(mismatch)) => panic!("{mismatch}"),
        result => result,
    });
    let agreed = results.reduce(|first, next| {
        assert_eq!(
            first.as_ref().err(),
            next.as_ref().err(),
            "the contexts disagree on whether and why it fails"
        );
        next
    });
    agreed.expect("there is always a baseline")
}
