//! The checks and workloads of `run.mjs`. A failed one prints its cause and traps.

#![cfg(target_arch = "wasm32")]
#![expect(unsafe_code, reason = "imports and exports")]

use std::hint::black_box;

use narrowcast::{Backend, CastOptions, Context, DType, F8E4M3Fn, ReduceOptions, TensorView, bf16, f16};

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    fn print(text: *const u8, len: usize);
    safe fn milliseconds() -> f64;
}

fn say(text: &str) {
    // SAFETY: the host only reads these bytes.
    unsafe { print(text.as_ptr(), text.len()) }
}

/// Compares the `baseline` backend with `scalar`.
#[unsafe(no_mangle)]
pub extern "C" fn check() {
    std::panic::set_hook(Box::new(|panic| say(&panic.to_string())));
    const { assert!(cfg!(target_feature = "simd128"), "build with -Ctarget-feature=+simd128") };
    assert_eq!(Backend::best().name(), "baseline");
    narrowcast::self_test().unwrap();
    every_short_code();
    bit_counts_past_32_bits();
    say("baseline agrees with scalar");
}

/// Every 16-bit pattern, alone and side by side in wider types, to every type.
fn every_short_code() {
    let context = Context::from(Backend::best()).with_checked(true);
    // An odd multiplier visits every pattern, out of order.
    let bytes: Vec<u8> = (0..=u16::MAX).flat_map(|code| code.wrapping_mul(40_503).to_le_bytes()).collect();
    let numeric = || DType::all().filter(|dtype| dtype.is_numeric());
    for from in numeric() {
        let count = bytes.len() / from.bits().div_ceil(8).max(2);
        let x =
            TensorView::from_bytes(from, &bytes[..from.byte_len(count).unwrap()], &[count / 4, 4]).unwrap();
        for (to, saturate) in numeric().flat_map(|to| [(to, true), (to, false)]) {
            context.cast(&x, to, CastOptions::new().saturate(saturate)).unwrap();
        }
        for axis in (0..2).filter(|_| !from.is_sub_byte()) {
            context.reduce_max(&x, &[axis], ReduceOptions::new()).unwrap();
        }
    }
}

fn bit_counts_past_32_bits() {
    const COUNT: usize = 720_000_001;
    let mut codes = vec![0; DType::F6E2M3.byte_len(COUNT).unwrap()];
    *codes.last_mut().unwrap() = 0x1F;
    let x = TensorView::from_bytes(DType::F6E2M3, &codes, &[COUNT]).unwrap();
    let y = narrowcast::cast(&x, DType::F4E2M1, CastOptions::new()).unwrap();
    assert_eq!((y.as_bytes().len(), y.as_bytes().last()), (360_000_001, Some(&0x7)));
}

/// Prints G elements/s for both backends, on 128 Ki elements.
#[unsafe(no_mangle)]
pub extern "C" fn bench() {
    const COUNT: usize = 1 << 17;
    let x: Vec<f32> = (0..COUNT).map(|index| (index as f32).sin()).collect();
    let (mut codes, mut halves) = (vec![F8E4M3Fn::MIN; COUNT], vec![f16::ZERO; COUNT]);
    let (mut wide, brains) = (x.clone(), x.iter().copied().map(bf16::from_f32).collect::<Vec<_>>());
    compare("f32 to E4M3FN", COUNT, |context| context.cast_slice(&x, &mut codes).is_ok());
    compare("E4M3FN to f32", COUNT, |context| context.cast_slice(&codes, &mut wide).is_ok());
    compare("f32 to f16", COUNT, |context| context.cast_slice(&x, &mut halves).is_ok());
    compare("f16 to f32", COUNT, |context| context.cast_slice(&halves, &mut wide).is_ok());
    compare("f32 max", COUNT, |context| black_box(context.reduce_max_slice(&x)).is_ok());
    compare("bf16 max", COUNT, |context| black_box(context.reduce_max_slice(&brains)).is_ok());
}

fn compare(name: &str, count: usize, mut work: impl FnMut(&Context) -> bool) {
    let mut fastest = [f64::MAX; 2];
    for _ in 0..50 {
        for (backend, fastest) in [Backend::SCALAR, Backend::best()].into_iter().zip(&mut fastest) {
            let start = milliseconds();
            assert!(work(&backend.into()));
            *fastest = fastest.min(milliseconds() - start);
        }
    }
    let [scalar, simd] = fastest.map(|milliseconds| count as f64 / milliseconds / 1e6);
    say(&format!("{name:14} scalar {scalar:.3}  baseline {simd:.2}  ratio {:.0}", simd / scalar));
}
