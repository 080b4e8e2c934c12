//! Block quantization of runs whose blocks lie end to end. All choices are made once, so a call only runs kernels.

use narrowcast_kernels_scaled::ScaledKernel;
use narrowcast_kernels_scaled::blocks::{self, CodesKernel, MaximaKernel, Rule, ScalesKernel};
use narrowcast_scalar as scalar;
use narrowcast_simd::driver::Scratch;
use narrowcast_types::{DType, Encoding, Factors, Grouping, Output, Run, ScaleRule, Scheme, Storage};

use crate::{Backend, Fault, Traffic, any_reaches};

/// Elements that are quantized at a time, where the groups allow. As f32 they still fit the first-level cache.
pub(crate) const BATCH: usize = 4096;

/// How a run is cut into batches of whole groups.
#[derive(Clone, Copy, Debug)]
struct Batches {
    /// Elements in a batch, and the bytes of their scales.
    len: usize,
    scale_bytes: usize,
}

impl Batches {
    fn new(Grouping { scheme, group, .. }: Grouping) -> Self {
        let groups = (BATCH / group).clamp(1, Scratch::LEN);
        Self { len: groups * group, scale_bytes: Storage::onnx(scheme.scale_dtype).bytes(groups) }
    }
}

/// Calls `work` on `run` under its `scales`, or on each group if a kernel cannot take several of this length.
#[inline(always)]
fn under<'i, 'o>(
    mut run: Run<'i, 'o>,
    scales: &[f32],
    group: usize,
    mut work: impl FnMut(Run<'i, 'o>, Factors<'_>),
) {
    let (count, used) = if Factors::can_group(group) { (run.count, scales.len()) } else { (group, 1) };
    let mut scales = scales;
    while run.count > 0 {
        let own = scales.split_off(..used).expect("each group has a scale");
        work(run.take_front(count.min(run.count)), Factors { scales: own, zeros: None, group });
    }
}

/// Finds the scales of groups, and their codes.
#[derive(Clone, Copy, Debug)]
pub struct GroupQuantizer {
    backend: Backend,
    grouping: Grouping,
    batches: Batches,
    /// `None` for the reference.
    stages: Option<Stages>,
}

#[derive(Clone, Copy, Debug)]
struct Stages {
    maxima: MaximaKernel,
    scales: ScalesKernel,
    rule: Rule,
    codes: Option<CodesKernel>,
    /// The scale from which a code may overflow the type of the values, if the rule can give such a one.
    safe_scale: Option<f32>,
}

impl GroupQuantizer {
    /// For values of f32, f16 or bf16.
    pub fn new(backend: Backend, from: DType, grouping: Grouping) -> Self {
        let Grouping { scheme, tensor_scale, group } = grouping;
        let safe_scale =
            Some(scalar::safe_scale([from, scheme.element])).filter(|&safe| match scheme.scale_rule {
                // No code leaves the binade of its block's largest magnitude.
                ScaleRule::Floor => false,
                ScaleRule::TwoLevel => 448.0 * tensor_scale >= safe,
                _ => true,
            });
        let stages = backend.tier.map(|tier| Stages {
            safe_scale,
            maxima: blocks::maxima(tier, from),
            scales: blocks::scales(tier),
            rule: backend.rule(scheme, tensor_scale),
            codes: blocks::codes(tier, [from, scheme.element], group, scheme.scale_dtype == DType::F8E8M0),
        });
        Self { backend, grouping, batches: Batches::new(grouping), stages }
    }

    /// Quantizes `run`, and fills `stored`, which has room for exactly its scales.
    #[inline(always)]
    pub fn run<'o>(&self, mut run: Run<'_, 'o>, mut stored: Output<'_>, traffic: &Traffic<'o>) {
        let (Self { backend, batches, .. }, group, mut scratch) =
            (*self, self.grouping.group, Scratch::new());
        let Some(stages) = &self.stages else { return scalar::quantize_groups(run, stored, self.grouping) };
        while run.count > 0 {
            let batch = run.take_front(batches.len.min(run.count));
            let scales = (stages.maxima)(batch.src, group, &mut scratch);
            (stages.scales)(scales, &stages.rule, stored.take_front(batches.scale_bytes.min(stored.len())));
            traffic.prefetch_next_stripe(batch.src.len());
            if stages.safe_scale.is_some_and(|safe| any_reaches(scales, safe)) {
                backend.keeping_finite(
                    batch,
                    Factors { scales, zeros: None, group },
                    &mut |run, factors, _| {
                        backend.quantize_anything(
                            run,
                            factors,
                            Encoding::BLOCKS,
                            &traffic.with_cached_output(),
                        );
                    },
                );
                continue;
            }
            under(batch, scales, group, |mut run, factors| {
                if !stages.codes.is_some_and(|encode| encode(&mut run, &factors, traffic)) {
                    let factors = factors.of(0..run.count);
                    backend.quantize_anything(run, factors, Encoding::BLOCKS, traffic);
                }
            });
        }
        assert!(stored.is_empty());
    }
}

