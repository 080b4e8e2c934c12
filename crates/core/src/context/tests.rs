//! Backends with a planted fault, which checked mode and the self-test must catch.

use std::string::ToString;

use crate::*;

fn mismatch<T>(result: Result<T>) -> (&'static str, DType, DType, usize, u128, u128) {
    let Err(Error::Mismatch(found)) = result else { panic!("the fault was not caught") };
    (found.operator, found.input, found.output, found.index, found.expected, found.actual)
}

fn checked(fault: &'static str) -> Context {
    Context::from(Backend(Backend::best().0.with_fault(fault))).with_checked(true)
}

#[test]
fn checked_mode_reports_a_wrong_cast_and_leaves_the_output_alone() {
    let (x, mut y) = ([1.0f32, 2.0, 1000.0, -1000.0], [F8E4M3Fn::from_bits(9); 4]);
    let error = checked("Cast").cast_slice(&x, &mut y).unwrap_err();
    assert_eq!(
        error.to_string(),
        std::format!(
            "Cast from float32 to float8_e4m3fn differs at index 2: backend {} gave 0x7F, scalar gave 0x7E",
            Backend::best()
        )
    );
    assert_eq!(y.map(F8E4M3Fn::to_bits), [9; 4]);
    // Unchecked, the same call goes through: the fault is real.
    assert_eq!(checked("Cast").with_checked(false).cast_slice(&x, &mut y).unwrap()[2].to_bits(), 0x7F);
}

#[test]
fn checked_mode_reports_the_other_operators() {
    let values = [1.0f32, 0.0, f32::NEG_INFINITY, 2.0];
    let x = TensorView::new(&values, &[2, 2]).unwrap();
    let (f32_, minus_inf) = (DType::F32, 0xFF80_0000);

    let found = mismatch(checked("IsInf").is_inf_mask(&x, IsInfOptions::new()));
    assert_eq!(found, ("IsInf", f32_, DType::Bool, 2, 1, 0));
    let found = mismatch(checked("ReduceMax").reduce_max(&x, &[1], ReduceOptions::new()));
    assert_eq!(found, ("ReduceMax", f32_, f32_, 1, 0x4000_0000, minus_inf));
    let found = mismatch(checked("ArgMax").arg_max_slice(&[4u8, 9, 9]));
    assert_eq!(found, ("ArgMax", DType::U8, DType::U64, 0, 1, 2));
    let found = mismatch(checked("Stats").stats(&[f32::NAN][..].into()));
    assert_eq!(found, ("Stats", f32_, DType::U64, 0, 1, 0));
    let found = mismatch(checked("Difference").difference(&[1f32][..].into(), &[0f32][..].into()));
    assert_eq!(found, ("Difference", f32_, DType::U64, 1, 1f64.to_bits().into(), 0));
    let found =
        mismatch(checked("scale rule").quantize(&[7f32][..].into(), Scheme::MXFP4, QuantizeOptions::new()));
    assert_eq!(found, ("Quantize", f32_, DType::F8E8M0, 0, 127, 128));
    let (scale, zero) = ([1f32][..].into(), [5u8][..].into());
    let found = mismatch(checked("QuantizeLinear").quantize_linear(
        &x,
        &scale,
        Some(&zero),
        QuantizeLinearOptions::new(),
    ));
    assert_eq!(found, ("QuantizeLinear", f32_, DType::U8, 0, 6, 1));
    let ramp: [f32; 32] = core::array::from_fn(|index| (index * index) as f32);
    let (ramp, format) = (TensorView::from(&ramp[..]), GgufFormat::Q4_0);
    let found = mismatch(checked("QuantizeGguf").quantize_gguf(&ramp, format, Some(&ramp)));
    assert_eq!((found.0, found.1, found.2), ("QuantizeGguf", f32_, DType::U8));
    let w = prepare(
        &quantize(&ramp.as_strided(&[1, 32], &[32, 1], 0).unwrap(), format.into(), QuantizeOptions::new())
            .unwrap()
            .view(),
    );
    let found = mismatch(checked("Linear").linear(
        &ramp,
        &w.unwrap(),
        None,
        LinearOptions::new().activations(Activations::Int8),
    ));
    assert_eq!((found.0, found.1, found.2), ("Linear", f32_, f32_));
    let found = mismatch(checked("Pack").pack_codes(&[5u8][..].into(), PackOptions::new().bits(Some(3))));
    assert_eq!(found, ("Pack", DType::U8, DType::U8, 0, 5, 0));
    let by_column = SplitOptions::new().axis(1);
    let found = mismatch(checked("copy").split_to_sequence_owned(&x, Split::Ones, by_column));
    assert_eq!(found, ("SplitToSequence", f32_, f32_, 0, 0x3F80_0000, 0));
    // The index counts on through the parts.
    let x = TensorView::new(&[0u8, 0, 0, 7], &[2, 2]).unwrap();
    let found = mismatch(checked("copy").split_to_sequence_owned(&x, Split::Ones, by_column));
    assert_eq!(found, ("SplitToSequence", DType::U8, DType::U8, 3, 7, 0));
}

