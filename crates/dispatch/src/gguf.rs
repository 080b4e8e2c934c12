//! GGUF's block formats, on runs of whole blocks.

use narrowcast_kernels_gguf::{self as kernels, Unpacked};
use narrowcast_scalar::gguf as scalar;
use narrowcast_types::gguf::{GgufFormat, Importance, Layout, Recipe};
use narrowcast_types::{DType, Error, Output, Run, Storage, VALUE_TYPES};

use crate::self_test::Trial;
use crate::{Backend, Elementwise, Traffic};

/// The blocks of [`GgufFormat::F8_E4M3`].
const FLOAT8: Storage = Storage::onnx(DType::F8E4M3Fn);

impl Backend {
    /// Whether [`quantize_gguf`](Self::quantize_gguf) takes any values by this recipe, and measures them.
    pub fn measures_gguf(self, recipe: Recipe) -> bool {
        self.tier.is_some() && matches!(recipe, Recipe::Direct(_))
    }

    /// Fills `dst` with the blocks of `src`, which holds finite f32. Where it [measures](Self::measures_gguf) them,
    /// it returns the bits of the largest magnitude.
    pub fn quantize_gguf(
        self,
        format: GgufFormat,
        src: &[u8],
        importance: Option<Importance<'_>>,
        dst: Output<'_>,
        traffic: &Traffic<'_>,
    ) -> Option<u32> {
        assert!(dst.len() / format.block_bytes() * format.block_len() * size_of::<f32>() == src.len());
        match self.tier {
            Some(_) if format == GgufFormat::F8_E4M3 => {
                let (from, count) = (Storage::onnx(DType::F32), dst.len());
                let cast = const { Elementwise::cast(DType::F32, FLOAT8.dtype()) };
                cast.apply(self, Run { src, from, dst, to: FLOAT8, count }, &traffic.with_cached_output());
                None
            }
            Some(tier) => kernels::quantize(
                tier,
                format,
                src,
                importance.filter(|_| !self.has_fault("QuantizeGguf")),
                dst,
                traffic,
            ),
            None => {
                scalar::quantize(format, src, importance, dst);
                None
            }
        }
    }

    /// Adds to each of `sums` the squares of a row of `src`, one by one. The rows are f32, and a multiple of 32 long.
    pub fn add_squares(self, src: &[u8], sums: &mut [f32]) {
        match self.tier {
            Some(_) if self.has_fault("row spreads") => {}
            Some(tier) => kernels::add_squares(tier, src, sums),
            None => src
                .chunks(src.len() / sums.len())
                .zip(sums)
                .for_each(|(row, sum)| *sum = scalar::add_squares(*sum, row)),
        }
    }

    /// Fills `dst` with the values of the blocks `src`, as f32, f16 or bf16.
    pub fn dequantize_gguf<'o>(
        self,
        format: GgufFormat,
        mut src: &[u8],
        (mut dst, to): (Output<'o>, DType),
        traffic: &Traffic<'o>,
    ) {
        let Some(tier) = self.tier else { return scalar::dequantize(format, src, dst, to) };
        if format == GgufFormat::F8_E4M3 {
            return self.widen_float8(src, (dst, Storage::onnx(to)), traffic);
        }
        let ((unpack, values), &Layout { len, bytes, sub_len, .. }) =
            (kernels::dequantize(tier, format, to), Layout::of(format));
        let (in_one_pass, mut parts) = (kernels::dequantize_in_one_pass(tier, format, to), None);
        loop {
            if let Some(kernel) = in_one_pass {
                kernel(&mut src, &mut dst, traffic);
            }
            let most = (Unpacked::LEN / len * bytes).min(src.len());
            let Some(src @ [_, ..]) = src.split_off(..most) else { break };
            let parts = parts.get_or_insert_with(Unpacked::default);
            let dst = dst.take_front(Storage::onnx(to).bytes(src.len() / bytes * len));
            // Only a damaged block can give a NaN, whose bits the reference then settles.
            if unpack(src, parts, traffic.reader()) {
                values(parts, sub_len, (dst, to), traffic);
            } else {
                scalar::dequantize(format, src, dst, to);
            }
        }
        assert!(dst.is_empty());
    }

    /// A cast keeps the sign of a NaN and ggml does not, so the reference takes a stretch that has one.
    fn widen_float8<'o>(self, src: &[u8], (mut dst, to): (Output<'o>, Storage), traffic: &Traffic<'o>) {
        let cast = match to.dtype() {
            DType::F32 => const { Elementwise::cast(FLOAT8.dtype(), DType::F32) },
            DType::F16 => const { Elementwise::cast(FLOAT8.dtype(), DType::F16) },
            _ => const { Elementwise::cast(FLOAT8.dtype(), DType::BF16) },
        };
        for src in src.chunks(2 * Unpacked::LEN) {
            let dst = dst.take_front(to.bytes(src.len()));
            // Without an early exit, the compiler vectorises this.
            match src.iter().fold(0, |highest, code| highest.max(code & 0x7F)) {
                0x7F => scalar::dequantize(GgufFormat::F8_E4M3, src, dst, to.dtype()),
                _ => cast.apply(self, Run { src, from: FLOAT8, dst, to, count: src.len() }, traffic),
            }
        }
    }
}

/// The samples of int8 become the values, so that they are finite and each block has some of every size.
pub fn self_test(trial @ &Trial { src, from, .. }: &Trial<'_>) -> Result<(), Error> {
    const LEN: usize = 512;
    if from.dtype() != DType::I8 {
        return Ok(());
    }
    let x: [f32; LEN] =
        core::array::from_fn(|index| f32::from(src[index * 7 % src.len()] as i8) / (index % 9 + 3) as f32);
    let (columns, traffic) = (x.map(f32::abs), &Traffic::cached());
    let weighed = Importance { columns: bytemuck::cast_slice(&columns), row_spreads: &[100.0], first: 0 };
    trial.compare("QuantizeGguf", (Storage::onnx(DType::F32), 8), &|backend, mut dst| {
        let sums = &mut [1.0; 8];
        backend.add_squares(bytemuck::cast_slice(&x), sums);
        dst.write(0, bytemuck::cast_slice(sums));
    })?;
    for format in GgufFormat::all() {
        let (len, x) = (LEN / format.block_len() * format.block_bytes(), bytemuck::cast_slice(&x));
        for importance in [None, Some(weighed)].into_iter().filter(|_| format.can_quantize()) {
            trial.compare("QuantizeGguf", (Storage::onnx(DType::U8), len), &|backend, dst| {
                backend.quantize_gguf(format, x, importance, dst, traffic);
            })?;
        }
        let blocks = &mut [0; 2 * LEN][..len];
        if format.can_quantize() {
            Backend::SCALAR.quantize_gguf(format, x, None, Output::new(blocks), traffic);
        } else {
            // Without this bit, no scale is infinite or NaN.
            blocks
                .iter_mut()
                .zip(src.iter().cycle().step_by(7))
                .for_each(|(byte, sample)| *byte = sample & !0x40);
        }
        for to in VALUE_TYPES {
            trial.compare("DequantizeGguf", (Storage::onnx(to), LEN), &|backend, dst| {
                backend.dequantize_gguf(format, blocks, (dst, to), &Traffic::cached());
            })?;
        }
    }
    Ok(())
}
