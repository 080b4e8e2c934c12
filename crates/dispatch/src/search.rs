//! The search rule: tries a few scales on each group, and keeps the one that leaves the least squared error.

use narrowcast_kernels_scaled::blocks;
use narrowcast_scalar as scalar;
use narrowcast_simd::driver::Scratch;
use narrowcast_types::{BlockShape, DType, Error, Grouping, Output, Run, ScaleRule, Scheme, Storage};

use crate::groups::some_tensor_scale;
use crate::self_test::{COUNT, Trial};
use crate::{Backend, Traffic, conversion};

/// What is added to the plain code of an E4M3FN scale, in the order of preference among equals.
const STEPS: [i8; 9] = [0, -2, -1, 1, 2, 3, 4, 5, 6];
/// What the largest magnitude of integer codes is multiplied by, likewise. The plain scale clips nothing, and more than
/// that would only waste codes.
const SHARES: [f32; 7] = [1.0, 0.95, 0.9, 0.85, 0.8, 0.75, 0.7];
/// Elements that are searched at a time. As f32 they fit the first-level cache.
const TILE: usize = 4096;

impl Backend {
    /// Improves the `stored` scales of the groups of `src`, which the plain rule made from `amaxes`. The last group may
    /// be partial.
    pub fn search_scales(
        self,
        src: &[u8],
        from: Storage,
        grouping: Grouping,
        amaxes: &[f32],
        stored: &mut [u8],
    ) {
        let (count, size) =
            ((TILE / grouping.group).min(Scratch::LEN), Storage::onnx(grouping.scheme.scale_dtype).size());
        let mut tile = [0f32; TILE];
        let batches = amaxes.chunks(count).zip(stored.chunks_mut(count * size));
        for (src, (amaxes, stored)) in src.chunks(from.bytes(count * grouping.group)).zip(batches) {
            let (x, count) = (&mut tile[..amaxes.len() * grouping.group], src.len() / from.size());
            // Zeros add no error, so they can fill a partial group.
            x[count..].fill(0.0);
            let (dst, to) =
                (Output::new(bytemuck::cast_slice_mut(&mut x[..count])), Storage::onnx(DType::F32));
            conversion(from.dtype(), DType::F32).apply(
                self,
                Run { src, from, dst, to, count },
                &Traffic::cached(),
            );
            self.search_batch(x, grouping, amaxes, stored);
        }
    }

    fn search_batch(
        self,
        x: &[f32],
        Grouping { scheme, tensor_scale, group }: Grouping,
        amaxes: &[f32],
        stored: &mut [u8],
    ) {
        let (mut least, mut values, mut plain) =
            ([f32::INFINITY; Scratch::LEN], [1.0; Scratch::LEN], [0; 4 * Scratch::LEN]);
        let (tried, size) = (&mut [0; 4 * Scratch::LEN][..stored.len()], stored.len() / amaxes.len());
        plain[..stored.len()].copy_from_slice(stored);
        for attempt in 0..if scheme.has_tensor_scale() { STEPS.len() } else { SHARES.len() } {
            if scheme.has_tensor_scale() {
                // These are the codes of the smallest and the largest E4M3FN above zero.
                let step = |code: u8| code.saturating_add_signed(STEPS[attempt]).clamp(1, 0x7E);
                tried.iter_mut().zip(&plain).for_each(|(tried, &code)| *tried = step(code));
            } else {
                values.iter_mut().zip(amaxes).for_each(|(value, amax)| *value = amax * SHARES[attempt]);
                self.block_scales(&values[..amaxes.len()], Output::new(tried), scheme, tensor_scale);
            }
            values[..amaxes.len()].copy_from_slice(blocks::widen_scales(
                tried,
                scheme.scale_dtype,
                tensor_scale,
                &mut Scratch::new(),
            ));
            match self.tier.and_then(|tier| blocks::errors(tier, group)) {
                Some(errors) => errors(x, group, &mut values, scheme.element),
                None => {
                    let measure = |(value, group): (&mut f32, _)| {
                        *value = scalar::squared_error(group, *value, scheme.element)
                    };
                    values.iter_mut().zip(x.chunks(group)).for_each(measure);
                }
            }
            // An error that is not finite never wins, so a group with a NaN keeps its NaN scale.
            for (index, (stored, tried)) in stored.iter_mut().zip(&*tried).enumerate() {
                let group = index >> size.trailing_zeros();
                *stored = core::hint::select_unpredictable(values[group] < least[group], *tried, *stored);
            }
            least.iter_mut().zip(&values).for_each(|(least, error)| *least = least.min(*error));
        }
    }
}

pub fn self_test(codes: &Trial<'_>) -> Result<(), Error> {
    codes.with_each_value_type(&|values| check_search(codes.from.dtype(), values))
}

fn check_search(element: DType, values: &Trial<'_>) -> Result<(), Error> {
    const GROUP: usize = 16;
    let scheme = Scheme::new(element, BlockShape::Group(GROUP), ScaleRule::Search);
    if scheme.validate().is_err() {
        return Ok(());
    }
    let grouping = Grouping { scheme, tensor_scale: some_tensor_scale(scheme), group: GROUP };
    values.compare(
        "Quantize",
        (Storage::onnx(scheme.scale_dtype), COUNT.div_ceil(GROUP)),
        &|backend, mut dst| {
            let (mut amaxes, stored) = ([0.0; COUNT.div_ceil(GROUP)], &mut [0; COUNT][..dst.len()]);
            backend.merge_maxima(values.src, values.from, GROUP, &mut amaxes);
            backend.block_scales(&amaxes, Output::new(stored), scheme, grouping.tensor_scale);
            backend.search_scales(values.src, values.from, grouping, &amaxes, stored);
            dst.write(0, stored);
        },
    )
}
