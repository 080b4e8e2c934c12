//! DLPack's codes for element types.

use narrowcast::DType::{self, *};

/// Each `DLDataTypeCode`, with the types that share it and differ in their bits.
const CODES: &[(u8, &[DType])] = &[
    (0, &[I2, I4, I8, I16, I32, I64]),
    (1, &[U2, U4, U8, U16, U32, U64]),
    (2, &[F16, F32, F64]),
    (4, &[BF16]),
    (5, &[Complex64, Complex128]),
    (6, &[Bool]),
    (10, &[F8E4M3Fn]),
    (11, &[F8E4M3Fnuz]),
    (12, &[F8E5M2]),
    (13, &[F8E5M2Fnuz]),
    (14, &[F8E8M0]),
    (15, &[F6E2M3]),
    (16, &[F6E3M2]),
    (17, &[F4E2M1]),
];

/// The type that has this code and this many bits.
pub fn dtype(code: u8, bits: u8) -> Option<DType> {
    let (_, types) = CODES.iter().find(|(known, _)| *known == code)?;
    types.iter().copied().find(|dtype| dtype.bits() == usize::from(bits))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The types that DLPack cannot describe.
    const WITHOUT_CODE: &[DType] = &[String];

    #[test]
    fn every_type_has_one_code() {
        for wanted in DType::all() {
            let codes = (0..=u8::MAX).filter(|&code| dtype(code, wanted.bits() as u8) == Some(wanted));
            let expected = usize::from(!WITHOUT_CODE.contains(&wanted));
            assert_eq!(codes.count(), expected, "{wanted} belongs in either CODES or WITHOUT_CODE");
        }
    }
}
