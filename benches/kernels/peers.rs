//! What a Rust program has without narrowcast, each used the fastest way that it offers.

use argminmax::ArgMinMax;
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use float8::{F8E4M3, F8E5M2};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};
use narrowcast::DType;
use ndarray::{ArrayView2, ArrayView3, ArrayViewMut2, Axis, Zip};

type Run = Box<dyn Fn(&[u8], &mut [u8])>;

pub struct Peer {
    pub name: &'static str,
    pub run: Run,
}

fn slices<A: Pod, B: Pod>(name: &'static str, run: impl Fn(&[A], &mut [B]) + 'static) -> Option<Peer> {
    Some(Peer { name, run: Box::new(move |src, dst| run(cast_slice(src), cast_slice_mut(dst))) })
}

fn each<A: Pod, B: Pod>(name: &'static str, convert: impl Fn(A) -> B + 'static) -> Option<Peer> {
    slices(name, move |src: &[A], dst: &mut [B]| {
        dst.iter_mut().zip(src).for_each(|(to, &from)| *to = convert(from))
    })
}

pub fn cast(from: DType, to: DType) -> Option<Peer> {
    use DType::{BF16, F8E4M3Fn, F16, F32, F64, I8, I32, I64};
    match (from, to) {
        (F32, F16) => slices("half", |src, dst: &mut [f16]| dst.convert_from_f32_slice(src)),
        (F32, BF16) => slices("half", |src, dst: &mut [bf16]| dst.convert_from_f32_slice(src)),
        (F64, F16) => slices("half", |src, dst: &mut [f16]| dst.convert_from_f64_slice(src)),
        (F16, F32) => slices("half", <[f16]>::convert_to_f32_slice),
        (BF16, F32) => slices("half", <[bf16]>::convert_to_f32_slice),
        (BF16, F16) => each("half", |x: bf16| f16::from_f32(x.to_f32())),
        (F64, F32) => each("std", |x: f64| x as f32),
        (F32, I8) => each("std", |x: f32| x as i8),
        (I32, BF16) => each("half", |x: i32| bf16::from_f64(x.into())),
        (DType::U8, F32) => each("std", |x: u8| f32::from(x)),
        (I64, I32) => each("std", |x: i64| x as i32),
        (F32, DType::F8E5M2) => each("float8", |x| F8E5M2::from_f32(x).to_bits()),
        (F32, F8E4M3Fn) => each("float8", |x| F8E4M3::from_f32(x).to_bits()),
        (BF16, F8E4M3Fn) => each("float8", |x: bf16| F8E4M3::from_f32(x.to_f32()).to_bits()),
        (F8E4M3Fn, F32) => each("float8", |code| F8E4M3::from_bits(code).to_f32()),
        (F8E4M3Fn, BF16) => each("float8", |code| bf16::from_f32(F8E4M3::from_bits(code).to_f32())),
        (DType::F8E5M2, F16) => each("float8", |code| f16::from_f32(F8E5M2::from_bits(code).to_f32())),
        _ => None,
    }
}

pub fn is_inf(dtype: DType) -> Option<Peer> {
    match dtype {
        DType::F64 => each("std", |x: f64| u8::from(x.is_infinite())),
        DType::F32 => each("std", |x: f32| u8::from(x.is_infinite())),
        DType::F16 => each("half", |x: f16| u8::from(x.is_infinite())),
        DType::BF16 => each("half", |x: bf16| u8::from(x.is_infinite())),
        DType::F8E5M2 => each("float8", |code| u8::from(F8E5M2::from_bits(code).is_infinite())),
        _ => None,
    }
}

/// These maxima skip NaNs, which is less work than ONNX asks.
pub fn reduce_max(dtype: DType, shape: &[usize], axis: usize) -> Option<Peer> {
    let shape = (shape[..axis].iter().product(), shape[axis], shape[axis + 1..].iter().product());
    match dtype {
        DType::F64 => fold(shape, f64::NEG_INFINITY, f64::max),
        DType::F32 => fold(shape, f32::NEG_INFINITY, f32::max),
        DType::F16 => fold(shape, f16::NEG_INFINITY, f16::max),
        DType::BF16 => fold(shape, bf16::NEG_INFINITY, bf16::max),
        DType::I8 => fold(shape, i8::MIN, i8::max),
        DType::I16 => fold(shape, i16::MIN, i16::max),
        DType::I32 => fold(shape, i32::MIN, i32::max),
        DType::I64 => fold(shape, i64::MIN, i64::max),
        DType::U8 | DType::Bool => fold(shape, u8::MIN, u8::max),
        DType::U32 => fold(shape, u32::MIN, u32::max),
        _ => None,
    }
}

