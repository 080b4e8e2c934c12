//! Runs an elementwise kernel on every other element, such as one channel of a stereo signal, where it lies.
//!
//! Other strided inputs are first copied to a tile. For the lightest kernels, that copy takes longer than they do.

use narrowcast_types::{Output, Rows};

use super::packing::Packing;
use super::{Reader, enter};
use crate::block::Block;
use crate::codecs::width::OutputOf;
use crate::codecs::{Attributes, Step};
use crate::isa::Isa;
use crate::lane::Lane;
use crate::vector::Vector;

/// Takes rows of one element, and unpacked room for their results. It returns how many of the first it has mapped.
pub(super) type EveryOther = fn(&Rows<'_>, Output<'_>, Attributes, Reader) -> usize;

pub(super) fn map<S: Isa, K: Step>(
    rows: &Rows<'_>,
    mut dst: Output<'_>,
    attributes: Attributes,
    reader: Reader,
) -> usize {
    assert!(K::IN_BITS == K::In::BITS);
    assert!(rows.width == K::In::BYTES && rows.stride == 2 * K::In::BYTES as isize);
    assert!(dst.len() == rows.count * K::Out::BYTES);
    // Each element is loaded with the gap after it, which the last of a buffer may lack.
    let (src, dst, count) =
        (rows.address(0), dst.as_mut_ptr(), rows.count.min(rows.bytes_to_end() / (2 * K::In::BYTES)));
    let Some(last) = count.checked_sub(S::BYTES) else { return 0 };
    enter(
        #[inline(always)]
        move |isa: S| {
            let (pair, output) = (2 * K::In::BYTES, Packing::<OutputOf<K>>::new(false));
            // The last block overlaps the one before it.
            for first in (0..count).step_by(S::BYTES).map(|first| first.min(last)) {
                let src = src.wrapping_add(first * pair);
                reader.fetch(src, S::BYTES * pair);
                let block = Block::from_fn(
                    #[inline(always)]
                    // SAFETY: the block's elements and their gaps lie in the buffer, which is mapped.
                    |index| unsafe { load::<S, K::In>(isa, src.add(2 * index * S::BYTES)) },
                );
                let results = output.encode(K::apply(block, attributes));
                // SAFETY: there is room for the results of all the rows.
                unsafe { output.store(results, dst.add(output.bytes(first)), false) };
            }
            count
        },
    )
}

/// # Safety
/// Two registers' worth of bytes at `from` are mapped for reading.
#[inline(always)]
unsafe fn load<S: Isa, T: Lane>(isa: S, from: *const u8) -> Vector<S, T> {
    // SAFETY: as the caller promises.
    let loaded = unsafe { isa.load_among_gaps(from).zip(isa.load_among_gaps(from.add(S::BYTES))) };
    let (front, back) = loaded.expect("only the baseline cannot, and it has no such loop");
    Vector::new(isa, isa.unzip_mixed(front, back, T::BYTES)[0]).unmix(2)
}
