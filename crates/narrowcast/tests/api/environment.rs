//! What a call takes from its surroundings: environment variables and floating-point controls.

use std::process::Command;

use narrowcast::{Backend, CastOptions, Context, DType};

/// Run by `report` in a process of its own, since the default context reads the environment once.
/// Whatever that says, a context that ignores it must work.
#[test]
#[ignore = "a helper"]
fn print_the_default_context() {
    match narrowcast::reduce_max_slice(&[1u8]).and_then(|_| Context::global()) {
        Ok(context) => println!("<{} {}>", context.backend(), context.is_checked()),
        Err(error) => println!("<{error}>"),
    }
    let context = Context::without_environment();
    assert_eq!((context.backend(), context.is_checked()), (Backend::best(), false));
    let copy = context.cast(&[7u8][..].into(), DType::F32, CastOptions::new()).unwrap();
    assert_eq!(copy.to_vec::<f32>(), Ok(vec![7.0]));
}

fn report(backend: &str, check: &str) -> String {
    let output = Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--nocapture", "print_the_default_context"])
        .envs([("NARROWCAST_BACKEND", backend), ("NARROWCAST_CHECK", check)])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().split(['<', '>']).nth(1).unwrap().into()
}

#[test]
fn variables_choose_the_backend_and_checking() {
    assert_eq!(report("", ""), format!("{} false", Backend::best()));
    for backend in Backend::available() {
        assert_eq!(report(backend.name(), "1"), format!("{backend} true"));
    }
    assert!(
        report("avx9000", "0").starts_with(r#"unknown backend "avx9000"; this CPU runs scalar, baseline"#)
    );
    assert_eq!(report("scalar", "yes"), r#"NARROWCAST_CHECK is "yes"; expected 0 or 1"#);
}

#[test]
fn the_self_test_passes() {
    assert_eq!(narrowcast::self_test(), Ok(()));
}

#[test]
#[cfg(target_arch = "x86_64")]
#[expect(unsafe_code, reason = "it plays a host that changes MXCSR")]
fn flush_to_zero_and_rounding_modes_change_nothing_and_are_left_alone() {
    use std::arch::asm;

    use narrowcast::{ReduceOptions, TensorView};

    use crate::support::*;

    fn swap_mxcsr(new: u32) -> u32 {
        let mut old = 0u32;
        // SAFETY: between the two swaps the test itself does no float arithmetic.
        unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const new) };
        old
    }

    let rng = &mut rng(7);
    let noise = random_bytes(rng, 8 * 512);
    let subnormals: Vec<f32> = (1..100).map(f32::from_bits).collect();
    let run_everything = |context: &Context| {
        let mut results =
            vec![context.reduce_max(&subnormals[..].into(), &[], ReduceOptions::new()).unwrap()];
        for from in numeric() {
            let x = TensorView::from_bytes(from, &noise[..from.byte_len(512).unwrap()], &[512]).unwrap();
            results.extend(numeric().map(|to| context.cast(&x, to, CastOptions::new()).unwrap()));
            let text = context.cast(&x, DType::String, CastOptions::new()).unwrap();
            results.push(context.cast(&text.view(), DType::F32, CastOptions::new()).unwrap());
        }
        results.iter().flat_map(|result| result.as_bytes().to_vec()).collect::<Vec<u8>>()
    };
    let expected = run_everything(&scalar());
    // Flush-to-zero with denormals-are-zero; rounding up; rounding toward zero; exceptions unmasked.
    for host in [0x9FC0, 0x5F80, 0x7F80, 0x0000] {
        for context in contexts() {
            let default = swap_mxcsr(host);
            let actual = run_everything(&context);
            assert_eq!(swap_mxcsr(default) & !0x3F, host);
            assert_same(&actual, &expected, |_| format!("{context:?} under {host:X}"));
        }
    }
}
