//! GGUF's block formats, on runs of whole blocks.

use narrowcast_kernels_gguf::{self as kernels, Unpacked};
use narrowcast_scalar::gguf as scalar;
use narrowcast_types::gguf::{GgufFormat, Importance, Layout, Recipe};
use narrowcast_types::{DType, Error, Output, Storage, VALUE_TYPES};

use crate::self_test::Trial;
use crate::{Backend, Traffic};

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
        for importance in [None, Some(weighed)] {
            trial.compare("QuantizeGguf", (Storage::onnx(DType::U8), len), &|backend, dst| {
                backend.quantize_gguf(format, x, importance, dst, traffic);
            })?;
        }
        let blocks = &mut [0; 2 * LEN][..len];
        Backend::SCALAR.quantize_gguf(format, x, None, Output::new(blocks), traffic);
        for to in VALUE_TYPES {
            trial.compare("DequantizeGguf", (Storage::onnx(to), LEN), &|backend, dst| {
                backend.dequantize_gguf(format, blocks, (dst, to), &Traffic::cached());
            })?;
        }
    }
    Ok(())
}
