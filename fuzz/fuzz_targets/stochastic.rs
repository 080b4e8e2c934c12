//! Stochastic casts: against scalar, and against casting the rows after the first alone.

#![no_main]

use libfuzzer_sys::fuzz_target;
use narrowcast::RandomBits;
use narrowcast_fuzz::{Input, Number, Options, Type, codes_of, on_every_backend};

fuzz_target!(|case: (Type, Options, u64, Number, Input)| {
    let (to, options, seed, offset, input) = case;
    let (to, options, bits) = (to.get(), options.get(), RandomBits::new(seed).skip(offset.get() as u64));
    input.with_view(|x| {
        let Ok(whole) = on_every_backend(|context| context.cast_stochastic(x, to, options, bits)) else {
            return;
        };
        if let Some(&rows @ 1..) = x.shape().first()
            && let Ok(rest) = x.slice_axis(0, 1..rows)
        {
            let skipped = x.len() / rows;
            let rest = narrowcast::cast_stochastic(&rest, to, options, bits.skip(skipped as u64)).unwrap();
            assert!(codes_of(&whole.view()).ends_with(&codes_of(&rest.view())));
        }
    });
});
