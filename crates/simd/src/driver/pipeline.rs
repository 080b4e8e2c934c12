//! Runs one or two elementwise kernels over buffers: checks the lengths, aligns, and stages.

use core::mem::MaybeUninit;

use narrowcast_types::{Output, Rows, Run, Storage};

use super::map::{Loop, MapKernel, Mode, fits};
use super::{Pace, Reader, Traffic};
use crate::codecs::Attributes;
use crate::isa::{ByTier, LINE, Tier};

/// Elements staged at a time: few enough to stay in the first-level cache, and to keep reads and writes
/// in flight together. Even as 1-bit codes they fill whole lines.
const TILE: usize = 512;
/// Below this many elements, a separate pass up to a line boundary costs more than it saves.
const ALIGN_FROM: usize = 2048;

/// One kernel, or two with a tile of elements between them.
#[derive(Clone, Copy, Debug)]
pub struct Pipeline {
    /// Reads the source.
    pub first: &'static MapKernel,
    /// Reads what `first` wrote, at most 32 bits an element.
    pub second: Option<&'static MapKernel>,
}

/// The kernels for some elementwise operator on every tier. The baseline has fewer kernels, so it may need two
/// where the others have a fused one.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub baseline: Pipeline,
    pub others: Pipeline,
    pub shortcuts: Option<&'static ByTier<Option<Shortcut>>>,
}

/// Does what [`Route::run_kernels`] does, in a way that is quicker for some runs.
pub type Shortcut = for<'o> fn(&Route, Tier, Run<'_, 'o>, Attributes, &Traffic<'o>);

impl Route {
    /// A single kernel, which every tier has.
    #[inline]
    pub const fn of(kernel: &'static MapKernel) -> Self {
        let pipeline = Pipeline { first: kernel, second: None };
        Self { baseline: pipeline, others: pipeline, shortcuts: None }
    }

    /// Maps the first of some elements that lie two apart, to unpacked results, and returns how many. Most kernels map none.
    #[inline]
    pub fn run_on_every_other(
        &self,
        tier: Tier,
        (elements, dst): (&Rows<'_>, Output<'_>),
        attributes: Attributes,
        traffic: &Traffic<'_>,
    ) -> usize {
        let Pipeline { first, second: None } = self.on(tier) else { return 0 };
        first.on(tier).every_other.map_or(0, |map| map(elements, dst, attributes, traffic.reader()))
    }

    #[inline(always)]
    fn on(&self, tier: Tier) -> Pipeline {
        if tier == Tier::BASELINE { self.baseline } else { self.others }
    }

    #[inline(always)]
    fn shortcut_on(&self, tier: Tier) -> Option<Shortcut> {
        *self.shortcuts?.get(tier)
    }

    /// Whether a long run passes through a tile.
    #[inline]
    pub fn is_staged(&self, tier: Tier) -> bool {
        self.on(tier).second.is_some() && self.shortcut_on(tier).is_none()
    }

    /// Maps a run.
    ///
    /// # Panics
    /// If the kernels do not match the storage, or the buffers do not hold exactly `count` elements.
    #[inline(always)]
    pub fn run<'o>(&self, tier: Tier, run: Run<'_, 'o>, attributes: Attributes, traffic: &Traffic<'o>) {
        match self.shortcut_on(tier) {
            Some(shortcut) => shortcut(self, tier, run, attributes, traffic),
            None => self.run_kernels(tier, run, attributes, traffic),
        }
    }

    /// Like `run`, without the shortcut.
    #[inline(always)]
    pub fn run_kernels<'o>(
        &self,
        tier: Tier,
        run: Run<'_, 'o>,
        attributes: Attributes,
        traffic: &Traffic<'o>,
    ) {
        let Pipeline { first, second } = self.on(tier);
        let (first, second) = (first.on(tier), second.map(|second| second.on(tier)));
        let Run { src, from, mut dst, to, count } = run;
        assert!(fits(first.in_bits, from) && fits(second.unwrap_or(first).out_bits, to));
        assert!(
            second.is_none_or(|second| first.out_bits == second.in_bits && matches!(second.in_bits, 8..=32))
        );
        assert!(from.holds(count, src.len()) && to.holds(count, dst.len()));
        let widens = to.bits() > from.bits();
        let pace = if widens { Pace::Steady } else { Pace::Brisk };
        // Two kernels see a tile at a time, which is too short for turns.
        let bytes = if second.is_some() { 0 } else { src.len() + dst.len() };
        let mode = &Mode {
            attributes,
            packed_in: from.is_packed(),
            packed_out: to.is_packed(),
            // Until the input is far, turns gain only where the stores are most of the traffic.
            reader: if traffic.is_far() || widens { traffic.guide(pace, bytes) } else { Reader::PLAIN },
            stream: traffic.streams(),
        };
        let (src, dst) = (src.as_ptr(), dst.as_mut_ptr());
        // SAFETY: the assertions cover the lengths, and the borrows rule out overlap. `dst` stays borrowed until
        // `traffic` has fenced.
        unsafe {
            let needs_no_head = count < ALIGN_FROM || (src.addr() | dst.addr()).is_multiple_of(LINE);
            if needs_no_head && second.is_none() && !mode.stream {
                first.call(src, dst, count, mode);
            } else {
                Loops { first, second }.run_aligned((src, from), (dst, to), count, mode);
            }
        }
    }
}

