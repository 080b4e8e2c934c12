//! ReduceMax over any axes, against scalar and against reducing a dense copy one axis at a time.

#![no_main]

use libfuzzer_sys::fuzz_target;
use narrowcast::{CastOptions, ReduceOptions, infer};
use narrowcast_fuzz::{Input, MAX_ELEMENTS, Number, numbers, on_every_backend};

fuzz_target!(|case: (Vec<Number>, [bool; 2], Input)| {
    let (axes, [keepdims, noop], input) = case;
    let (axes, options) =
        (numbers(&axes), ReduceOptions::new().keepdims(keepdims).noop_with_empty_axes(noop));
    let spec = infer::reduce_max(input.dtype(), &input.shape(), &axes, options);
    // An empty input can have a huge result.
    if spec.as_ref().is_ok_and(|spec| spec.len() > MAX_ELEMENTS) {
        return;
    }
    input.with_view(|x| match (on_every_backend(|context| context.reduce_max(x, &axes, options)), spec) {
        (Ok(y), Ok(spec)) => {
            assert_eq!(y.shape(), spec.shape());
            if !axes.is_empty() && !x.is_empty() {
                let dense = narrowcast::cast(x, x.dtype(), CastOptions::new());
                let step = |y: narrowcast::Tensor, &axis| {
                    narrowcast::reduce_max(&y.view(), &[axis], ReduceOptions::new())
                };
                assert_eq!(y.as_bytes(), axes.iter().try_fold(dense.unwrap(), step).unwrap().as_bytes());
            }
        }
        (y, spec) => assert_eq!(y.err(), spec.err()),
    });
});