/// The inverse of [`GroupQuantizer`], for runs that are too short to repay lookup tables.
#[derive(Clone, Copy, Debug)]
pub struct GroupDequantizer {
    backend: Backend,
    grouping: Grouping,
    batches: Batches,
    kernel: Option<ScaledKernel>,
}

impl GroupDequantizer {
    /// For values of f32, f16 or bf16.
    pub fn new(backend: Backend, to: DType, grouping: Grouping) -> Self {
        let kernel =
            backend.tier.and_then(|tier| blocks::values(tier, [grouping.scheme.element, to], grouping.group));
        Self { backend, grouping, batches: Batches::new(grouping), kernel }
    }

    /// Dequantizes `run` under its `stored` scales.
    #[inline(always)]
    pub fn run<'o>(&self, mut run: Run<'_, 'o>, stored: &[u8], traffic: &Traffic<'o>) {
        let Self { backend, grouping: Grouping { scheme, tensor_scale, group }, batches, kernel } = *self;
        if backend.tier.is_none() {
            return scalar::dequantize_groups(run, stored, self.grouping);
        }
        let mut scratch = Scratch::new();
        for stored in stored.chunks(batches.scale_bytes) {
            let scales = blocks::widen_scales(stored, scheme.scale_dtype, tensor_scale, &mut scratch);
            under(run.take_front(batches.len.min(run.count)), scales, group, |run, factors| match kernel {
                Some(kernel) => kernel(run, &factors, Encoding::BLOCKS, traffic),
                None => backend.dequantize(run, factors, traffic),
            });
        }
        assert!(run.count == 0);
    }
}

impl Backend {
    /// Raises each of `amaxes` to the largest magnitude of its `group` of values, which are f32, f16 or bf16.
    pub fn merge_maxima(self, src: &[u8], from: Storage, group: usize, amaxes: &mut [f32]) {
        let width = group.saturating_mul(from.size());
        // Magnitudes rank as their bits do, with NaN on top.
        let raise = |amax: &mut f32, found: f32| *amax = f32::from_bits(amax.to_bits().max(found.to_bits()));
        let Some(tier) = self.tier else {
            let found = src.chunks(width).map(|group| scalar::largest_magnitude(group, from));
            return amaxes.iter_mut().zip(found).for_each(|(amax, found)| raise(amax, found));
        };
        let (maxima, mut scratch) = (blocks::maxima(tier, from.dtype()), Scratch::new());
        let batches = src.chunks(width.saturating_mul(Scratch::LEN));
        for (amaxes, src) in amaxes.chunks_mut(Scratch::LEN).zip(batches) {
            amaxes
                .iter_mut()
                .zip(maxima(src, group, &mut scratch))
                .for_each(|(amax, found)| raise(amax, *found));
        }
    }

    /// The stored scale for each largest magnitude. `tensor_scale` is 1 where there is none.
    pub fn block_scales(self, amaxes: &[f32], mut dst: Output<'_>, scheme: Scheme, tensor_scale: f32) {
        /// Lanes of f32 in the widest register.
        const PADDING: usize = 16;
        let Some(tier) = self.tier else { return scalar::block_scales(amaxes, dst, scheme, tensor_scale) };
        let (rule, mut batch) = (self.rule(scheme, tensor_scale), [0f32; Scratch::LEN]);
        for amaxes in amaxes.chunks(batch.len()) {
            batch[..amaxes.len()].copy_from_slice(amaxes);
            let stored = dst.take_front(Storage::onnx(scheme.scale_dtype).bytes(amaxes.len()));
            blocks::scales(tier)(&mut batch[..amaxes.len().next_multiple_of(PADDING)], &rule, stored);
        }
    }

    fn rule(self, mut scheme: Scheme, tensor_scale: f32) -> Rule {
        if self.has(Fault::ScaleRule) && scheme.scale_rule == ScaleRule::Floor {
            scheme.scale_rule = ScaleRule::Even;
        }
        Rule::new(scheme, tensor_scale)
    }
}
