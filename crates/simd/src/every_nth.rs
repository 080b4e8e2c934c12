//! Takes every n-th element of a stretch of memory: n loads, blended into one register that one shuffle sorts.

use crate::isa::{Isa, MAX_BYTES, span};
use crate::lane::Lane;
use crate::vector::Vector;

/// Past this, moving elements one by one is as fast.
pub(crate) const MAX_STEP: usize = 8;
/// Up to this, [`Isa::load_channels`] does the job.
const MOST_CHANNELS: usize = 4;

/// Picks a register of `T` from a window of `step` registers' bytes.
#[derive(Clone, Copy)]
pub struct EveryNth<S: Isa, T: Lane> {
    step: usize,
    /// Where each load starts.
    starts: &'static [u16; MAX_STEP],
    /// For each lane of the blend, the load that supplies it.
    sources: Vector<S, T>,
    order: Vector<S, u8>,
}

impl<S: Isa, T: Lane> EveryNth<S, T> {
    /// The step of elements that lie `stride` bytes apart, if it is small enough for this to pay.
    #[inline(always)]
    pub fn step_for(stride: isize) -> Option<usize> {
        // A negative stride becomes a huge step, and is turned away with the others.
        let step = stride as usize / T::BYTES;
        let is_close = (2..=(S::BYTES / T::BYTES / 2).clamp(MOST_CHANNELS, MAX_STEP)).contains(&step);
        (S::FAST_SHUFFLES && is_close && step * T::BYTES == stride as usize).then_some(step)
    }

    #[inline(always)]
    pub fn new(isa: S, step: usize) -> Self {
        let Recipe { starts, sources, order } = &const { recipes(T::BYTES, span::<S, T>()) }[step];
        Self { step, starts, sources: Vector::load(isa, sources, 0), order: Vector::load(isa, order, 0) }
    }

    /// The elements 0, `step` and so on.
    #[inline(always)]
    pub fn pick(self, window: &[u8]) -> Vector<S, T> {
        let (isa, stride) = (self.order.isa, self.step * span::<S, T>());
        match self.step {
            2 => return Vector::new(isa, isa.load_channels::<T, 2>(window)[0]),
            3 => return Vector::new(isa, isa.load_channels::<T, 3>(window)[0]),
            4 => return Vector::new(isa, isa.load_channels::<T, 4>(window)[0]),
            _ => {}
        }
        let mut blend = Vector::<S, T>::load_spans(isa, window, 0, stride);
        for source in 1..self.step {
            let is_source = self.sources.unsigned().eq(Vector::splat(isa, source as u8).cast());
            blend =
                is_source.select(Vector::load_spans(isa, window, self.starts[source].into(), stride), blend);
        }
        Vector::new(isa, isa.shuffle::<T>(blend.reg, self.order.reg))
    }
}

/// The lanes from last to first, for a step of -1.
#[inline(always)]
pub fn reversed<S: Isa, T: Lane>(x: Vector<S, T>) -> Vector<S, T> {
    // Flipping the bits of a byte's index that count lanes reverses them. What a span cannot reach takes a
    // second shuffle, of whole spans.
    let (iota, span) = (Vector::iota(x.isa), span::<S, T>());
    let within = x.isa.shuffle::<T>(x.reg, ((iota ^ (span - T::BYTES) as u8) & (span - 1) as u8).reg);
    Vector::new(
        x.isa,
        if span == S::BYTES {
            within
        } else {
            x.isa.shuffle::<u32>(within, (iota ^ (S::BYTES - span) as u8).reg)
        },
    )
}

/// How many lanes early to load span number `source` of the `step` that one span of output draws on.
///
/// With an odd step, the wanted elements of all those spans lie in different lanes. Each factor of 2 makes
/// them collide, but also leaves gaps between them, into which an earlier load moves them.
const fn lead(source: usize, step: usize) -> usize {
    source / (step >> step.trailing_zeros())
}

/// The constants of an [`EveryNth`], by byte.
#[derive(Clone, Copy)]
struct Recipe {
    starts: [u16; MAX_STEP],
    sources: [u8; MAX_BYTES],
    order: [u8; MAX_BYTES],
}

/// The recipe for each step, for lanes of `size` bytes.
const fn recipes(size: usize, span: usize) -> [Recipe; MAX_STEP + 1] {
    let mut recipes = [Recipe { starts: [0; _], sources: [0; _], order: [0; _] }; _];
    let mut entry = MAX_BYTES;
    while entry < recipes.len() * MAX_BYTES {
        let (step, byte) = (entry / MAX_BYTES, entry % MAX_BYTES);
        let from = byte % span / size * size * step + byte % size;
        let source = from / span;
        let start = source * span - lead(source, step) * size;
        let place = (from - start) % span;
        recipes[step].starts[source] = start as u16;
        recipes[step].sources[byte - byte % span + place] = source as u8;
        recipes[step].order[byte] = place as u8;
        entry += 1;
    }
    recipes
}
