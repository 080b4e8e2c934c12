//! The reductions over any axes, against scalar and against reducing a dense copy one axis at a time.
//! Statistics and IsNaN, against scalar and each other.

#![no_main]

use libfuzzer_sys::fuzz_target;
use narrowcast::{CastOptions, Context, DType, ReduceOptions, Result, Tensor, TensorSpec, TensorView, infer};
use narrowcast_fuzz::{Input, MAX_ELEMENTS, Number, codes_of, numbers, on_every_backend};

type Infer = fn(DType, &[usize], &[i64], ReduceOptions) -> Result<TensorSpec>;
type Reduce = fn(&Context, &TensorView<'_>, &[i64], ReduceOptions) -> Result<Tensor>;

const REDUCTIONS: [(Infer, Reduce); 3] = [
    (infer::reduce_max, Context::reduce_max),
    (infer::reduce_min, Context::reduce_min),
    (infer::reduce_max_abs, Context::reduce_max_abs),
];

fuzz_target!(|case: (u8, Vec<Number>, [bool; 2], Input)| {
    let (which, axes, [keepdims, noop], input) = case;
    let Some((infer, reduce)) = REDUCTIONS.get(usize::from(which) % 4) else {
        return input.with_view(statistics);
    };
    let (axes, options) =
        (numbers(&axes), ReduceOptions::new().keepdims(keepdims).noop_with_empty_axes(noop));
    let spec = infer(input.dtype(), &input.shape(), &axes, options);
    // An empty input can have a huge result.
    if spec.as_ref().is_ok_and(|spec| spec.len() > MAX_ELEMENTS) {
        return;
    }
    input.with_view(|x| match (on_every_backend(|context| reduce(context, x, &axes, options)), spec) {
        (Ok(y), Ok(spec)) => {
            assert_eq!(y.shape(), spec.shape());
            if !axes.is_empty() && !x.is_empty() {
                let dense = narrowcast::cast(x, x.dtype(), CastOptions::new());
                let step =
                    |y: Tensor, &axis| reduce(Context::global()?, &y.view(), &[axis], ReduceOptions::new());
                assert_eq!(
                    codes_of(&y.view()),
                    codes_of(&axes.iter().try_fold(dense.unwrap(), step).unwrap().view())
                );
            }
        }
        (y, spec) => assert_eq!(y.err(), spec.err()),
    });
});

fn statistics(x: &TensorView<'_>) {
    let marked = on_every_backend(|context| context.is_nan_mask(x))
        .map(|mask| mask.iter().map(|byte| byte.count_ones() as usize).sum());
    assert_eq!(on_every_backend(|context| context.stats(x)).map(|stats| stats.nan_count).ok(), marked.ok());
}
