//! The operators over runs of elements, with the arguments that every backend takes.

use narrowcast_types::{
    CastOptions, DType, IsInfOptions, Matrices, Output, OutputRows, Ranking, Rows, Run, Sink, Stats, Storage,
};

use crate::cast_code;
use crate::codes::{read_code, write_codes};
use crate::order::winner;
use crate::value::{Magnitude, Value};

/// Casts a run.
pub fn cast(Run { src, from, dst, to, count }: Run<'_, '_>, options: CastOptions) {
    let cast = |index| cast_code(read_code(src, from, index), from.dtype(), to.dtype(), options);
    write_codes((0..count).map(cast), to, dst);
}

/// Marks the infinities of a run.
pub fn is_inf(Run { src, from, dst, to, count }: Run<'_, '_>, options: IsInfOptions) {
    let test = |value: Value| {
        let wanted = if value.negative { options.detect_negative } else { options.detect_positive };
        u64::from(wanted && matches!(value.magnitude, Magnitude::Infinite))
    };
    write_codes(values(src, from, count).map(test), to, dst);
}

/// Marks the NaNs of a run.
pub fn is_nan(Run { src, from, dst, to, count }: Run<'_, '_>) {
    write_codes(values(src, from, count).map(|value| value.is_nan().into()), to, dst);
}

fn values(src: &[u8], from: Storage, count: usize) -> impl Iterator<Item = Value> {
    // A cast to its own type drops the unused bits of an unpacked element.
    let own = move |code| cast_code(code, from.dtype(), from.dtype(), CastOptions::new());
    (0..count).map(move |index| Value::of(own(read_code(src, from, index)), from.dtype()))
}

/// The value of a float's code, which f64 holds exactly.
pub fn to_f64(code: u64, dtype: DType) -> f64 {
    f64::from_bits(cast_code(code, dtype, DType::F64, CastOptions::new()))
}

/// The statistics of `count` floats.
pub fn stats(src: &[u8], from: Storage, count: usize) -> Stats {
    let mut stats = Stats::default();
    for index in 0..count {
        let (value, mut one) = (to_f64(read_code(src, from, index), from.dtype()), Stats::default());
        match value {
            f64::INFINITY => one.pos_inf_count = 1,
            f64::NEG_INFINITY => one.neg_inf_count = 1,
            _ if value.is_nan() => one.nan_count = 1,
            _ => (one.min, one.max) = (Some(value), Some(value)),
        }
        one.first_non_finite = (!value.is_finite()).then_some(0);
        stats.merge(one, index);
    }
    stats
}

/// The code that ranks highest in `src`.
pub fn max_all(ranking: Ranking, src: &[u8]) -> u64 {
    let storage = Storage::unpacked(ranking.dtype);
    winner((0..src.len() / storage.size()).map(|index| read_code(src, storage, index)), ranking)
}

/// What ranks highest in each row.
pub fn max_rows(ranking: Ranking, rows: Rows<'_>, mut sink: Sink<'_>) {
    for index in 0..rows.count {
        deliver(max_all(ranking, rows.row(index)), ranking, &mut sink, index);
    }
}

/// What ranks highest in each column of each matrix.
pub fn max_columns(ranking: Ranking, matrices: Matrices<'_>, mut sink: Sink<'_>) {
    let storage = Storage::unpacked(ranking.dtype);
    let columns = matrices.rows().width / storage.size();
    for index in 0..matrices.count() {
        let rows = matrices.matrix(index);
        for column in 0..columns {
            let codes = (0..rows.count).map(|row| read_code(rows.row(row), storage, column));
            deliver(winner(codes, ranking), ranking, &mut sink, index * columns + column);
        }
    }
}

fn deliver(code: u64, ranking: Ranking, sink: &mut Sink<'_>, index: usize) {
    let storage = Storage::unpacked(ranking.dtype);
    let size = storage.size();
    match sink {
        Sink::Write(out) => out.write(index * size, &code.to_le_bytes()[..size]),
        Sink::Merge(earlier) => {
            let merged = winner([code, read_code(earlier, storage, index)].into_iter(), ranking);
            earlier[index * size..][..size].copy_from_slice(&merged.to_le_bytes()[..size]);
        }
    }
}

/// Copies the rows of all the matrices end to end.
pub fn copy_rows(matrices: Matrices<'_>, mut dst: Output<'_>) {
    for rows in (0..matrices.count()).map(|index| matrices.matrix(index)) {
        for index in 0..rows.count {
            dst.take_front(rows.width).write(0, rows.row(index));
        }
    }
}

/// Copies each row to the same row of `dst`.
pub fn scatter_rows(rows: Rows<'_>, mut dst: OutputRows<'_>) {
    (0..rows.count).for_each(|index| dst.row(index).write(0, rows.row(index)));
}

/// Takes one element of `size` bytes from each channel in turn.
pub fn interleave(channels: &[&[u8]], size: usize, mut dst: Output<'_>) {
    for index in 0..dst.len() / size {
        dst.write(index * size, &channels[index % channels.len()][index / channels.len() * size..][..size]);
    }
}

/// Gives each output one element of `size` bytes in turn.
pub fn deinterleave(src: &[u8], size: usize, outs: &mut [Output<'_>]) {
    for (index, element) in src.chunks_exact(size).enumerate() {
        outs[index % outs.len()].write(index / outs.len() * size, element);
    }
}
