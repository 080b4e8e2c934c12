//! Compares a backend with the scalar reference. Checked mode, the self-test, the tests and the
//! fuzzers all come through here.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ops::Range;

use narrowcast_scalar::read_code;
use narrowcast_types::{DType, Error, Mismatch, Output, Storage};

use crate::Backend;

/// What is being computed.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    /// ONNX's name for the operator.
    pub operator: &'static str,
    /// The input's type.
    pub input: DType,
}

/// One result from two backends.
#[derive(Debug)]
pub struct Results {
    backend: Backend,
    /// The bytes that the backend gave.
    pub actual: Vec<u8>,
    expected: Vec<u8>,
}

impl Results {
    /// Has `compute` fill so many `bytes` on `backend`, and again on the reference.
    pub fn of(
        backend: Backend,
        bytes: usize,
        compute: &mut dyn FnMut(Backend, Output<'_>) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let mut run = |backend, filler| {
            let mut result = Vec::new();
            result.try_reserve_exact(bytes).map_err(|_| Error::OutOfMemory { bytes })?;
            result.resize(bytes, filler);
            compute(backend, Output::new(&mut result)).map(|()| result)
        };
        // With different fillers, a byte that neither run writes shows as a difference too.
        Ok(Self { backend, actual: run(backend, 0xAA)?, expected: run(Backend::SCALAR, 0x55)? })
    }

    /// Reports the first difference in the bytes `range`, which hold one tensor that is stored as `output`.
    pub fn compare(&self, call: Call, output: Storage, range: Range<usize>) -> Result<(), Error> {
        let (expected, actual) = (&self.expected[range.clone()], &self.actual[range]);
        if actual == expected {
            return Ok(());
        }
        let (index, bits) = first_difference(expected, actual, output);
        let types = [call.input, output.dtype()];
        Err(Error::Mismatch(Box::new(Mismatch::new(self.backend.name(), call.operator, types, index, bits))))
    }
}

/// Runs `compute` on `backend` and on the reference, and compares the `fields` of the results. A difference is indexed
/// by the field.
pub fn fields_against_scalar<T: Copy, const N: usize>(
    backend: Backend,
    Call { operator, input }: Call,
    fields: fn(T) -> [u64; N],
    compute: &dyn Fn(Backend) -> Result<T, Error>,
) -> Result<T, Error> {
    let result = compute(backend)?;
    let (actual, expected) = (fields(result), fields(compute(Backend::SCALAR)?));
    let Some(index) = actual.iter().zip(&expected).position(|(a, b)| a != b) else { return Ok(result) };
    let bits = [expected[index].into(), actual[index].into()];
    Err(Error::Mismatch(Box::new(Mismatch::new(backend.name(), operator, [input, DType::U64], index, bits))))
}

/// The element that holds the first differing bit, and its bits on both sides.
fn first_difference(expected: &[u8], actual: &[u8], storage: Storage) -> (usize, [u128; 2]) {
    let byte = expected.iter().zip(actual).take_while(|(a, b)| a == b).count();
    let bit = 8 * byte as u64 + u64::from((expected[byte] ^ actual[byte]).trailing_zeros());
    let index = (bit / storage.bits() as u64) as usize;
    let bits = |bytes: &[u8]| {
        // Eight elements start on a byte. Padding lets spare bits be read as one more element.
        let group = &bytes[index / 8 * storage.bits()..];
        let mut padded = [0; 128];
        let len = group.len().min(padded.len());
        padded[..len].copy_from_slice(&group[..len]);
        match storage.bits() {
            128 => u128::from_le_bytes(padded.as_chunks().0[index % 8]),
            _ => read_code(&padded, storage, index % 8).into(),
        }
    };
    (index, [bits(expected), bits(actual)])
}
