//! Cast and IsInf between any types, from any layout.

#![no_main]

use libfuzzer_sys::fuzz_target;
use narrowcast::{IsInfOptions, infer};
use narrowcast_fuzz::{Input, Options, Type, on_every_backend};

fuzz_target!(|case: (Type, Options, [bool; 2], Input)| {
    let (to, options, [negative, positive], input) = case;
    let spec = infer::cast(input.dtype(), &input.shape(), to.get());
    input.with_view(|x| {
        match (on_every_backend(|context| context.cast(x, to.get(), options.get())), spec) {
            (Ok(y), Ok(spec)) => assert_eq!((y.shape(), y.as_bytes().len()), (spec.shape(), spec.byte_len())),
            (y, spec) => assert_eq!(y.err(), spec.err()),
        }
        let options = IsInfOptions::new().detect_negative(negative).detect_positive(positive);
        let Ok(flags) = on_every_backend(|context| context.is_inf(x, options)) else {
            return assert!(!x.dtype().is_float());
        };
        let mask = on_every_backend(|context| context.is_inf_mask(x, options)).unwrap();
        assert!(
            (0..x.len()).map(|index| mask[index / 8] >> (index % 8) & 1).eq(flags.as_bytes().iter().copied())
        );
    });
});
