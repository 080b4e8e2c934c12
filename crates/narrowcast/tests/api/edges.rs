//! Every length up to several blocks, with buffers that end, or start, at a page that cannot be touched.

use memmap2::MmapMut;
use narrowcast::{
    CastOptions, Context, DType, IsInfOptions, ReduceOptions, Split, SplitOptions, TensorView, TensorViewMut,
};
use region::Protection;

use crate::support::*;

const LONGEST: usize = 3 * 64 + 9;
const FILLER: u8 = 0xC3;

struct Guarded {
    map: MmapMut,
    page: usize,
}

/// Where a buffer lies: this far from the guard page after it, or right after the one before it.
#[derive(Clone, Copy, Debug)]
enum Place {
    End(usize),
    Start,
}

const PLACES: [Place; 4] = [Place::End(0), Place::End(1), Place::End(24), Place::Start];

impl Guarded {
    #[expect(unsafe_code, reason = "guard pages")]
    fn new() -> Self {
        let page = region::page::size();
        let map = MmapMut::map_anon(2 * page + (256usize << 10).next_multiple_of(page)).unwrap();
        for offset in [0, map.len() - page] {
            // SAFETY: the pages belong to `map`, and `place` never hands them out.
            unsafe { region::protect(map.as_ptr().add(offset), page, Protection::NONE).unwrap() };
        }
        Self { map, page }
    }

    /// `len` bytes at `place`, with up to 64 on each side of them.
    fn with_margins(&mut self, len: usize, place: Place) -> [&mut [u8]; 3] {
        let usable = self.page..self.map.len() - self.page;
        let all = &mut self.map[usable];
        let start = match place {
            Place::End(gap) => all.len() - gap - len,
            Place::Start => 0,
        };
        let (before, rest) = all.split_at_mut(start);
        let (buffer, after) = rest.split_at_mut(len);
        let margin = after.len().min(64);
        [&mut before[start.saturating_sub(64)..], buffer, &mut after[..margin]]
    }
}

struct Bench {
    input: Guarded,
    output: Guarded,
}

impl Bench {
    fn new() -> Self {
        Self { input: Guarded::new(), output: Guarded::new() }
    }

    /// Runs `operator` on every backend at every place, and compares its output with the reference's.
    fn check(
        &mut self,
        src: &[u8],
        out_len: usize,
        operator: impl Fn(&Context, &[u8], &mut [u8]),
        what: impl Fn() -> String,
    ) {
        let mut expected = vec![!FILLER; out_len];
        operator(&scalar(), src, &mut expected);
        for place in PLACES {
            let [_, input, _] = self.input.with_margins(src.len(), place);
            input.copy_from_slice(src);
            for context in simd_contexts() {
                let mut parts = self.output.with_margins(out_len, place);
                parts.iter_mut().for_each(|part| part.fill(FILLER));
                let [before, output, after] = parts;
                operator(&context, input, output);
                assert_same(output, &expected, |_| format!("{context:?} at {place:?}: {}", what()));
                assert!(
                    before.iter().chain(&*after).all(|&byte| byte == FILLER),
                    "{context:?} overran: {}",
                    what()
                );
            }
        }
    }
}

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
fn is_inf() {
    let mut bench = Bench::new();
    for dtype in numeric().filter(|dtype| dtype.is_float() && !dtype.is_sub_byte()) {
        for count in (0..=LONGEST).chain([2051]) {
            let values: Vec<f64> =
                (0..count).map(|at| if (at + count) % 3 == 0 { 1.0 } else { f64::INFINITY }).collect();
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
