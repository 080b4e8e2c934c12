//! The second half of dequantizing, which all formats share: from codes and their factors to values.

use narrowcast_simd::block::Block;
use narrowcast_simd::codecs::width::{Bits, OutputOf};
use narrowcast_simd::codecs::{Attributes, Step};
use narrowcast_simd::driver::{Groups, IndexedRun, Traffic, enter};
use narrowcast_simd::isa::Isa;
use narrowcast_simd::transposed::lanes;
use narrowcast_types::{DType, Output, Run, Storage};

use crate::Unpacked;
use crate::arithmetic::to_float;

/// `N` rounds f32 to the type `to`.
pub fn values<'o, S: Isa, N: Step>(
    parts: &Unpacked,
    sub_len: usize,
    (dst, to): (Output<'o>, DType),
    traffic: &Traffic<'o>,
) {
    let (to, [scales, subtracted]) = (Storage::onnx(to), &parts.factors);
    let count = dst.len() / to.size();
    let run = Run { src: &parts.codes[..count], from: Storage::onnx(DType::I8), dst, to, count };
    enter(
        #[inline(always)]
        move |isa: S| {
            IndexedRun::<S, Bits<i8, 8>, OutputOf<N>>::new(isa, run, traffic).map_groups(
                Groups::new([scales, subtracted], sub_len),
                #[inline(always)]
                |codes, shared| {
                    let codes = codes.resize::<i32>();
                    let values = Block::from_fn(
                        #[inline(always)]
                        |index| {
                            to_float(codes.get(index)) * shared.of(0, index * lanes::<S>())
                                - shared.of(1, index * lanes::<S>())
                        },
                    );
                    N::apply(values.cast(), Attributes::default())
                },
            );
        },
    );
}
