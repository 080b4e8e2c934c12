//! Block quantization of runs whose blocks lie end to end. All choices are made once, so a call only runs kernels.

use narrowcast_kernels_scaled::ScaledKernel;
use narrowcast_kernels_scaled::blocks::{
    self, CodesKernel, MaximaKernel, Rule, ScalesKernel, Thresholds, ThresholdsKernel,
};
use narrowcast_scalar as scalar;
use narrowcast_simd::driver::Scratch;
use narrowcast_types::{
    BlockShape, DType, Encoding, Error, Factors, Grouping, Output, Run, ScaleRule, Scheme, Storage,
};

use crate::self_test::{COUNT, Trial};
use crate::{Backend, Policy, Traffic, Volume, any_reaches};

/// Elements that are quantized at a time, where the groups allow. As f32 they still fit the first-level cache.
pub(crate) const BATCH: usize = 4096;

/// From this many elements, a run repays the microsecond or two that its [`Thresholds`] take.
const LONG_RUN: usize = 1 << 16;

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
    by_thresholds: Option<ThresholdsKernel>,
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
            by_thresholds: blocks::codes_by_thresholds(
                tier,
                [from, scheme.element, scheme.scale_dtype],
                group,
            ),
        });
        Self { backend, grouping, batches: Batches::new(grouping), stages }
    }

    /// Quantizes `run`, and fills `stored`, which has room for exactly its scales.
    #[inline(always)]
    pub fn run<'o>(&self, run: Run<'_, 'o>, mut stored: Output<'_>, traffic: &Traffic<'o>) {
        let Some(stages) = &self.stages else { return scalar::quantize_groups(run, stored, self.grouping) };
        if let Some(kernel) = stages.by_thresholds.filter(|_| traffic.weigh(run.count) >= LONG_RUN) {
            return self.run_by_thresholds((stages, kernel), run, stored, traffic);
        }
        self.for_each_batch(stages, run, traffic, |batch, scales| {
            (stages.scales)(
                scales,
                &stages.rule,
                stored.take_front(self.batches.scale_bytes.min(stored.len())),
            );
            self.encode(stages, batch, scales, traffic);
        });
        assert!(stored.is_empty());
    }

    /// It is out of line so that short runs do not pay for its stack.
    #[inline(never)]
    fn run_by_thresholds<'o>(
        &self,
        (stages, kernel): (&Stages, ThresholdsKernel),
        run: Run<'_, 'o>,
        mut stored: Output<'_>,
        traffic: &Traffic<'o>,
    ) {
        let Grouping { scheme, tensor_scale, group } = self.grouping;
        let (mut thresholds, mut keys) =
            (Thresholds::new(scheme.scale_dtype, tensor_scale), [0; Scratch::LEN]);
        self.for_each_batch(stages, run, traffic, |mut batch, scales| {
            let keys = &mut keys[..batch.count.div_ceil(group)];
            (stages.scales)(scales, &stages.rule, Output::new(keys));
            stored.take_front(keys.len()).write(0, keys);
            // Under the moderate scales that it takes, no code can overflow bf16.
            if !kernel(&mut batch, (&scales[..keys.len()], keys), &mut thresholds, traffic) {
                self.encode(stages, batch, scales, traffic);
            }
        });
        assert!(stored.is_empty());
    }

    /// Gives `work` each batch, with the largest magnitudes of its groups.
    #[inline(always)]
    fn for_each_batch<'i, 'o>(
        &self,
        stages: &Stages,
        mut run: Run<'i, 'o>,
        traffic: &Traffic<'o>,
        mut work: impl FnMut(Run<'i, 'o>, &mut [f32]),
    ) {
        let mut scratch = Scratch::new();
        while run.count > 0 {
            let batch = run.take_front(self.batches.len.min(run.count));
            let maxima = (stages.maxima)(batch.src, self.grouping.group, &mut scratch);
            traffic.prefetch_next_stripe(batch.src.len());
            work(batch, maxima);
        }
    }

    /// The codes of a batch, under any scales.
    #[inline(always)]
    fn encode<'o>(&self, stages: &Stages, batch: Run<'_, 'o>, scales: &[f32], traffic: &Traffic<'o>) {
        let (backend, group) = (self.backend, self.grouping.group);
        if stages.safe_scale.is_some_and(|safe| any_reaches(scales, safe)) {
            let factors = Factors { scales, zeros: None, group };
            return backend.keeping_finite(batch, factors, &mut |run, factors, _| {
                backend.quantize_anything(run, factors, Encoding::BLOCKS, &traffic.with_cached_output());
            });
        }
        under(batch, scales, group, |mut run, factors| {
            if !stages.codes.is_some_and(|encode| encode(&mut run, &factors, traffic)) {
                let factors = factors.of(0..run.count);
                backend.quantize_anything(run, factors, Encoding::BLOCKS, traffic);
            }
        });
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
        if self.has_fault("scale rule") && scheme.scale_rule == ScaleRule::Floor {
            scheme.scale_rule = ScaleRule::Even;
        }
        Rule::new(scheme, tensor_scale)
    }
}

