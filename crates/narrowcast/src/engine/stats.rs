//! Statistics over any layout.

use alloc::vec;
use core::ops::Range;

use narrowcast_dispatch::Traffic;

use super::map::stretch_len;
use super::window::Window;
use super::{Engine, bytes_moved};
use crate::{Stats, TensorView};

pub fn stats(engine: Engine<'_>, x: &TensorView<'_>) -> Stats {
    let (backend, bytes) = (engine.backend, bytes_moved(x, 0));
    let of_range = |mut range: Range<usize>| {
        let (mut window, mut stats) = (Window::new(backend, x, x.storage), Stats::default());
        while !range.is_empty() {
            let (src, count) = window.show(range.clone());
            let traffic = Traffic::of(if x.is_contiguous() { bytes } else { 0 }).cached_output();
            stats.merge(backend.kernels.stats(src, x.storage, count, &traffic), range.start);
            range.start += count;
        }
        stats
    };
    let Some(team) = engine.team(bytes) else { return of_range(0..x.len()) };
    let len = stretch_len(team, x.len());
    let mut pieces = vec![Stats::default(); x.len().div_ceil(len)];
    team.share(pieces.iter_mut().zip((0..x.len()).step_by(len)), |(piece, start)| {
        *piece = of_range(start..x.len().min(start + len));
    });
    let mut stats = Stats::default();
    pieces.into_iter().for_each(|piece| stats.merge(piece, 0));
    stats
}
