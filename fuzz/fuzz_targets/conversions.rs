//! Cast and IsInf between any types, from any layout and into any.

#![no_main]

use libfuzzer_sys::fuzz_target;
use narrowcast::{CastOptions, IsInfOptions, Tensor, TensorView, TensorViewMut, infer};
use narrowcast_fuzz::{Input, Number, Options, Type, codes_of, on_every_backend};

fuzz_target!(|case: (Type, Options, [bool; 2], (Vec<Number>, Number), Input)| {
    let (to, options, [negative, positive], ref layout, input) = case;
    let spec = infer::cast(input.dtype(), &input.shape(), to.get());
    input.with_view(|x| {
        match (on_every_backend(|context| context.cast(x, to.get(), options.get())), spec) {
            (Ok(y), Ok(spec)) => {
                assert_eq!((y.shape(), y.as_bytes().len()), (spec.shape(), spec.byte_len()));
                into_strides(x, options.get(), &y, layout);
            }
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

/// Casts again, into strides. It must give the elements of `y`, and leave the gaps alone.
fn into_strides(
    x: &TensorView<'_>,
    options: CastOptions,
    y: &Tensor,
    (strides, offset): &(Vec<Number>, Number),
) {
    const ROOM: usize = 4096;
    let strides: Vec<isize> =
        strides.iter().take(x.shape().len()).map(|stride| stride.get() as isize).collect();
    let (offset, size, codes) = (offset.get() as usize, y.dtype().bits().div_ceil(8), codes_of(&y.view()));
    let mut buffer = vec![0xA5u8; ROOM * size];
    let Ok(mut whole) = TensorViewMut::from_unpacked_bytes(y.dtype(), &mut buffer, &[ROOM]) else { return };
    let Ok(mut out) = whole.as_strided(x.shape(), &strides, offset) else { return };
    on_every_backend(|context| context.cast_into(x, options, &mut out)).unwrap();
    drop(out);
    drop(whole);

    // Where elements overlap, any of them may remain.
    let mut allowed = vec![Vec::new(); ROOM];
    for (mut index, code) in codes.chunks(size).enumerate() {
        let mut place = offset as isize;
        for (len, stride) in x.shape().iter().zip(&strides).rev() {
            (place, index) = (place + (index % len) as isize * stride, index / len);
        }
        allowed[place as usize].push(code);
    }
    for (element, allowed) in buffer.chunks(size).zip(allowed) {
        assert!(if allowed.is_empty() {
            element.iter().all(|&byte| byte == 0xA5)
        } else {
            allowed.contains(&element)
        });
    }
}
