//! Concat of parts in two layouts: against scalar, against inference, and against splitting its result.

#![no_main]

use libfuzzer_sys::fuzz_target;
use narrowcast::{ConcatOptions, Split, SplitOptions, TensorView, infer};
use narrowcast_fuzz::{Input, Number, codes_of, on_every_backend, spec_of};

fuzz_target!(|case: (Number, bool, Vec<bool>, [Input; 2])| {
    let (axis, new_axis, order, [first, second]) = case;
    let options = ConcatOptions::new().axis(axis.get()).new_axis(new_axis);
    first.with_view(|a| {
        second.with_view(|b| {
            let parts: Vec<_> = order.iter().take(9).map(|&is_a| if is_a { a } else { b }.clone()).collect();
            join(&parts, options);
        });
    });
});

fn join(parts: &[TensorView<'_>], options: ConcatOptions) {
    let described: Vec<_> = parts.iter().map(|part| (part.dtype(), part.shape())).collect();
    let (whole, spec) =
        (on_every_backend(|context| context.concat(parts, options)), infer::concat(&described, options));
    let Ok(whole) = whole else { return assert_eq!(whole.err(), spec.err()) };
    assert_eq!(Ok(spec_of(&whole)), spec);

    let axis = options.axis.rem_euclid(whole.shape().len() as i64);
    let lengths: Vec<i64> = parts
        .iter()
        .map(|part| if options.new_axis { 1 } else { part.shape()[axis as usize] as i64 })
        .collect();
    let back = narrowcast::split_to_sequence_owned(
        &whole.view(),
        Split::Lengths(&lengths),
        SplitOptions::new().axis(axis),
    );
    for (part, back) in parts.iter().zip(back.unwrap()) {
        assert_eq!(codes_of(part), codes_of(&back.view()));
    }
}
