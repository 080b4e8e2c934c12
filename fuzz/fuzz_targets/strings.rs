//! Any text to any type. Whatever is accepted must print as text that reads back the same.

#![no_main]

use libfuzzer_sys::fuzz_target;
use narrowcast::{CastOptions, DType, Error, RoundMode, TensorView};
use narrowcast_fuzz::{Number, Options, Type, on_every_backend};

fuzz_target!(|case: (Type, Options, Option<[Number; 3]>, &str)| {
    let (to, options, strided, text) = case;
    let (to, texts) = (to.among(|dtype| dtype.is_numeric()), text.split(',').collect::<Vec<_>>());
    let mut x = TensorView::from_strs(&texts, &[texts.len()]).unwrap();
    if let Some([len, stride, offset]) = strided.map(|numbers| numbers.map(Number::get)) {
        x = x.as_strided(&[len as usize % 600], &[stride as isize], offset as usize).unwrap_or(x);
    }
    match on_every_backend(|context| context.cast(&x, to, options.get())) {
        Ok(y) => {
            // An E8M0 prints as the shortest decimal near its power of two, which may lie on either side.
            let exact = CastOptions::new().saturate(to == DType::F8E8M0).round_mode(RoundMode::Nearest);
            let printed = on_every_backend(|context| context.cast(&y.view(), DType::String, exact)).unwrap();
            let back = narrowcast::cast(&printed.view(), to, exact).unwrap();
            assert_eq!(
                narrowcast::cast(&back.view(), DType::String, exact).unwrap().as_strings().unwrap(),
                printed.as_strings().unwrap()
            );
        }
        Err(Error::NotANumber { index, text } | Error::NumberOutOfRange { index, text, .. }) => {
            assert_eq!(x.strings().unwrap().nth(index), Some(&text[..]));
        }
        Err(other) => panic!("{other}"),
    }
});
