//! The one list of fused casts. Every other pair is two of these, through f32, bf16 or i8.
//!
//! A pair is here if another pair needs it as a stage, or if it is common and so cheap that staging
//! would show. Entries with the same steps share their code.

use narrowcast_types::DType;

use super::Table;
use crate::codecs::Step;
use crate::codecs::decode::{ByLookup, ByNibble, ByShifts, Decode, Decoder};
use crate::codecs::encode::Encode;
use crate::codecs::formats::*;
use crate::codecs::integer::{Codes, Extend, Resize, Truth};
use crate::codecs::numeric::{FloatToInt, FloatToLowBits, IntToFloat, IntToOdd, LongToF32};
use crate::codecs::power_of_two::{Bf16ToE8M0, E8M0ToBf16};
use crate::codecs::predicate::{AlwaysTrue, NonZero};
use crate::codecs::wide_float::*;
use crate::driver::MapKernel;
use crate::isa::{Isa, WideLookup};
use crate::lane::Lane;

const FOUR_BITS: [DType; 2] = [DType::I4, DType::U4];
const TWO_BITS: [DType; 2] = [DType::I2, DType::U2];

impl Table {
    pub(super) const fn add_casts<S: Isa>(&mut self) {
        self.add_wide_floats::<S>();

        self.add_small_float::<S, F8E4M3Fn>();
        self.add_small_float::<S, F8E4M3Fnuz>();
        self.add_small_float::<S, F8E5M2>();
        self.add_small_float::<S, F8E5M2Fnuz>();
        self.add_small_float::<S, F6E2M3>();
        self.add_small_float::<S, F6E3M2>();
        self.add_six_bit_packing::<S>();
        self.add_encoders::<S, F4E2M1>();
        self.add_decoders::<S, ByNibble, F4E2M1>();
        self.fuse::<S, Codes<4>>(DType::F4E2M1, DType::F4E2M1);

        self.fuse::<S, Bf16ToE8M0>(DType::BF16, DType::F8E8M0);
        self.fuse::<S, (F32ToOddBf16, Bf16ToE8M0)>(DType::F32, DType::F8E8M0);
        self.fuse::<S, E8M0ToBf16>(DType::F8E8M0, DType::BF16);
        self.fuse::<S, (E8M0ToBf16, Bf16ToF32)>(DType::F8E8M0, DType::F32);

        self.add_integer::<S, i8>();
        self.add_integer::<S, u8>();
        self.add_integer::<S, i16>();
        self.add_integer::<S, u16>();
        self.add_integer::<S, i32>();
        self.add_integer::<S, u32>();
        self.add_integer::<S, i64>();
        self.add_integer::<S, u64>();
        self.add_wide_integers::<S, i32, i64>();
        self.add_wide_integers::<S, u32, u64>();
        self.add_sub_byte_integer::<S, I4, 4>();
        self.add_sub_byte_integer::<S, U4, 4>();
        self.add_sub_byte_integer::<S, I2, 2>();
        self.add_sub_byte_integer::<S, U2, 2>();
        self.add_bool::<S>();
    }

    const fn fuse<S: Isa, K: Step<S>>(&mut self, from: DType, to: DType) {
        assert!(K::IN_BITS as usize == from.bits() && K::OUT_BITS as usize == to.bits());
        self.casts[from as usize][to as usize] = Some(MapKernel::of::<S, K>());
    }

    /// To a signed type and its unsigned twin, which get the same bits.
    const fn fuse_twins<S: Isa, K: Step<S>>(&mut self, from: DType, [signed, unsigned]: [DType; 2]) {
        self.fuse::<S, K>(from, signed);
        self.fuse::<S, K>(from, unsigned);
    }

    const fn add_wide_floats<S: Isa>(&mut self) {
        self.fuse::<S, F64ToF32>(DType::F64, DType::F32);
        self.fuse::<S, F32ToF64>(DType::F32, DType::F64);
        self.fuse::<S, F32ToF16>(DType::F32, DType::F16);
        self.fuse::<S, F16ToF32>(DType::F16, DType::F32);
        self.fuse::<S, F32ToBf16>(DType::F32, DType::BF16);
        self.fuse::<S, Bf16ToF32>(DType::BF16, DType::F32);
        self.fuse::<S, (Bf16ToF32, F32ToF16)>(DType::BF16, DType::F16);
        self.fuse::<S, (F16ToF32, F32ToBf16)>(DType::F16, DType::BF16);
        self.to_odd_f32[DType::F64 as usize] = Some(MapKernel::of::<S, (F64ToOdd, F64ToF32)>());
    }

    const fn add_small_float<S: Isa, F: Format>(&mut self) {
        self.add_encoders::<S, F>();
        self.add_decoders::<S, ByShifts, F>();
    }

    const fn add_encoders<S: Isa, F: Format>(&mut self) {
        self.fuse::<S, Encode<F16, F>>(DType::F16, F::DTYPE);
        self.fuse::<S, Encode<BF16, F>>(DType::BF16, F::DTYPE);
        self.fuse::<S, (F32ToOddBf16, Encode<BF16, F>)>(DType::F32, F::DTYPE);
    }

    const fn add_decoders<S: Isa, By: Decoder<S>, F: Format>(&mut self) {
        self.fuse::<S, Decode<By, F, F16, u16>>(F::DTYPE, DType::F16);
        self.fuse::<S, Decode<By, F, BF16, u16>>(F::DTYPE, DType::BF16);
        self.fuse::<S, Decode<By, F, BF16, u32>>(F::DTYPE, DType::F32);
    }

