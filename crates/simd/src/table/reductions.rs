//! Which order ranks each type.

use narrowcast_types::{DType, Extremum};

use super::Table;
use crate::codecs::formats::*;
use crate::isa::{FloatMaximum, Isa};
use crate::reduce::MaxKernels;
use crate::reduce::derived::{FnuzMagnitude, Magnitude, Reversed};
use crate::reduce::order::{AnyTrue, Fnuz, Ieee, Natural, Order, PatchedMax, Powers, SignMagnitude, SubByte};
use crate::reduce::survey::survey;

impl Table {
    pub(super) const fn add_orders<S: Isa>(&mut self) {
        self.add_byte_orders::<S>();
        self.rank::<S, Natural<i16>>(DType::I16);
        self.rank::<S, Natural<u16>>(DType::U16);
        self.rank::<S, Natural<i32>>(DType::I32);
        self.rank::<S, Natural<u32>>(DType::U32);
        self.rank::<S, Natural<i64>>(DType::I64);
        self.rank::<S, Natural<u64>>(DType::U64);
        self.rank::<S, SignMagnitude<F16, i16>>(DType::F16);
        self.rank::<S, SignMagnitude<BF16, i16>>(DType::BF16);
        self.rank::<S, PatchedMax<F32, f32>>(DType::F32);
        self.rank::<S, PatchedMax<F64, f64>>(DType::F64);

        self.add::<S, Reversed<Powers>>(Extremum::Min, DType::F8E8M0);
        self.add::<S, Natural<u8>>(Extremum::MaxAbs, DType::F8E8M0);
        self.add::<S, FnuzMagnitude>(Extremum::MaxAbs, DType::F8E4M3Fnuz);
        self.add::<S, FnuzMagnitude>(Extremum::MaxAbs, DType::F8E5M2Fnuz);
        self.add::<S, Magnitude<F8E4M3Fn, i8>>(Extremum::MaxAbs, DType::F8E4M3Fn);
        self.add::<S, Magnitude<F8E5M2, i8>>(Extremum::MaxAbs, DType::F8E5M2);
        self.add::<S, Magnitude<F16, i16>>(Extremum::MaxAbs, DType::F16);
        self.add::<S, Magnitude<BF16, i16>>(Extremum::MaxAbs, DType::BF16);
        self.add::<S, Magnitude<F32, i32>>(Extremum::MaxAbs, DType::F32);
        self.add::<S, Magnitude<F64, i64>>(Extremum::MaxAbs, DType::F64);
    }

    /// Where i32 has a maximum and f32 has no exact one, integer keys are the cheaper to compare.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub(super) const fn add_f32_as_integers<S: Isa>(&mut self) {
        self.rank::<S, SignMagnitude<F32, i32>>(DType::F32);
    }

    pub(super) const fn add_byte_orders<S: Isa>(&mut self) {
        self.rank::<S, AnyTrue>(DType::Bool);
        self.rank::<S, Natural<i8>>(DType::I8);
        self.rank::<S, Natural<u8>>(DType::U8);
        self.add::<S, Natural<u8>>(Extremum::Max, DType::F8E8M0);
        self.rank::<S, SignMagnitude<F8E4M3Fn, i8>>(DType::F8E4M3Fn);
        self.rank::<S, SignMagnitude<F8E5M2, i8>>(DType::F8E5M2);
        self.rank::<S, Fnuz>(DType::F8E4M3Fnuz);
        self.rank::<S, Fnuz>(DType::F8E5M2Fnuz);
    }

    #[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), allow(dead_code))]
    pub(super) const fn add_float_maximum<S: FloatMaximum>(&mut self) {
        self.rank::<S, Ieee<F32, f32>>(DType::F32);
        self.rank::<S, Ieee<F64, f64>>(DType::F64);
    }

    pub(super) const fn add_surveys<S: Isa>(&mut self) {
        self.add_survey::<S, SignMagnitude<F64, i64>, F64>();
        self.add_survey::<S, SignMagnitude<F32, i32>, F32>();
        self.add_survey::<S, SignMagnitude<F16, i16>, F16>();
        self.add_survey::<S, SignMagnitude<BF16, i16>, BF16>();
        self.add_survey::<S, SignMagnitude<F8E4M3Fn, i8>, F8E4M3Fn>();
        self.add_survey::<S, SignMagnitude<F8E5M2, i8>, F8E5M2>();
        self.add_survey::<S, Fnuz, F8E4M3Fnuz>();
        self.add_survey::<S, Fnuz, F8E5M2Fnuz>();
        self.add_survey::<S, Powers, F8E8M0>();
        self.add_survey::<S, SubByte, F6E2M3>();
        self.add_survey::<S, SubByte, F6E3M2>();
        self.add_survey::<S, SubByte, F4E2M1>();
    }

    const fn add_survey<S: Isa, O: Order<S>, F: Format>(&mut self) {
        self.surveys[F::DTYPE as usize] = Some(survey::<S, O, F>);
    }

    const fn rank<S: Isa, O: Order<S>>(&mut self, dtype: DType) {
        self.add::<S, O>(Extremum::Max, dtype);
        self.add::<S, Reversed<O>>(Extremum::Min, dtype);
    }

    const fn add<S: Isa, O: Order<S>>(&mut self, extremum: Extremum, dtype: DType) {
        self.max[extremum as usize][dtype as usize] = Some(MaxKernels::of::<S, O>());
    }
}
