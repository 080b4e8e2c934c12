//! GGUF's block formats, on runs of whole blocks.

use narrowcast_kernels_gguf::{self as kernels, Unpacked};
use narrowcast_scalar::gguf as scalar;
use narrowcast_types::gguf::{GgufFormat, Importance, Layout};
use narrowcast_types::{DType, Output, Storage};

use crate::{Backend, Fault, Traffic};

impl Backend {
    /// Fills `dst` with the blocks of `src`, which holds finite f32.
    pub fn quantize_gguf(
        self,
        format: GgufFormat,
        src: &[u8],
        importance: Option<Importance<'_>>,
        dst: Output<'_>,
        traffic: &Traffic<'_>,
    ) {
        assert!(dst.len() / format.block_bytes() * format.block_len() * size_of::<f32>() == src.len());
        match self.tier {
            Some(tier) => kernels::quantize(
                tier,
                format,
                src,
                importance.filter(|_| !self.has(Fault::Gguf)),
                dst,
                traffic,
            ),
            None => scalar::quantize(format, src, importance, dst),
        }
    }

    /// Fills `dst` with the values of the blocks `src`, as f32, f16 or bf16.
    pub fn dequantize_gguf<'o>(
        self,
        format: GgufFormat,
        src: &[u8],
        (mut dst, to): (Output<'o>, DType),
        traffic: &Traffic<'o>,
    ) {
        let Some(tier) = self.tier else { return scalar::dequantize(format, src, dst, to) };
        let ((unpack, values), &Layout { len, bytes, sub_len, .. }) =
            (kernels::dequantize(tier, format, to), Layout::of(format));
        let mut parts = Unpacked::EMPTY;
        for src in src.chunks(Unpacked::LEN / len * bytes) {
            let dst = dst.take_front(Storage::onnx(to).bytes(src.len() / bytes * len));
            // Only a damaged block can give a NaN, whose bits the reference then settles.
            if unpack(src, &mut parts, traffic.reads_ahead()) {
                values(&parts, sub_len, (dst, to), traffic);
            } else {
                scalar::dequantize(format, src, dst, to);
            }
        }
        assert!(dst.is_empty());
    }
}
