//! SplitToSequence: the copies against scalar, and against the views.

#![no_main]

use libfuzzer_sys::fuzz_target;
use narrowcast::{Backend, Context, MAX_PARTS, Split, SplitOptions, infer};
use narrowcast_fuzz::{Input, MAX_ELEMENTS, Number, numbers, on_every_backend};

fuzz_target!(|case: (Number, bool, Option<Result<Number, Vec<Number>>>, Input)| {
    let (axis, keepdims, split, input) = case;
    let split = split.map(|split| split.map_err(|lengths| numbers(&lengths)));
    let split = match &split {
        None => Split::Ones,
        Some(Ok(every)) => Split::Every(every.get()),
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
                let views = narrowcast::split_to_sequence(x, split, options).unwrap();
                assert!(parts.iter().map(|part| part.shape()).eq(specs.iter().map(|spec| spec.shape())));
                assert!(parts.iter().map(|part| part.shape()).eq(views.iter().map(|view| view.shape())));
                for (part, view) in
                    parts.iter().zip(&views).filter(|(_, view)| !view.shape().is_empty() && !view.is_empty())
                {
                    // A split into one part copies a view of any type.
                    let copy = Context::from(Backend::SCALAR).split_to_sequence_owned(
                        view,
                        Split::Every(i64::MAX),
                        SplitOptions::new(),
                    );
                    assert_eq!(part.as_bytes(), copy.unwrap()[0].as_bytes());
                }
            }
            (parts, specs) => assert_eq!(parts.err(), specs.err()),
        }
    });
});