pub fn self_test(codes: &Trial<'_>) -> Result<(), Error> {
    codes.with_each_value_type(&|values| {
        schemes(codes.from.dtype(), values.from.dtype())
            .try_for_each(|scheme| check_groups(scheme, codes, values))?;
        check_scale_rules(codes.from.dtype(), values)
    })
}

/// The valid schemes for these codes, with a ratio stored as `ratio`.
fn schemes(element: DType, ratio: DType) -> impl Iterator<Item = Scheme> {
    let rules = [ScaleRule::Floor, ScaleRule::Even, ScaleRule::Ceil, ScaleRule::RCeil, ScaleRule::TwoLevel];
    let ratio = Scheme::new(element, BlockShape::Row, ScaleRule::Ratio).scale_dtype(ratio);
    let schemes =
        rules.into_iter().map(move |rule| Scheme::new(element, BlockShape::Row, rule)).chain([ratio]);
    schemes.filter(|scheme| scheme.validate().is_ok())
}

pub fn some_tensor_scale(scheme: Scheme) -> f32 {
    if scheme.has_tensor_scale() { 0.3 } else { 1.0 }
}

/// Each value is a block of its own, so that every kind of magnitude meets every rule.
fn check_scale_rules(element: DType, values: &Trial<'_>) -> Result<(), Error> {
    schemes(element, values.from.dtype()).try_for_each(|scheme| {
        values.compare("Quantize", (Storage::onnx(scheme.scale_dtype), COUNT), &|backend, dst| {
            let mut amaxes = [0.0; COUNT];
            backend.merge_maxima(values.src, values.from, 1, &mut amaxes);
            backend.block_scales(&amaxes, dst, scheme, some_tensor_scale(scheme));
        })
    })
}

fn check_groups(scheme: Scheme, codes: &Trial<'_>, values: &Trial<'_>) -> Result<(), Error> {
    let (from, to) = (values.from, codes.from);
    let group = match scheme.scale_rule {
        ScaleRule::TwoLevel => 16,
        ScaleRule::Floor => 32,
        ScaleRule::Ratio => 64,
        _ => return Ok(()),
    };
    let grouping = Grouping { scheme, tensor_scale: some_tensor_scale(scheme), group };
    let scale_bytes = Storage::onnx(scheme.scale_dtype).bytes(COUNT.div_ceil(group));
    // One scale that is not moderate would send all the groups to the general kernels. So the top byte of each
    // value keeps only its sign and its last two bits, under an exponent near that of 1.
    let mut src = values.src.to_vec();
    for top in src.iter_mut().skip(from.size() - 1).step_by(from.size()) {
        *top = *top & 0x83 | 0x3C;
    }
    // The second makes the run count as a long one.
    for multiplier in [1, LONG_RUN] {
        values.compare("Quantize", (to, COUNT), &|backend, dst| {
            let (run, scales) =
                (Run { src: &src, from, dst, to, count: COUNT }, &mut [0; COUNT][..scale_bytes]);
            let traffic = Traffic::reading(Volume { bytes: 0, multiplier, policy: Policy::Plain });
            GroupQuantizer::new(backend, from.dtype(), grouping).run(run, Output::new(scales), &traffic);
        })?;
    }
    codes.compare("Dequantize", (from, COUNT), &|backend, dst| {
        let run = Run { src: codes.src, from: to, dst, to: from, count: COUNT };
        GroupDequantizer::new(backend, from.dtype(), grouping).run(
            run,
            &values.src[..scale_bytes],
            &Traffic::cached(),
        );
    })
}
