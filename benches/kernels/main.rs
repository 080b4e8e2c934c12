//! Every kernel family on every backend, beside a loop that only moves the same bytes and beside what a
//! Rust program would use otherwise. Names are `size/family/case/contender`, so that
//! `cargo bench -- cache/cast_float8` picks one family at one size.

mod buffer;
mod case;
mod gguf;
mod inference;
mod packing;
mod peers;
mod product;
mod quantization;
mod roofline;
mod short_calls;
mod small_calls;
mod weights;

use std::time::Duration;

use criterion::Criterion;
use narrowcast::{CastOptions, DType, DType::*, IsInfOptions, ReduceOptions, Split, SplitOptions};

use self::case::Case;

const CASTS: [(&str, &[(DType, DType)]); 4] = [
    (
        "cast_wide",
        &[(F32, F16), (F16, F32), (F32, BF16), (BF16, F32), (BF16, F16), (F64, F32), (F32, I8), (I64, I32)],
    ),
    (
        "cast_float8",
        &[(F32, F8E4M3Fn), (BF16, F8E4M3Fn), (F8E4M3Fn, F32), (F8E4M3Fn, BF16), (F8E5M2, F16), (F32, F8E8M0)],
    ),
    (
        "cast_packed",
        &[(BF16, F4E2M1), (F4E2M1, BF16), (F32, F6E2M3), (F6E2M3, F32), (I8, I4), (I4, I8), (I8, I2)],
    ),
    ("cast_staged", &[(F64, F16), (I32, F8E4M3Fn), (F8E4M3Fn, F8E5M2)]),
];

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(100))
        .measurement_time(Duration::from_millis(400))
        .sample_size(10)
        .nresamples(2000)
        .configure_from_args();
    // `--test` only checks the answers, and the reference would take minutes over the full size.
    let memory = if std::env::args().any(|argument| argument == "--test") { 1 << 22 } else { 1 << 25 };
    for (size, count) in [("cache", 1 << 17), ("memory", memory)] {
        casts(&mut criterion, size, count);
        is_inf(&mut criterion, size, count);
        reduce_max(&mut criterion, size, count);
        other_tests_and_reductions(&mut criterion, size, count);
        split(&mut criterion, size, count);
        inference::bench(&mut criterion, size, count);
        quantization::bench(&mut criterion, size, count);
        gguf::bench(&mut criterion, size, count);
        packing::bench(&mut criterion, size, count);
    }
    product::bench(&mut criterion);
    small_calls::bench(&mut criterion);
    short_calls::bench(&mut criterion);
    criterion.final_summary();
}

fn casts(criterion: &mut Criterion, size: &str, count: usize) {
    for (family, pairs) in CASTS {
        for &(from, to) in pairs {
            let case = Case::new(format!("{size}/{family}/{from} to {to}"), from, &[count], to, &[&[count]]);
            case.bench(criterion, peers::cast(from, to), |context, x, outs| {
                context.cast_into(x, CastOptions::new(), &mut outs[0])
            });
        }
    }
}

fn is_inf(criterion: &mut Criterion, size: &str, count: usize) {
    for dtype in [F64, F32, F16, BF16, F8E5M2] {
        let case = Case::new(format!("{size}/is_inf/{dtype}"), dtype, &[count], Bool, &[&[count]]);
        case.with_infinities().bench(criterion, peers::is_inf(dtype), |context, x, outs| {
            context.is_inf_into(x, IsInfOptions::new(), &mut outs[0])
        });
    }
}

fn reduce_max(criterion: &mut Criterion, size: &str, count: usize) {
    let whole = [F32, F16, BF16, F64, F8E4M3Fn, I8].map(|dtype| (dtype, "all", vec![count], 0));
    let layouts = [F32, BF16].into_iter().flat_map(|dtype| {
        [
            (dtype, "rows of 1024", vec![count / 1024, 1024], 1),
            (dtype, "rows of 3", vec![count / 3, 3], 1),
            (dtype, "1024 columns", vec![count / 1024, 1024], 0),
            (dtype, "3 columns", vec![count / 3, 3], 0),
            (dtype, "middle axis", vec![count / 4096, 64, 64], 1),
        ]
    });
    for (dtype, layout, shape, axis) in whole.into_iter().chain(layouts) {
        let mut reduced = shape.clone();
        reduced[axis] = 1;
        let case =
            Case::new(format!("{size}/reduce_max/{dtype} {layout}"), dtype, &shape, dtype, &[&reduced]);
        case.bench(criterion, peers::reduce_max(dtype, &shape, axis), |context, x, outs| {
            context.reduce_max_into(x, &[axis as i64], ReduceOptions::new(), &mut outs[0])
        });
    }
}

fn other_tests_and_reductions(criterion: &mut Criterion, size: &str, count: usize) {
    for dtype in [F32, BF16, F8E4M3Fn] {
        let case = |family, to, shape: &[usize]| {
            Case::new(format!("{size}/{family}/{dtype}"), dtype, &[count], to, &[shape])
        };
        case("is_nan", Bool, &[count])
            .bench(criterion, None, |context, x, outs| context.is_nan_into(x, &mut outs[0]));
        case("reduce_min", dtype, &[1]).bench(criterion, None, |context, x, outs| {
            context.reduce_min_into(x, &[], ReduceOptions::new(), &mut outs[0])
        });
        case("reduce_max_abs", dtype, &[1]).bench(criterion, None, |context, x, outs| {
            context.reduce_max_abs_into(x, &[], ReduceOptions::new(), &mut outs[0])
        });
        case("stats", U64, &[6]).bench(criterion, None, |context, x, outs| {
            context.cast_into(&context.stats(x)?.to_words()[..].into(), CastOptions::new(), &mut outs[0])
        });
        case("difference of halves", U64, &[8]).bench(criterion, None, |context, x, outs| {
            let found =
                context.difference(&x.slice_axis(0, 0..count / 2)?, &x.slice_axis(0, count / 2..count)?)?;
            context.cast_into(&found.to_words()[..].into(), CastOptions::new(), &mut outs[0])
        });
    }
}

fn split(criterion: &mut Criterion, size: &str, count: usize) {
    for (dtype, parts, every) in [(F32, 3, 1024), (F32, 4, 1), (U8, 3, 1)] {
        let rows = count / (parts * every);
        let name = format!("{size}/split/{dtype} {parts} parts of {every}");
        let case = Case::new(name, dtype, &[rows, parts * every], dtype, &vec![&[rows, every][..]; parts]);
        case.bench(criterion, peers::split(dtype, parts, every), |context, x, outs| {
            context.split_to_sequence_into(x, Split::Every(every as i64), SplitOptions::new().axis(1), outs)
        });
    }
}
