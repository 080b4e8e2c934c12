//! Reading the quarters of a run by turns.

use core::ops::Range;

/// The hardware keeps only so many lines of one stream in flight. A core that follows four reads a third faster.
pub const STREAMS: usize = 4;
/// Bytes read from one stream before turning to the next.
pub const TURN: usize = 512;

/// Cuts `0..len` into pieces that take turns between its quarters, and then the rest, which may be empty.
/// Unless that is `wanted`, all of it is the rest.
#[inline(always)]
pub fn by_turns(len: usize, piece: usize, wanted: bool) -> impl Iterator<Item = Range<usize>> {
    let turns = turns(len / piece, wanted);
    (0..STREAMS * turns + 1).map(move |index| {
        let start = place(index, turns) * piece;
        if index == STREAMS * turns { index * piece..len } else { start..start + piece }
    })
}

/// The indices `0..len`, in the order in which [`by_turns`] gives pieces of one.
#[inline(always)]
pub fn indices_by_turns(len: usize, wanted: bool) -> impl Iterator<Item = usize> {
    let turns = turns(len, wanted);
    (0..len).map(move |index| if index < STREAMS * turns { place(index, turns) } else { index })
}

/// The pieces in each stream. An odd number keeps the streams out of each other's cache sets.
#[inline(always)]
fn turns(pieces: usize, wanted: bool) -> usize {
    if wanted { ((pieces / STREAMS + 1) & !1).saturating_sub(1) } else { 0 }
}

/// Where the piece lies that is read `index`-th.
#[inline(always)]
fn place(index: usize, turns: usize) -> usize {
    // In order, the quarters would look like a stride, and Zen 5 would fetch a fifth and a sixth for nothing.
    // Swapping the two low bits gives 0, 2, 1, 3.
    let quarter = (index & 1) << 1 | (index & 2) >> 1;
    index / STREAMS + quarter * turns
}
