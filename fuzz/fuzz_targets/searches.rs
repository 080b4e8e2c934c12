//! ArgMax, ArgMin and TopK: against scalar, against inference, and against each other.

#![no_main]

use libfuzzer_sys::fuzz_target;
use narrowcast::{ArgOptions, TopKOptions, infer};
use narrowcast_fuzz::{Input, MAX_ELEMENTS, Number, Type, on_every_backend, spec_of};

fuzz_target!(|case: ([Number; 2], [bool; 3], Option<Type>, Input)| {
    let ([axis, k], [largest, keepdims, last], index_dtype, input) = case;
    let (axis, k, index_dtype) = (axis.get(), k.get() as usize, index_dtype.map(Type::get));
    let arg =
        ArgOptions::new().axis(axis).keepdims(keepdims).select_last_index(last).index_dtype(index_dtype);
    let top = TopKOptions::new().axis(axis).largest(largest).index_dtype(index_dtype);
    input.with_view(|x| {
        let found = on_every_backend(
            |context| if largest { context.arg_max(x, arg) } else { context.arg_min(x, arg) },
        );
        let infer = if largest { infer::arg_max } else { infer::arg_min };
        assert_eq!(found.as_ref().map(spec_of).map_err(Clone::clone), infer(x.dtype(), x.shape(), arg));

        let specs = infer::top_k(x.dtype(), x.shape(), k, top);
        if specs.as_ref().is_ok_and(|(values, _)| values.len() > MAX_ELEMENTS) {
            return;
        }
        match on_every_backend(|context| context.top_k(x, k, top)) {
            Ok((values, indices)) => {
                assert_eq!(Ok((spec_of(&values), spec_of(&indices))), specs);
                // NaN wins ArgMin, but comes last among the smallest.
                if k == 1 && !last && (largest || !x.dtype().is_float()) {
                    assert_eq!(indices.as_bytes(), found.unwrap().as_bytes());
                }
            }
            Err(error) => assert_eq!(Err(error), specs),
        }
    });
});
