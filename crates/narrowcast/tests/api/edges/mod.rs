//! Every length up to several blocks, with buffers that end, or start, at a page that cannot be touched.

mod gaps;
mod guarded;
mod quantization;

use narrowcast::{
    CastOptions, Context, DType, IsInfOptions, ReduceOptions, Split, SplitOptions, TensorView, TensorViewMut,
};

use self::guarded::Bench;
use crate::support::*;

const LONGEST: usize = 3 * 64 + 9;

fn check_cast(bench: &mut Bench, noise: &[u8], from: DType, to: DType, count: usize, packed: [bool; 2]) {
    let len =
        |dtype: DType, packed| if packed { dtype.byte_len(count).unwrap() } else { count * size(dtype) };
    let cast = |context: &Context, src: &[u8], dst: &mut [u8]| {
        let x = if packed[0] { TensorView::from_bytes } else { TensorView::from_unpacked_bytes }(
            from,
            src,
            &[count],
        );
        let out = if packed[1] { TensorViewMut::from_bytes } else { TensorViewMut::from_unpacked_bytes }(
            to,
            dst,
            &[count],
        );
        context.cast_into(&x.unwrap(), CastOptions::new(), &mut out.unwrap()).unwrap();
    };
    let src = &noise[count % 64..][..len(from, packed[0])];
    bench.check(src, len(to, packed[1]), cast, || format!("{count} of {from} to {to}, packed {packed:?}"));
}

#[test]
fn casts() {
    let (mut bench, noise) = (Bench::new(), random_bytes(&mut rng(3), 64 << 10));
    for (from, to) in numeric().flat_map(|from| numeric().map(move |to| (from, to))) {
        // The longer ones cross a staging tile, and are aligned first.
        for count in (0..=LONGEST).chain([511, 512, 513, 2048, 2051, 2600]) {
            check_cast(&mut bench, &noise, from, to, count, [true, true]);
            if from.is_sub_byte() || to.is_sub_byte() {
                check_cast(&mut bench, &noise, from, to, count, [count % 2 == 0, count % 4 < 2]);
            }
        }
    }
}

#[test]
fn is_inf_and_is_nan() {
    let mut bench = Bench::new();
    for dtype in numeric().filter(|dtype| dtype.is_float() && !dtype.is_sub_byte()) {
        for count in (0..=LONGEST).chain([2051]) {
            let values: Vec<f64> =
                (0..count).map(|at| if (at + count) % 3 == 0 { f64::NAN } else { f64::INFINITY }).collect();
            let src = to_bytes(dtype, &codes_of(&values, dtype));
            let to_bools = |context: &Context, src: &[u8], dst: &mut [u8]| {
                let x = TensorView::from_bytes(dtype, src, &[count]).unwrap();
                let mut out = TensorViewMut::from_bytes(DType::Bool, dst, &[count]).unwrap();
                context.is_inf_into(&x, IsInfOptions::new(), &mut out).unwrap();
            };
            let to_mask = |context: &Context, src: &[u8], dst: &mut [u8]| {
                let x = TensorView::from_bytes(dtype, src, &[count]).unwrap();
                context.is_inf_mask_into(&x, IsInfOptions::new(), dst).unwrap();
            };
            let nans = |context: &Context, src: &[u8], dst: &mut [u8]| {
                context
                    .is_nan_mask_into(&TensorView::from_bytes(dtype, src, &[count]).unwrap(), dst)
                    .unwrap();
            };
            bench.check(&src, count.div_ceil(8), nans, || format!("the NaNs among {count} of {dtype}"));
            bench.check(&src, count, to_bools, || format!("{count} of {dtype}"));
            bench.check(&src, count.div_ceil(8), to_mask, || format!("{count} of {dtype} to a mask"));
        }
    }
}

#[test]
fn reductions() {
    let (mut bench, mut rng) = (Bench::new(), rng(4));
    for dtype in reducible() {
        let lengths = (1..=LONGEST).chain([1100]);
        for shape in lengths.flat_map(|len| [[1, len], [len, 1 + len % 7], [19, len], [len, 3]]) {
            let src = random_values(&mut rng, dtype, shape[0] * shape[1]);
            for axis in [0, 1] {
                let reduce = |context: &Context, src: &[u8], dst: &mut [u8]| {
                    let x = TensorView::from_bytes(dtype, src, &shape).unwrap();
                    let mut out = TensorViewMut::from_bytes(dtype, dst, &[shape[1 - axis]]).unwrap();
                    context
                        .reduce_max_into(&x, &[axis as i64], ReduceOptions::new().keepdims(false), &mut out)
                        .unwrap();
                };
                bench.check(&src, shape[1 - axis] * size(dtype), reduce, || {
                    format!("{dtype} {shape:?} over {axis}")
                });
            }
        }
    }
}

#[test]
fn statistics() {
    let (mut bench, noise) = (Bench::new(), random_bytes(&mut rng(6), 64 << 10));
    for dtype in numeric().filter(|dtype| dtype.is_float()) {
        // Random bits are often not finite, and bytes of 0x11 never are, so both loops reach the end of the buffer.
        for (count, bytes) in (0..=LONGEST)
            .chain([512, 1024, 1025, 4096])
            .flat_map(|count| [(count, &noise[..]), (count, &[0x11; 32768])])
        {
            let scan = |context: &Context, src: &[u8], dst: &mut [u8]| {
                let stats = context.stats(&TensorView::from_bytes(dtype, src, &[count]).unwrap()).unwrap();
                dst.copy_from_slice(bytemuck::bytes_of(&stats.to_words()));
            };
            bench.check(&bytes[..dtype.byte_len(count).unwrap()], 48, scan, || format!("{count} of {dtype}"));
        }
    }
}

#[test]
fn splits() {
    let (mut bench, noise) = (Bench::new(), random_bytes(&mut rng(5), 64 << 10));
    for dtype in [DType::U8, DType::F16, DType::F32, DType::F64, DType::Complex128] {
        let interleaved = (0..=LONGEST).flat_map(|rows| (2..10).map(move |parts| (rows, parts, 1)));
        // From 2 KiB, some CPUs copy a row another way.
        let widths = (2..140).chain(2048 / size(dtype) - 1..=2048 / size(dtype) + 1);
        for (rows, parts, every) in interleaved.chain(widths.map(|every| (5, 2, every))) {
            let src = &noise[..rows * parts * every * size(dtype)];
            let split = |context: &Context, src: &[u8], dst: &mut [u8]| {
                let x = TensorView::from_bytes(dtype, src, &[rows, parts * every]).unwrap();
                let (len, mut rest) = (src.len() / parts, dst);
                let part = |_| {
                    TensorViewMut::from_bytes(dtype, rest.split_off_mut(..len).unwrap(), &[rows, every])
                        .unwrap()
                };
                let mut outs: Vec<_> = (0..parts).map(part).collect();
                context
                    .split_to_sequence_into(
                        &x,
                        Split::Every(every as i64),
                        SplitOptions::new().axis(1),
                        &mut outs,
                    )
                    .unwrap();
            };
            bench.check(src, src.len(), split, || {
                format!("{rows} rows of {dtype} into {parts} parts of {every}")
            });
        }
    }
}