    pub(super) const fn add_six_bit_packing<S: Isa>(&mut self) {
        self.fuse::<S, Codes<6>>(DType::F6E2M3, DType::F6E2M3);
        self.fuse::<S, Codes<6>>(DType::F6E3M2, DType::F6E3M2);
    }

    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub(super) const fn add_wide_lookups<S: WideLookup>(&mut self) {
        self.add_decoders::<S, ByLookup, F8E4M3Fn>();
        self.add_decoders::<S, ByLookup, F8E4M3Fnuz>();
        self.add_decoders::<S, ByLookup, F8E5M2>();
        self.add_decoders::<S, ByLookup, F8E5M2Fnuz>();
        self.add_decoders::<S, ByLookup, F6E2M3>();
        self.add_decoders::<S, ByLookup, F6E3M2>();
    }

    const fn add_integer<S: Isa, I: Lane>(&mut self) {
        self.add_resize::<S, I, i8>();
        self.add_resize::<S, I, i16>();
        self.add_resize::<S, I, i32>();
        self.add_resize::<S, I, i64>();
        self.fuse::<S, NonZero<I::Unsigned, false>>(I::TYPE, DType::Bool);
        self.fuse::<S, IntToFloat<I, f64>>(I::TYPE, DType::F64);
        self.fuse::<S, FloatToInt<f64, I>>(DType::F64, I::TYPE);
        if I::BYTES < 8 {
            self.fuse::<S, IntToFloat<I, f32>>(I::TYPE, DType::F32);
            self.fuse::<S, FloatToInt<f32, I>>(DType::F32, I::TYPE);
        }
    }

    /// The integers that f32 cannot hold.
    const fn add_wide_integers<S: Isa, I32: Lane, I64: Lane>(&mut self) {
        type OddF64<I> = (IntToOdd<I>, IntToFloat<I, f64>);
        self.fuse::<S, (Bf16ToF32, FloatToInt<f32, I32>)>(DType::BF16, I32::TYPE);
        self.fuse::<S, LongToF32<I64>>(I64::TYPE, DType::F32);
        self.fuse::<S, (F32ToF64, FloatToInt<f64, I64>)>(DType::F32, I64::TYPE);
        self.to_odd_f32[I64::TYPE as usize] = Some(MapKernel::of::<S, (OddF64<I64>, (F64ToOdd, F64ToF32))>());
        self.to_odd_f32[I32::TYPE as usize] =
            Some(MapKernel::of::<S, (IntToOdd<I32>, IntToFloat<I32, f32>)>());
    }

    /// From `I` to the signed `To` and to its unsigned twin, which get the same bits.
    const fn add_resize<S: Isa, I: Lane, To: Lane>(&mut self) {
        // Only widening depends on the source's sign. Equal widths are a copy, which needs no kernel.
        let kernel = if To::BYTES > I::BYTES {
            Some(MapKernel::of::<S, Resize<I, To>>())
        } else if To::BYTES < I::BYTES {
            Some(MapKernel::of::<S, Resize<I::Unsigned, To>>())
        } else {
            None
        };
        self.casts[I::TYPE as usize][To::TYPE as usize] = kernel;
        self.casts[I::TYPE as usize][To::Unsigned::TYPE as usize] = kernel;
    }

    const fn add_sub_byte_integer<S: Isa, I: Format, const BITS: u32>(&mut self) {
        self.fuse_twins::<S, Codes<BITS>>(I::DTYPE, if BITS == 4 { FOUR_BITS } else { TWO_BITS });
        if BITS == 4 {
            self.fuse_twins::<S, (Codes<4>, Codes<2>)>(I::DTYPE, TWO_BITS);
        } else {
            self.fuse_twins::<S, (Extend<I>, Codes<4>)>(I::DTYPE, FOUR_BITS);
        }
        self.fuse::<S, (Codes<8>, Codes<BITS>)>(DType::I8, I::DTYPE);
        self.fuse::<S, (Codes<8>, Codes<BITS>)>(DType::U8, I::DTYPE);
        self.fuse::<S, (FloatToLowBits<f32>, Codes<BITS>)>(DType::F32, I::DTYPE);
        self.fuse::<S, (FloatToLowBits<f64>, Codes<BITS>)>(DType::F64, I::DTYPE);
        self.fuse_twins::<S, Extend<I>>(I::DTYPE, [DType::I8, DType::U8]);
        self.add_decoders::<S, ByNibble, I>();
        self.fuse::<S, (Truth, Codes<BITS>)>(DType::Bool, I::DTYPE);
        self.fuse::<S, (Codes<BITS>, Truth)>(I::DTYPE, DType::Bool);
    }

    const fn add_bool<S: Isa>(&mut self) {
        self.fuse::<S, NonZero<u64, true>>(DType::F64, DType::Bool);
        self.fuse::<S, NonZero<u32, true>>(DType::F32, DType::Bool);
        self.fuse::<S, NonZero<u16, true>>(DType::F16, DType::Bool);
        self.fuse::<S, NonZero<u16, true>>(DType::BF16, DType::Bool);
        self.fuse::<S, NonZero<u8, true>>(DType::F8E4M3Fn, DType::Bool);
        self.fuse::<S, NonZero<u8, true>>(DType::F8E5M2, DType::Bool);
        self.fuse::<S, Truth>(DType::F8E4M3Fnuz, DType::Bool);
        self.fuse::<S, Truth>(DType::F8E5M2Fnuz, DType::Bool);
        self.fuse::<S, AlwaysTrue>(DType::F8E8M0, DType::Bool);
        self.fuse::<S, Truth>(DType::Bool, DType::Bool);
        self.fuse_twins::<S, Truth>(DType::Bool, [DType::I8, DType::U8]);
        self.fuse_twins::<S, (Truth, Resize<u8, u16>)>(DType::Bool, [DType::I16, DType::U16]);
        self.fuse::<S, (Truth, IntToFloat<u8, f32>)>(DType::Bool, DType::F32);
    }
}