#[test]
fn checked_mode_reports_the_factors_that_come_before_the_kernels() {
    let ramp: [f32; 32] = core::array::from_fn(|index| (index * index) as f32 - 300.0);
    let (x, options) = (&TensorView::from(&ramp[..]), QuantizeOptions::new());
    assert_eq!(
        mismatch(checked("DynamicQuantizeLinear").dynamic_quantize_linear(x)).0,
        "DynamicQuantizeLinear"
    );
    for options in [options, options.tensor_amax(Some(900.0))] {
        assert_eq!(mismatch(checked("tensor scale").quantize(x, Scheme::NVFP4, options)).0, "Quantize");
    }
    let ones = TensorView::from(&[1f32; 32][..]);
    assert_eq!(
        mismatch(checked("row spreads").quantize_gguf(x, GgufFormat::Q4_0, Some(&ones))).0,
        "QuantizeGguf"
    );
}

#[test]
fn the_self_test_catches_each_fault() {
    assert_eq!(self_test(), Ok(()));
    for (fault, operator) in [
        ("Cast", "Cast"),
        ("IsInf", "IsInf"),
        ("ReduceMax", "ReduceMax"),
        ("ArgMax", "ArgMax"),
        ("stochastic rounding", "Cast"),
        ("Stats", "Stats"),
        ("Difference", "Difference"),
        ("QuantizeLinear", "QuantizeLinear"),
        ("scale rule", "Quantize"),
        ("QuantizeGguf", "QuantizeGguf"),
        ("row spreads", "QuantizeGguf"),
        ("tensor scale", "Quantize"),
        ("DynamicQuantizeLinear", "DynamicQuantizeLinear"),
        ("Linear", "Linear"),
        ("Pack", "Pack"),
        ("Unpack", "Unpack"),
        ("copy", "SplitToSequence"),
    ] {
        let (found, .., expected, actual) =
            mismatch(narrowcast_dispatch::self_test(checked(fault).backend().0));
        assert_eq!(found, operator);
        assert_ne!(expected, actual);
    }
}

#[test]
fn a_panic_in_a_job_reaches_the_caller_even_if_the_executor_swallows_it() {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    struct Swallowing;

    impl Executor for Swallowing {
        fn threads(&self) -> usize {
            8
        }

        // Each job that unwound would lose one piece, so enough of them leave none for the caller to trip over.
        fn run(&self, count: usize, job: &(dyn Fn(usize) + Sync)) {
            (0..100 * count).for_each(|index| _ = catch_unwind(AssertUnwindSafe(|| job(index % count))));
        }
    }

    let context = checked("panic").with_checked(false).with_borrowed_executor(&Swallowing);
    let x = std::vec![1f32; 1 << 20];
    let panic =
        catch_unwind(AssertUnwindSafe(|| context.cast(&x[..].into(), DType::F64, CastOptions::new())));
    assert_eq!(panic.unwrap_err().downcast_ref(), Some(&"a planted panic"));
}
