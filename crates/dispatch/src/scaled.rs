//! Quantizing and dequantizing runs. Types that have no fused kernel go through a tile of f32 and a cast.

use narrowcast_kernels_scaled::{self as kernels, ScaledKernel, blocks};
use narrowcast_scalar as scalar;
use narrowcast_simd::driver::Scratch;
use narrowcast_types::{
    CastOptions, DType, Encoding, Error, Factors, FloatFormat, Output, PerType, Run, Storage, per_type,
    value_type_index,
};

use crate::groups::BATCH;
use crate::self_test::{COUNT, Trial};
use crate::{Backend, Elementwise, LookupTables, Traffic};

/// Elements staged at a time. It is a power of two, so a tile holds whole groups or lies within one.
const TILE: usize = 1024;
const WIDE: Storage = Storage::onnx(DType::F32);

#[repr(align(64))]
struct Tile([f32; TILE]);

impl Tile {
    fn zeroed() -> Self {
        Self([0.0; TILE])
    }

    fn bytes(&mut self, count: usize) -> &mut [u8] {
        bytemuck::cast_slice_mut(&mut self.0[..count])
    }
}

/// One of the casts that quantization uses. Naming only those keeps the others out of the program.
pub fn conversion(from: DType, to: DType) -> Elementwise {
    const fn is_scale(dtype: DType) -> bool {
        value_type_index(dtype).is_some() || matches!(dtype, DType::I32 | DType::F8E8M0)
    }
    const fn cast_if(wanted: bool, from: DType, to: DType) -> Option<Elementwise> {
        if wanted { Some(Elementwise::cast(from, to)) } else { None }
    }
    type Casts = PerType<Option<Elementwise>>;
    static FROM_F32: Casts = per_type!(|to| cast_if(to.is_float() && to.bits() < 32, DType::F32, to));
    static TO_F32: Casts = per_type!(|from| cast_if(is_scale(from) || from.is_quantized(), from, DType::F32));
    static TO_F16: Casts = per_type!(|from| cast_if(is_scale(from), from, DType::F16));
    static TO_BF16: Casts = per_type!(|from| cast_if(is_scale(from), from, DType::BF16));

    let found = match to {
        _ if from == to => return Elementwise::normalize(from),
        DType::F32 => TO_F32.get(from),
        DType::F16 => TO_F16.get(from),
        DType::BF16 => TO_BF16.get(from),
        _ if from == DType::F32 => FROM_F32.get(to),
        _ => &None,
    };
    found.expect("the types were checked")
}

