//! Pack, Unpack and BitCast: against scalar, against inference, and there and back.

#![no_main]

use libfuzzer_sys::fuzz_target;
use narrowcast::{DType, PackOptions, TensorView, infer};
use narrowcast_fuzz::{Input, Number, Type, codes_of, on_every_backend, spec_of};

fuzz_target!(|case: (u8, Option<u8>, bool, Number, u8, Type, Input)| {
    let (radix, group, is_wide, axis, fewer, to, input) = case;
    let (options, limit) = match group {
        None => (PackOptions::new().bits(Some((radix % 10).into())), 1 << (radix % 10)),
        Some(group) => {
            let radix = i64::from(radix) + 1;
            (PackOptions::new().radix(Some(radix)).group_size(Some((group % 42).into())), radix)
        }
    };
    let options = options.axis(axis.get()).output_type(if is_wide { DType::U32 } else { DType::U8 });
    input.with_view(|x| {
        if let Ok(y) = on_every_backend(|context| context.bit_cast(x, to.get())) {
            assert_eq!(Ok(spec_of(&y)), infer::bit_cast(x.dtype(), x.shape(), to.get()));
            let same = narrowcast::bit_cast(x, x.dtype()).unwrap();
            assert_eq!(y.as_bytes(), same.as_bytes());
        }
        // Any bytes, as codes and as words. Most of these calls are refused, and every backend must agree on why.
        let _ = on_every_backend(|context| context.pack_codes(x, options));
        let Some(len) =
            x.shape().iter().cycle().nth(axis.get().rem_euclid(x.shape().len().max(1) as i64) as usize)
        else {
            return;
        };
        let count = (len.saturating_mul(usize::from(radix % 33))).saturating_sub((fewer % 4).into());
        let _ = on_every_backend(|context| context.unpack_codes(x, count, options));

        if x.dtype().bits() != 8 {
            return;
        }
        let codes = Vec::from_iter(codes_of(x).into_iter().map(|code| (i64::from(code) % limit) as u8));
        let x = &TensorView::new(&codes, x.shape()).unwrap();
        let words = on_every_backend(|context| context.pack_codes(x, options));
        assert_eq!(words.as_ref().ok().map(spec_of), infer::pack_codes(DType::U8, x.shape(), options).ok());
        if let Ok(words) = words {
            let back = on_every_backend(|context| context.unpack_codes(&words.view(), *len, options));
            assert_eq!(back.unwrap().as_bytes(), codes);
        }
    });
});
