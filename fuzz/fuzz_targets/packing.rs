//! Pack and unpack, against each other and at any count.

#![no_main]

use libfuzzer_sys::fuzz_target;
use narrowcast::TensorView;
use narrowcast_fuzz::{Input, Type, on_every_backend};

fuzz_target!(|case: (Type, Input, &[u8])| {
    let (dtype, input, codes) = case;
    let dtype = dtype.among(|dtype| dtype.is_sub_byte());
    let x = TensorView::from_unpacked_bytes(dtype, codes, &[codes.len()]).unwrap();
    let packed = on_every_backend(|context| context.pack(&x)).unwrap();
    let back = on_every_backend(|context| context.unpack(&packed.view())).unwrap();
    assert!(back.as_bytes().iter().copied().eq(codes.iter().map(|code| code & ((1 << dtype.bits()) - 1))));

    input.with_view(|x| match on_every_backend(|context| context.unpack(x)) {
        Ok(unpacked) => {
            let packed = on_every_backend(|context| context.pack(x)).unwrap();
            assert_eq!(narrowcast::pack(&unpacked.view()).unwrap().as_bytes(), packed.as_bytes());
        }
        Err(_) => assert!(!x.dtype().is_sub_byte()),
    });
});