/// A [`Pipeline`] for this CPU. The first loop writes what the second reads, at 8 to 32 bits an element.
#[derive(Clone, Copy)]
struct Loops {
    first: &'static Loop,
    second: Option<&'static Loop>,
}

impl Loops {
    /// Runs up to a line boundary, and then from there: a register that straddles two lines costs two
    /// accesses, and cannot be streamed.
    ///
    /// # Safety
    /// As for a kernel, except that `dst` need not be aligned.
    #[inline(never)]
    unsafe fn run_aligned(
        self,
        (src, from): (*const u8, Storage),
        (dst, to): (*mut u8, Storage),
        count: usize,
        mode: &Mode,
    ) {
        let head = if mode.stream || to.bits() >= from.bits() {
            elements_to_line(dst, to, from)
        } else {
            elements_to_line(src, from, to)
        };
        let stream = mode.stream && head.is_some();
        let head = head.filter(|_| stream || count >= ALIGN_FROM).unwrap_or(0).min(count);
        let run = |start: usize, len: usize, stream: bool| {
            // SAFETY: the calls below partition the elements. Each that is not empty starts on a byte of both
            // sides, and on a line of `dst` if it streams.
            unsafe {
                let (src, dst) = (src.add(from.bytes(start)), dst.add(to.bytes(start)));
                self.run_staged((src, from), (dst, to), len, &Mode { stream, ..*mode });
            }
        };
        if head > 0 {
            run(0, head, false);
        }
        run(head, count - head, stream);
    }

    /// # Safety
    /// As for a kernel.
    unsafe fn run_staged(
        self,
        (src, from): (*const u8, Storage),
        (dst, to): (*mut u8, Storage),
        count: usize,
        mode: &Mode,
    ) {
        let Some(second) = self.second else {
            // SAFETY: as the caller promises.
            return unsafe { self.first.call(src, dst, count, mode) };
        };
        #[repr(align(64))]
        struct Tile(MaybeUninit<[u32; TILE]>);
        let mut tile = Tile(MaybeUninit::uninit());
        let tile = tile.0.as_mut_ptr().cast::<u8>();
        let (filling, draining) =
            (&Mode { stream: false, ..*mode }, &Mode { reader: Reader::PLAIN, ..*mode });
        for done in (0..count).step_by(TILE) {
            let len = TILE.min(count - done);
            // SAFETY: the tile has room for `len` elements, and the first kernel writes all that the second
            // reads. `done` elements are whole lines on both sides.
            unsafe {
                self.first.call(src.add(from.bytes(done)), tile, len, filling);
                second.call(tile, dst.add(to.bytes(done)), len, draining);
            }
        }
    }
}

/// How many elements lead from `address` to the start of a line, and to a whole byte of `other`.
fn elements_to_line(address: *const u8, storage: Storage, other: Storage) -> Option<usize> {
    let gap = address.addr().wrapping_neg() % LINE;
    // Six-bit codes come in threes of bytes, so they may need the second or third line.
    (0..3)
        .map(|lines| 8 * (gap + lines * LINE))
        .find(|bits| bits % storage.bits() == 0)
        .map(|bits| bits / storage.bits())
        .filter(|count| (count * other.bits()).is_multiple_of(8))
}