impl Backend {
    /// From f32, f16 or bf16 to a signed float of a byte or less, or to an integer of up to 16 bits.
    ///
    /// It uses the kernels of block quantization for whatever stretches they take.
    pub fn quantize<'o>(
        self,
        mut run: Run<'_, 'o>,
        factors: Factors<'_>,
        encoding: Encoding,
        traffic: &Traffic<'o>,
    ) {
        let types @ [from, to] = [run.from.dtype(), run.to.dtype()];
        // Floats saturate from any finite value, and a long run repays a look for the other values.
        let can_be_bounded = encoding.is_bounded || (to.is_float() && run.count >= BATCH / 4);
        let is_plain = factors.zeros.is_none() && encoding.precision == DType::F32 && encoding.saturate;
        let fast = self.tier.filter(|_| can_be_bounded && is_plain && factors.group > 1).and_then(|tier| {
            let is_power =
                |scale: &f32| u64::from(scale.to_bits()) & FloatFormat::of(DType::F32).mantissa() == 0;
            Some((tier, blocks::codes(tier, types, factors.group, factors.scales.iter().all(is_power))?))
        });
        let Some((tier, encode)) = fast else {
            return self.quantize_anything(run, factors, encoding, traffic);
        };
        let mut batch = factors.group.saturating_mul(Scratch::LEN);
        if !encoding.is_bounded {
            batch = batch.min(BATCH);
            traffic.prefetch_next_stripe(run.from.bytes(batch));
        }
        for start in (0..run.count).step_by(batch) {
            let mut part = run.take_front(batch.min(run.count));
            let factors = factors.of(start..start + part.count);
            let is_finite = encoding.is_bounded
                || blocks::maxima(tier, from)(part.src, usize::MAX, &mut Scratch::new())[0].is_finite();
            if !(is_finite && encode(&mut part, &factors, traffic)) {
                self.quantize_anything(part, factors, encoding, traffic);
            }
        }
    }

    /// Like `quantize`, by the kernels that take any values and factors.
    #[inline(never)]
    pub(crate) fn quantize_anything<'o>(
        self,
        run: Run<'_, 'o>,
        mut factors: Factors<'_>,
        encoding: Encoding,
        traffic: &Traffic<'o>,
    ) {
        let Some(tier) = self.tier else { return scalar::quantize(run, factors, encoding) };
        factors.zeros.take_if(|_| self.has_fault("QuantizeLinear"));
        let (from, to) = (run.from.dtype(), run.to.dtype());
        if let Some(kernel) = kernels::quantize(tier, from, to) {
            return kernel(run, &factors, encoding, traffic);
        }
        let stages = match kernels::quantize(tier, DType::F32, to) {
            Some(kernel) => (kernel, None),
            None => {
                let cast =
                    conversion(DType::F32, to).with_options(CastOptions::new().saturate(encoding.saturate));
                (kernels::quantize(tier, DType::F32, DType::F32).expect("every tier can divide"), Some(cast))
            }
        };
        self.staged(stages, run, factors, encoding, traffic);
    }

    /// The other way, and from i32.
    pub fn dequantize<'o>(self, run: Run<'_, 'o>, mut factors: Factors<'_>, traffic: &Traffic<'o>) {
        let Some(tier) = self.tier else { return scalar::dequantize(run, factors) };
        let types @ [from, to] = [run.from.dtype(), run.to.dtype()];
        // Models give float codes a zero point that is 0, only to name their type. Subtracting it changes nothing.
        factors.zeros.take_if(|zeros| zeros.iter().all(|zero| zero.to_bits() == 0));
        let plain = blocks::values(tier, types, factors.group).filter(|_| factors.zeros.is_none());
        if let Some(kernel) = plain.or_else(|| kernels::dequantize(tier, from, to)) {
            return kernel(run, &factors, Encoding::BLOCKS, traffic);
        }
        let kernel = kernels::dequantize(tier, DType::F32, to).expect("every tier can multiply");
        self.staged((kernel, None), run, factors, Encoding::BLOCKS, traffic);
    }

    /// Widens the input to f32 and runs `kernel` on that. If there is a cast to `narrow`, the kernel gives f32.
    #[inline(never)]
    fn staged<'o>(
        self,
        (kernel, narrow): (ScaledKernel, Option<Elementwise>),
        Run { src, from, mut dst, to, count }: Run<'_, 'o>,
        factors: Factors<'_>,
        encoding: Encoding,
        traffic: &Traffic<'o>,
    ) {
        let (widen, mut widened, mut scaled) = (conversion(from.dtype(), DType::F32), None, None);
        for start in (0..count).step_by(TILE) {
            let (end, count) = (count.min(start + TILE), TILE.min(count - start));
            let (mut src, dst) = (&src[from.bytes(start)..from.bytes(end)], dst.take_front(to.bytes(count)));
            if from != WIDE {
                let tile = widened.get_or_insert_with(Tile::zeroed).bytes(count);
                let run = Run { src, from, dst: Output::new(tile), to: WIDE, count };
                widen.apply(self, run, &traffic.with_cached_output());
                src = tile;
            }
            let factors = factors.of(start..end);
            let Some(narrow) = narrow else {
                kernel(Run { src, from: WIDE, dst, to, count }, &factors, encoding, traffic);
                continue;
            };
            let tile = scaled.get_or_insert_with(Tile::zeroed).bytes(count);
            let run = Run { src, from: WIDE, dst: Output::new(tile), to: WIDE, count };
            kernel(run, &factors, encoding, &traffic.with_cached_output());
            narrow.apply(self, Run { src: tile, from: WIDE, dst, to, count }, &Traffic::cached());
        }
    }
}

pub fn self_test(codes: &Trial<'_>) -> Result<(), Error> {
    codes.with_each_value_type(&|values| check_both_ways(codes, values))
}

fn check_both_ways(codes: &Trial<'_>, values: &Trial<'_>) -> Result<(), Error> {
    let scales: [f32; COUNT] = core::array::from_fn(|index| [0.3, 1.0, -7.0, 0.0, 1e-3][index % 5]);
    // These are looked up.
    let powers: [f32; COUNT] = core::array::from_fn(|index| [0.25, 1.0, 64.0][index % 3]);
    let zeros: [f32; COUNT] = core::array::from_fn(|index| (index % 2) as f32);
    for (scales, group, has_zeros, precision) in [
        (&scales, 1, true, DType::F16),
        (&scales, 32, false, DType::F32),
        (&scales, 64, false, DType::F32),
        (&scales, COUNT, true, DType::BF16),
        (&powers, 32, false, DType::F32),
    ] {
        let groups = COUNT.div_ceil(group);
        let factors =
            Factors { scales: &scales[..groups], zeros: has_zeros.then_some(&zeros[..groups]), group };
        codes.compare("DequantizeLinear", (values.from, COUNT), &|backend, dst| {
            let run = Run { src: codes.src, from: codes.from, dst, to: values.from, count: COUNT };
            match LookupTables::new(backend, [run.from.dtype(), run.to.dtype()], group)
                .filter(|_| *scales == powers)
            {
                Some(mut tables) => {
                    tables.fill(factors);
                    tables.dequantize(run, &LookupTables::KEYS[..groups], group, &Traffic::cached());
                }
                None => backend.dequantize(run, factors, &Traffic::cached()),
            }
        })?;
        if codes.from.dtype().is_quantized() {
            let encoding =
                Encoding { precision, saturate: group > 1, nan_is_zero: !has_zeros, is_bounded: false };
            values.compare("QuantizeLinear", (codes.from, COUNT), &|backend, dst| {
                let run = Run { src: values.src, from: values.from, dst, to: codes.from, count: COUNT };
                backend.quantize(run, factors, encoding, &Traffic::cached());
            })?;
        }
    }
    Ok(())
}
