//! IsInf and IsNaN, for the types that have such values.

use super::Table;
use crate::codecs::formats::*;
use crate::codecs::predicate::{IsInf, IsNan};
use crate::driver::MapKernel;
use crate::isa::Isa;
use crate::lane::Lane;

impl Table {
    pub(super) const fn add_predicates<S: Isa>(&mut self) {
        self.add_ieee::<S, F64, i64>();
        self.add_ieee::<S, F32, i32>();
        self.add_ieee::<S, F16, i16>();
        self.add_ieee::<S, BF16, i16>();
        self.add_ieee::<S, F8E5M2, i8>();
        self.add_is_nan::<S, F8E4M3Fn, i8>();
        self.add_is_nan::<S, F8E4M3Fnuz, i8>();
        self.add_is_nan::<S, F8E5M2Fnuz, i8>();
        self.add_is_nan::<S, F8E8M0, i8>();
    }

    const fn add_ieee<S: Isa, F: Format, T: Lane>(&mut self) {
        self.is_inf[F::DTYPE as usize] = Some(MapKernel::of::<S, IsInf<F, T::Unsigned>>());
        self.add_is_nan::<S, F, T>();
    }

    const fn add_is_nan<S: Isa, F: Format, T: Lane>(&mut self) {
        self.is_nan[F::DTYPE as usize] = Some(MapKernel::of::<S, IsNan<F, T>>());
    }
}
