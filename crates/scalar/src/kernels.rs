//! The operators over runs of elements, with the arguments that every backend takes.

use narrowcast_types::{CastOptions, DType, IsInfOptions, Matrices, Output, Rows, Sink, Storage};

use crate::cast_code;
use crate::codes::{read_code, write_codes};
use crate::order::maximum;
use crate::value::{Magnitude, Value};

/// Casts `count` elements.
pub fn cast(src: &[u8], from: Storage, dst: Output<'_>, to: Storage, count: usize, options: CastOptions) {
    let cast = |index| cast_code(read_code(src, from, index), from.dtype(), to.dtype(), options);
    write_codes((0..count).map(cast), to, dst);
}

/// Marks the infinities among `count` elements.
pub fn is_inf(src: &[u8], from: Storage, dst: Output<'_>, to: Storage, count: usize, options: IsInfOptions) {
    let test = |index| {
        // A cast to its own type drops the unused bits of an unpacked element.
        let code = cast_code(read_code(src, from, index), from.dtype(), from.dtype(), CastOptions::new());
        let value = Value::of(code, from.dtype());
        let wanted = if value.negative { options.detect_negative } else { options.detect_positive };
        u64::from(wanted && matches!(value.magnitude, Magnitude::Infinite))
    };
    write_codes((0..count).map(test), to, dst);
}

/// The code of the maximum of `src`.
pub fn max_all(dtype: DType, src: &[u8]) -> u64 {
    let storage = Storage::onnx(dtype);
    maximum((0..src.len() / storage.size()).map(|index| read_code(src, storage, index)), dtype)
}

/// The maximum of each row.
pub fn max_rows(dtype: DType, rows: Rows<'_>, mut sink: Sink<'_>) {
    for index in 0..rows.count {
        deliver(max_all(dtype, rows.row(index)), dtype, &mut sink, index);
    }
}

/// The maximum of each column of each matrix.
pub fn max_columns(dtype: DType, matrices: Matrices<'_>, mut sink: Sink<'_>) {
    let storage = Storage::onnx(dtype);
    let columns = matrices.first.width / storage.size();
    for index in 0..matrices.count {
        let rows = matrices.matrix(index);
        for column in 0..columns {
            let codes = (0..rows.count).map(|row| read_code(rows.row(row), storage, column));
            deliver(maximum(codes, dtype), dtype, &mut sink, index * columns + column);
        }
    }
}

fn deliver(code: u64, dtype: DType, sink: &mut Sink<'_>, index: usize) {
    let storage = Storage::onnx(dtype);
    let size = storage.size();
    match sink {
        Sink::Write(out) => out.write(index * size, &code.to_le_bytes()[..size]),
        Sink::Merge(earlier) => {
            let merged = maximum([code, read_code(earlier, storage, index)].into_iter(), dtype);
            earlier[index * size..][..size].copy_from_slice(&merged.to_le_bytes()[..size]);
        }
    }
}

/// Copies the rows of all the matrices end to end.
pub fn copy_rows(matrices: Matrices<'_>, mut dst: Output<'_>) {
    for rows in (0..matrices.count).map(|index| matrices.matrix(index)) {
        for index in 0..rows.count {
            dst.take_front(rows.width).write(0, rows.row(index));
        }
    }
}

/// Gives each output one element of `size` bytes in turn.
pub fn deal(src: &[u8], size: usize, outs: &mut [Output<'_>]) {
    for (index, element) in src.chunks_exact(size).enumerate() {
        outs[index % outs.len()].write(index / outs.len() * size, element);
    }
}
