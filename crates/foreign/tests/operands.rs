//! Outputs that overlap or have gaps, also when memory is refused.

#![expect(unsafe_code, reason = "raw tensors and an allocator")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use narrowcast::{Backend, Context, DType, Error, Result, Split, SplitOptions};
use narrowcast_foreign::{Operands, RawTensor};

thread_local! {
    /// How many more requests this thread is granted.
    static GRANTS: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Refusing;

// SAFETY: it either refuses, or leaves the work to the system's allocator.
unsafe impl GlobalAlloc for Refusing {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let is_granted = GRANTS.replace(GRANTS.get().saturating_sub(1)) > 0;
        // SAFETY: as the caller promises.
        if is_granted { unsafe { System.alloc(layout) } } else { std::ptr::null_mut() }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Refusing = Refusing;

/// The first index, the length and the stride of a vector of bytes.
type Stretch = (usize, usize, isize);

fn locate(buffer: *mut u8, stretches: &[Stretch]) -> Vec<RawTensor> {
    let one = |&(first, len, stride): &Stretch| {
        RawTensor::new(buffer.wrapping_add(first), DType::U8, false, &[len], Some(&[stride])).unwrap()
    };
    stretches.iter().map(one).collect()
}

/// Splits one stretch of the bytes 0 to 7 into others. Gives the bytes afterwards, and the overlap found.
fn split(input: Stretch, outputs: &[Stretch]) -> Result<([u8; 8], Option<[usize; 2]>)> {
    let mut bytes = std::array::from_fn(|index| index as u8);
    let start = bytes.as_mut_ptr();
    let (inputs, places) = (locate(start, &[input]), locate(start, outputs));
    let lengths: Vec<i64> = outputs.iter().map(|output| output.1 as i64).collect();
    // SAFETY: the tests' stretches lie in `bytes`, which is not otherwise touched until the run is over.
    let operands = unsafe { Operands::new(&inputs, &places) }?;
    let (overlap, context) = (operands.overlap(), Context::from(Backend::SCALAR));
    operands.run(|xs, ys| {
        context.split_to_sequence_into(&xs[0], Split::Lengths(&lengths), SplitOptions::new(), ys)
    })?;
    Ok((bytes, overlap))
}

#[test]
fn outputs_get_what_the_input_held_before_the_call() {
    assert_eq!(split((0, 4, 1), &[(4, 4, 1)]), Ok(([0, 1, 2, 3, 0, 1, 2, 3], None)));
    assert_eq!(split((0, 4, 1), &[(3, 4, 1)]), Ok(([0, 1, 2, 0, 1, 2, 3, 7], Some([0, 1]))));
    assert_eq!(split((0, 8, 1), &[(7, 8, -1)]), Ok(([7, 6, 5, 4, 3, 2, 1, 0], Some([0, 1]))));
    assert_eq!(split((0, 4, 1), &[(4, 2, 2), (5, 2, 2)]), Ok(([0, 1, 2, 3, 0, 2, 1, 3], Some([1, 2]))));
    assert_eq!(split((0, 3, 1), &[(3, 1, 1), (1, 0, 1), (7, 2, -2)]), Ok(([0, 1, 2, 0, 4, 2, 6, 1], None)));
}

#[test]
fn every_refused_allocation_is_an_error() {
    let mut bytes = [0u8; 64];
    // The outputs interleave, so they need temporaries too.
    let (start, stretches) = (bytes.as_mut_ptr(), Vec::from_iter((0..12).map(|index| (2 * index, 2, 3))));
    let (inputs, outputs) = (locate(start, &[(60, 4, 1); 5]), locate(start, &stretches));
    let run_with = |grants| {
        GRANTS.set(grants);
        // SAFETY: the stretches lie in `bytes`, which is not otherwise touched.
        let result = unsafe { Operands::new(&inputs, &outputs) }.and_then(|all| all.run(|_, _| Ok(())));
        GRANTS.set(usize::MAX);
        result
    };
    let refusals: Vec<_> = (0..).map_while(|grants| run_with(grants).err()).collect();
    assert!(refusals.len() >= 5);
    assert!(refusals.iter().all(|error| matches!(error, Error::OutOfMemory { .. })), "{refusals:?}");
}
