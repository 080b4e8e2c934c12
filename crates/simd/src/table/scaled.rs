//! Quantizing and dequantizing, between f32, f16 or bf16 and every type of code.

use narrowcast_types::{DType, Encoding, Factors};

use super::Table;
use crate::codecs::Step;
use crate::codecs::decode::{ByLookup, ByNibble, ByShifts, Decode, Decoder};
use crate::codecs::formats::*;
use crate::codecs::integer::{Codes, Resize};
use crate::codecs::numeric::IntToFloat;
use crate::codecs::scaled::{Dequantize, QuantizeToFloat, QuantizeToInt};
use crate::codecs::wide_float::*;
use crate::isa::{Isa, WideLookup};
use crate::scaled::by_palette::{self, PaletteKernel};
use crate::scaled::general::run_scaled;
use crate::scaled::{ScaledKernel, by_exponent};

const VALUE_TYPES: [DType; 3] = [DType::F32, DType::F16, DType::BF16];

type SameF32 = Resize<u32, u32>;

impl Table {
    /// The kernel that quantizes f32, f16 or bf16 to a small float or to an integer of up to 16 bits.
    pub fn quantize(
        &self,
        from: DType,
        to: DType,
        factors: &Factors<'_>,
        encoding: Encoding,
    ) -> Option<ScaledKernel> {
        let shortcut = self.by_exponent[to as usize];
        if shortcut.is_some() && from == DType::BF16 && by_exponent::suits(factors, encoding) {
            return shortcut;
        }
        self.quantize[to as usize][VALUE_TYPES.iter().position(|&dtype| dtype == from)?]
    }

    /// The kernel for the other way, which also takes i32.
    pub fn dequantize(&self, from: DType, to: DType) -> Option<ScaledKernel> {
        self.dequantize[from as usize][VALUE_TYPES.iter().position(|&dtype| dtype == to)?]
    }

    /// The kernel that dequantizes by palettes, where there is one.
    pub fn by_palette(&self, from: DType, to: DType) -> Option<PaletteKernel> {
        // Products often leave the normal range of f16, so it takes only the codes that are in the palette.
        self.by_palette[from as usize].filter(|_| to == DType::BF16 || (to == DType::F16 && from.bits() == 4))
    }

    pub(super) const fn add_scaled<S: Isa>(&mut self) {
        self.add_float_codes::<S, ByShifts, F8E4M3Fn>();
        self.add_float_codes::<S, ByShifts, F8E4M3Fnuz>();
        self.add_float_codes::<S, ByShifts, F8E5M2>();
        self.add_float_codes::<S, ByShifts, F8E5M2Fnuz>();
        self.add_float_codes::<S, ByShifts, F6E2M3>();
        self.add_float_codes::<S, ByShifts, F6E3M2>();
        self.add_float_codes::<S, ByNibble, F4E2M1>();

        self.add_int_quantizers::<S, Resize<u16, u16>>([DType::I16, DType::U16]);
        self.add_int_quantizers::<S, Codes<8>>([DType::I8, DType::U8]);
        self.add_int_quantizers::<S, Codes<4>>([DType::I4, DType::U4]);
        self.add_int_quantizers::<S, Codes<2>>([DType::I2, DType::U2]);

        self.add_dequantizers::<S, IntToFloat<i32, f32>>(DType::I32);
        self.add_dequantizers::<S, IntToFloat<i16, f32>>(DType::I16);
        self.add_dequantizers::<S, IntToFloat<u16, f32>>(DType::U16);
        self.add_dequantizers::<S, IntToFloat<i8, f32>>(DType::I8);
        self.add_dequantizers::<S, IntToFloat<u8, f32>>(DType::U8);
        self.add_decoding_dequantizers::<S, ByNibble, I4>();
        self.add_decoding_dequantizers::<S, ByNibble, U4>();
        self.add_decoding_dequantizers::<S, ByNibble, I2>();
        self.add_decoding_dequantizers::<S, ByNibble, U2>();

        if S::FAST_SHUFFLES {
            self.add_palettes::<S, F8E4M3Fn>(&[DType::F8E4M3Fn]);
            self.add_palettes::<S, F6E2M3>(&[DType::F6E2M3]);
            self.add_palettes::<S, F6E3M2>(&[DType::F6E3M2]);
            self.add_palettes::<S, F4E2M1>(&[DType::F4E2M1, DType::I4, DType::U4]);
        }
    }

    /// The kernel for `F` also serves others of its width that need nothing but the palette.
    const fn add_palettes<S: Isa, F: Format>(&mut self, mut codes: &[DType]) {
        while let [dtype, rest @ ..] = codes {
            self.by_palette[*dtype as usize] = Some(by_palette::dequantize::<S, F>);
            codes = rest;
        }
    }

    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub(super) const fn add_wide_dequantizers<S: WideLookup>(&mut self) {
        self.add_decoding_dequantizers::<S, ByLookup, F8E4M3Fn>();
        self.add_decoding_dequantizers::<S, ByLookup, F8E4M3Fnuz>();
        self.add_decoding_dequantizers::<S, ByLookup, F8E5M2>();
        self.add_decoding_dequantizers::<S, ByLookup, F8E5M2Fnuz>();
        self.add_decoding_dequantizers::<S, ByLookup, F6E2M3>();
        self.add_decoding_dequantizers::<S, ByLookup, F6E3M2>();
    }

    const fn add_float_codes<S: Isa, By: Decoder<S>, F: Format>(&mut self) {
        self.quantize[F::DTYPE as usize] = [
            Some(run_scaled::<S, QuantizeToFloat<SameF32, F>>),
            Some(run_scaled::<S, QuantizeToFloat<F16ToF32, F>>),
            Some(run_scaled::<S, QuantizeToFloat<Bf16ToF32, F>>),
        ];
        self.by_exponent[F::DTYPE as usize] = Some(by_exponent::quantize::<S, F>);
        self.add_decoding_dequantizers::<S, By, F>();
    }

    const fn add_int_quantizers<S: Isa, C: Step<S>>(&mut self, [signed, unsigned]: [DType; 2]) {
        self.quantize[signed as usize] = [
            Some(run_scaled::<S, QuantizeToInt<SameF32, C>>),
            Some(run_scaled::<S, QuantizeToInt<F16ToF32, C>>),
            Some(run_scaled::<S, QuantizeToInt<Bf16ToF32, C>>),
        ];
        self.quantize[unsigned as usize] = self.quantize[signed as usize];
    }

    const fn add_decoding_dequantizers<S: Isa, By: Decoder<S>, F: Format>(&mut self) {
        self.add_dequantizers::<S, Decode<By, F, BF16, u32>>(F::DTYPE);
    }

    const fn add_dequantizers<S: Isa, W: Step<S>>(&mut self, from: DType) {
        self.dequantize[from as usize] = [
            Some(run_scaled::<S, Dequantize<W, SameF32>>),
            Some(run_scaled::<S, Dequantize<W, F32ToF16>>),
            Some(run_scaled::<S, Dequantize<W, F32ToBf16<false>>>),
        ];
    }
}
