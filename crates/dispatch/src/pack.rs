//! Pack and Unpack, on whole slabs that are not empty.

use alloc::vec::Vec;

use narrowcast_kernels_pack as kernels;
use narrowcast_scalar::packing as scalar;
use narrowcast_types::{DType, Error, Output, PackOptions, Packing, Slab, Storage};

use crate::self_test::Trial;
use crate::{Backend, Traffic};

impl Backend {
    /// Fills `dst` with words, and returns whether every code is below the radix. If not, the words are rubbish.
    pub fn pack<'o>(
        self,
        packing: &Packing,
        slab: Slab,
        src: &[u8],
        mut dst: Output<'o>,
        traffic: &Traffic<'o>,
    ) -> bool {
        let [codes, words] = packing.bytes(slab);
        assert!(src.len().is_multiple_of(codes) && dst.len() == src.len() / codes * words);
        match self.tier.zip(kernels::pack(packing, slab)) {
            Some(_) if self.has_fault("Pack") => {
                dst.fill(0);
                true
            }
            Some((tier, kernels)) => kernels.get(tier)(packing, slab, src, dst, traffic),
            None => scalar::pack(packing, slab, src, dst),
        }
    }

    /// Fills `dst` with codes, and returns whether the number of every group is in range. If not, the codes are rubbish.
    pub fn unpack<'o>(
        self,
        packing: &Packing,
        slab: Slab,
        src: &[u8],
        mut dst: Output<'o>,
        traffic: &Traffic<'o>,
    ) -> bool {
        let [codes, words] = packing.bytes(slab);
        assert!(src.len().is_multiple_of(words) && dst.len() == src.len() / words * codes);
        match self.tier.zip(kernels::unpack(packing, slab)) {
            Some(_) if self.has_fault("Unpack") => {
                dst.fill(0);
                true
            }
            Some((tier, kernels)) => kernels.get(tier)(packing, slab, src, dst, traffic),
            None => scalar::unpack(packing, slab, src, dst),
        }
    }
}

pub fn self_test(trial @ &Trial { src, from, .. }: &Trial<'_>) -> Result<(), Error> {
    const LEN: usize = 9 * 135;
    let (plain, bytes) = (PackOptions::new(), Storage::onnx(DType::U8));
    let forms = (1..=8).map(|bits| plain.bits(Some(bits))).chain([plain.radix(Some(3)).group_size(Some(5))]);
    // The type of the trial is that of the words.
    for packing in forms.filter_map(|options| Packing::new(options, from.dtype()).ok()) {
        let samples = src.iter().cycle().step_by(7).take(LEN);
        let codes = &Vec::from_iter(samples.map(|&byte| (u64::from(byte) % packing.radix) as u8));
        for slab in [Slab { codes: LEN / 3, inner: 1 }, Slab { codes: 9, inner: LEN / 9 }] {
            let [code_bytes, word_bytes] = packing.bytes(slab);
            let words = &mut alloc::vec![0; LEN / code_bytes * word_bytes];
            trial.compare("Pack", (bytes, words.len()), &|backend, dst| {
                backend.pack(&packing, slab, codes, dst, &Traffic::cached());
            })?;
            scalar::pack(&packing, slab, codes, Output::new(words));
            trial.compare("Unpack", (bytes, LEN), &|backend, dst| {
                backend.unpack(&packing, slab, words, dst, &Traffic::cached());
            })?;
        }
    }
    Ok(())
}