/// Folds the middle axis, walking the input in memory order.
fn fold<T: Pod>(shape: (usize, usize, usize), lowest: T, max: impl Fn(T, T) -> T + 'static) -> Option<Peer> {
    slices("ndarray", move |src: &[T], dst: &mut [T]| {
        let x = ArrayView3::from_shape(shape, src).unwrap();
        let mut y = ArrayViewMut2::from_shape((shape.0, shape.2), dst).unwrap();
        if shape.2 == 1 {
            Zip::from(&mut y)
                .and(x.lanes(Axis(1)))
                .for_each(|y, lane| *y = lane.fold(lowest, |a, &b| max(a, b)));
            return;
        }
        y.fill(lowest);
        for (matrix, mut best) in x.outer_iter().zip(y.outer_iter_mut()) {
            matrix.outer_iter().for_each(|row| best.zip_mut_with(&row, |a, &b| *a = max(*a, b)));
        }
    })
}

pub fn split(dtype: DType, parts: usize, every: usize) -> Option<Peer> {
    copy_parts::<true>(dtype, parts, every)
}

pub fn concat(dtype: DType, parts: usize, every: usize) -> Option<Peer> {
    copy_parts::<false>(dtype, parts, every)
}

/// Between a matrix and its `parts` of `every` columns, which lie end to end.
fn copy_parts<const SPLITS: bool>(dtype: DType, parts: usize, every: usize) -> Option<Peer> {
    fn copy<T: Pod, const SPLITS: bool>(parts: usize, every: usize) -> Option<Peer> {
        slices("ndarray", move |src: &[T], dst: &mut [T]| {
            let rows = src.len() / (parts * every);
            if SPLITS {
                let x = ArrayView2::from_shape((rows, parts * every), src).unwrap();
                for (part, out) in x.axis_chunks_iter(Axis(1), every).zip(dst.chunks_mut(rows * every)) {
                    ArrayViewMut2::from_shape((rows, every), out).unwrap().assign(&part);
                }
            } else {
                let mut y = ArrayViewMut2::from_shape((rows, parts * every), dst).unwrap();
                for (mut out, part) in y.axis_chunks_iter_mut(Axis(1), every).zip(src.chunks(rows * every)) {
                    out.assign(&ArrayView2::from_shape((rows, every), part).unwrap());
                }
            }
        })
    }
    match dtype.bits() {
        8 => copy::<u8, SPLITS>(parts, every),
        16 => copy::<u16, SPLITS>(parts, every),
        32 => copy::<u32, SPLITS>(parts, every),
        _ => None,
    }
}

/// Of the middle axis, as i64. These skip NaNs, which is less work than NumPy's rule.
pub fn arg_max(dtype: DType, &[_, len, inner]: &[usize; 3]) -> Option<Peer> {
    fn of_rows<T: Pod>(len: usize) -> Option<Peer>
    where
        for<'a> &'a [T]: ArgMinMax,
    {
        slices("argminmax", move |src: &[T], dst: &mut [i64]| {
            dst.iter_mut().zip(src.chunks(len)).for_each(|(index, row)| *index = row.argmax() as i64);
        })
    }
    /// The crate takes only contiguous rows. This walks the input in memory order, and the compiler vectorises it.
    fn of_columns<T: Pod + PartialOrd>(len: usize, inner: usize) -> Option<Peer> {
        const TILE: usize = 1024;
        slices("std", move |src: &[T], dst: &mut [i64]| {
            for (matrix, out) in src.chunks(len * inner).zip(dst.chunks_mut(inner)) {
                for (start, out) in (0..inner).step_by(TILE).zip(out.chunks_mut(TILE)) {
                    let (mut best, mut indices) = ([T::zeroed(); TILE], [0u32; TILE]);
                    best[..out.len()].copy_from_slice(&matrix[start..][..out.len()]);
                    for (row, place) in matrix.chunks(inner).zip(0..).skip(1) {
                        for ((best, index), &x) in best.iter_mut().zip(&mut indices).zip(&row[start..]) {
                            (*best, *index) = if x > *best { (x, place) } else { (*best, *index) };
                        }
                    }
                    out.iter_mut().zip(indices).for_each(|(out, index)| *out = index.into());
                }
            }
        })
    }
    match (dtype, inner) {
        (DType::F32, 1) => of_rows::<f32>(len),
        (DType::F16, 1) => of_rows::<f16>(len),
        (DType::I8, 1) => of_rows::<i8>(len),
        (DType::F32, _) => of_columns::<f32>(len, inner),
        (DType::F16, _) => of_columns::<f16>(len, inner),
        (DType::BF16, 2..) => of_columns::<bf16>(len, inner),
        (DType::I8, _) => of_columns::<i8>(len, inner),
        _ => None,
    }
}
