//! The threads, and the bounded memory that each works in.

use std::cell::RefCell;
use std::thread::available_parallelism;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use narrowcast::{Context, DType, TensorView};
use narrowcast_checkpoint::files::format::Format;
use narrowcast_checkpoint::files::pieces::{Cut, Cutter, Piece, USUAL};
use narrowcast_checkpoint::files::tensor::sized;
use narrowcast_checkpoint::layouts::weight::Weight;
use rayon::prelude::*;

/// Elements in all threads' pieces together. None takes over 16 bytes of buffers.
const IN_FLIGHT: usize = 8 << 20;
/// More would not fit that with pieces of the usual size, and would only wait for the disk.
const MOST_THREADS: usize = IN_FLIGHT / USUAL;

pub struct Workers {
    pub context: Context,
    pub threads: usize,
}

/// One thread's buffers, which keep their memory from piece to piece.
#[derive(Default)]
pub struct Buffers {
    pub values: Vec<u8>,
    pub codes: Vec<u8>,
    pub scales: Vec<u8>,
    pub spare: Vec<u8>,
}

impl Workers {
    pub fn start(threads: Option<u16>, most: usize) -> Result<Self> {
        let threads = threads.map_or_else(|| available_parallelism().map_or(1, usize::from), usize::from);
        let threads = threads.min(most).min(MOST_THREADS);
        rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
        Ok(Self { context: Context::new()?, threads })
    }

    /// Elements in the largest piece.
    pub fn room(&self) -> usize {
        IN_FLIGHT / self.threads.max(4).next_power_of_two()
    }

    /// Runs `work` on all pieces in parallel, and merges the results. `work` must not itself share work out.
    pub fn each_piece<T: Default + Send>(
        &self,
        cutter: &Cutter,
        work: impl Fn(&Piece, &mut Buffers) -> Result<T> + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> Result<T> {
        thread_local!(static BUFFERS: RefCell<Buffers> = RefCell::default());
        (0..cutter.count())
            .into_par_iter()
            .filter_map(|index| cutter.piece(index))
            .map(|piece| BUFFERS.with_borrow_mut(|buffers| work(&piece, buffers)))
            .try_reduce(T::default, |a, b| Ok(merge(a, b)))
    }

    /// Hands `take` each piece of the values of `weight`, in the type `to`, with two spare buffers.
    pub fn each_dequantized_piece<T: Default + Send>(
        &self,
        weight: &Weight<'_>,
        cut: Cut,
        to: DType,
        take: impl Fn(&Piece, &TensorView<'_>, [&mut Vec<u8>; 2]) -> Result<T> + Sync,
        merge: impl Fn(T, T) -> T + Sync,
    ) -> Result<T> {
        let regions = weight.open()?;
        let work = |piece: &Piece, Buffers { values, codes, scales, spare }: &mut Buffers| {
            let bytes = sized(values, Format::Plain(to).byte_len(piece.len()) as usize);
            weight.read_piece(&self.context, (&regions, [codes, scales]), piece, (to, bytes))?;
            take(piece, &TensorView::from_bytes(to, bytes, &piece.shape())?, [spare, codes])
        };
        self.each_piece(&cut(weight.grid(), weight.block, self.room()), work, merge)
    }
}

/// A bar that shows only on a terminal, and goes away with its last handle.
pub fn progress(bytes: u64) -> Result<ProgressBar> {
    let style =
        ProgressStyle::with_template("{wide_bar} {percent:>3}%  {decimal_bytes_per_sec}  {eta} left")?;
    Ok(ProgressBar::new(bytes).with_style(style).with_finish(ProgressFinish::AndClear))
}
