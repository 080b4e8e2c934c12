//! Split and SplitToSequence: the copies against scalar, and against the views.

#![no_main]

use libfuzzer_sys::fuzz_target;
use narrowcast::{MAX_PARTS, Split, SplitOptions, infer};
use narrowcast_fuzz::{Input, MAX_ELEMENTS, Number, codes_of, numbers, on_every_backend};

/// A length, or if the flag is set a number of parts; or else a list of lengths.
type Cuts = Result<(Number, bool), Vec<Number>>;

fuzz_target!(|case: (Number, bool, Option<Cuts>, Input)| {
    let (axis, keepdims, split, input) = case;
    let split = split.map(|split| split.map_err(|lengths| numbers(&lengths)));
    let split = match &split {
        None => Split::Ones,
        Some(Ok((every, false))) => Split::Every(every.get()),
        Some(Ok((count, true))) if (MAX_ELEMENTS..=MAX_PARTS).contains(&(count.get() as usize)) => return,
        Some(Ok((count, true))) => Split::Parts(count.get() as usize),
        Some(Err(lengths)) => Split::Lengths(lengths),
    };
    // Millions of empty parts are allowed, and would only be slow.
    let every = if let Split::Every(every @ 1..) = split { every as usize } else { 1 };
    if input.shape().iter().any(|len| (MAX_ELEMENTS..=MAX_PARTS).contains(&len.div_ceil(every))) {
        return;
    }
    let options = SplitOptions::new().axis(axis.get()).keepdims(keepdims);
    let specs = infer::split_to_sequence(input.dtype(), &input.shape(), split, options);
    input.with_view(|x| {
        match (on_every_backend(|context| context.split_to_sequence_owned(x, split, options)), specs) {
            (Ok(parts), Ok(specs)) => {
                assert!(parts.iter().map(|part| part.shape()).eq(specs.iter().map(|spec| spec.shape())));
                // A packed part can be a view only if it keeps to whole bytes.
                let Ok(views) = narrowcast::split_to_sequence(x, split, options) else {
                    return assert!(x.is_packed());
                };
                assert!(parts.iter().map(|part| part.shape()).eq(views.iter().map(|view| view.shape())));
                for (part, view) in parts.iter().zip(&views) {
                    assert_eq!(codes_of(&part.view()), codes_of(view));
                }
            }
            (parts, specs) => assert_eq!(parts.err(), specs.err()),
        }
    });
});
