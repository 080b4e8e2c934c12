//! Random shapes and strides, indexed by hand, so that tests do not share the library's handling of layouts.

use narrowcast::{DType, TensorView};
use rand::RngExt;
use rand::seq::SliceRandom;

use crate::support::*;

/// A place along each axis, and then zeros. No layout here has more axes than this.
pub type Index = [usize; 6];

#[derive(Debug)]
pub struct Layout {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
    pub offset: usize,
    pub buffer_len: usize,
}

impl Layout {
    /// A dense tensor that is then perhaps transposed, sliced, stepped, reversed and broadcast.
    pub fn random(rng: &mut Rng, dtype: DType) -> Self {
        let (mut shape, mut room) = (Vec::<usize>::new(), 30_000);
        for _ in 0..rng.random_range(0..6) {
            let len = match rng.random_range(0..40) {
                0 => 0,
                1..22 => rng.random_range(1..6),
                22..32 => rng.random_range(6..70),
                32..36 => 1 << rng.random_range(3..10),
                _ => rng.random_range(70..3000),
            };
            shape.push(len.min(room));
            room /= len.clamp(1, room);
        }
        shape.shuffle(rng);
        Self::with_shape(rng, dtype, shape)
    }

    /// Row-major, with no gaps.
    pub fn dense_of(dtype: DType, shape: Vec<usize>) -> Self {
        let strides =
            (0..shape.len()).map(|axis| shape[axis + 1..].iter().product::<usize>() as isize).collect();
        Self { dtype, strides, offset: 0, buffer_len: shape.iter().product(), shape }
    }

    pub fn with_shape(rng: &mut Rng, dtype: DType, shape: Vec<usize>) -> Self {
        let mut order: Vec<usize> = (0..shape.len()).rev().collect();
        if rng.random_ratio(1, 3) {
            order.shuffle(rng);
        }
        let is_plain = rng.random_ratio(1, 3);
        let (mut strides, mut offset, mut extent) = (vec![0; shape.len()], rng.random_range(0..3), 1);
        for axis in order {
            let twist = if is_plain { 0 } else { rng.random_range(0..10) };
            let step = if twist == 6 { rng.random_range(2..5) } else { 1 };
            strides[axis] = (extent * step) as isize;
            match twist {
                7 => {
                    offset += extent * shape[axis].saturating_sub(1);
                    strides[axis] *= -1;
                }
                8 => strides[axis] = 0,
                _ => {}
            }
            extent *= step * shape[axis].max(1) + if twist == 9 { rng.random_range(1..4) } else { 0 };
        }
        Self { dtype, shape, strides, offset, buffer_len: extent + 2 }
    }

    /// About half of all layouts get each kind of view.
    pub fn view<'a>(&self, buffer: &'a [u8]) -> TensorView<'a> {
        if self.shape.iter().sum::<usize>() % 2 == 1 {
            self.raw_view(buffer)
        } else {
            self.sliced_view(buffer)
        }
    }

    /// A view as the C and Python bindings make it, with gaps that must not be borrowed.
    #[expect(unsafe_code, reason = "a view of raw memory")]
    pub fn raw_view<'a>(&self, buffer: &'a [u8]) -> TensorView<'a> {
        // SAFETY: the buffer is borrowed for as long as the view.
        unsafe { TensorView::from_raw_strided(self.dtype, buffer, &self.shape, &self.strides, self.offset) }
            .unwrap()
    }

    pub fn sliced_view<'a>(&self, buffer: &'a [u8]) -> TensorView<'a> {
        let flat = TensorView::from_unpacked_bytes(self.dtype, buffer, &[self.buffer_len]).unwrap();
        flat.as_strided(&self.shape, &self.strides, self.offset).unwrap()
    }

    /// Each element's index along every axis, and its bytes, in row-major order.
    pub fn elements<'a>(&self, buffer: &'a [u8]) -> impl Iterator<Item = (Index, &'a [u8])> {
        let size = size(self.dtype);
        let next = |index: &Index| {
            let axis = (0..self.shape.len()).rfind(|&axis| index[axis] + 1 < self.shape[axis])?;
            let mut next = *index;
            next[axis] += 1;
            next[axis + 1..].fill(0);
            Some(next)
        };
        let first = (!self.shape.contains(&0)).then(Index::default);
        std::iter::successors(first, next).map(move |index| {
            let steps = index.iter().zip(&self.strides).map(|(&at, stride)| at as isize * stride);
            let position = (self.offset as isize + steps.sum::<isize>()) as usize;
            (index, &buffer[position * size..][..size])
        })
    }

    pub fn dense(&self, buffer: &[u8]) -> Vec<u8> {
        self.elements(buffer).map(|(_, bytes)| bytes).collect::<Vec<_>>().concat()
    }
}

pub fn signed_axis(rng: &mut Rng, axis: usize, rank: usize) -> i64 {
    axis as i64 - if rng.random() { rank as i64 } else { 0 }
}
