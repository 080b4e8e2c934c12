//! GGUF's block formats, in rows of 4096.

use std::cell::LazyCell;

use criterion::Criterion;
use narrowcast::DType::{BF16, F32, U8};
use narrowcast::{GgufFormat, TensorView};

use crate::case::Case;

pub fn bench(criterion: &mut Criterion, size: &str, count: usize) {
    let values = [count / 4096, 4096];
    for format in GgufFormat::all() {
        let bytes = [values[0], values[1] / format.block_len() * format.block_bytes()];
        let name = |family| format!("{size}/{family}/{format}");
        // A search is as fast from memory as from the cache.
        if format.can_quantize() && (size == "cache" || format.name().ends_with(['0', '1', '3', '4'])) {
            Case::new(name("quantize_gguf"), BF16, &values, U8, &[&bytes]).bench(
                criterion,
                None,
                |context, x, outs| context.quantize_gguf_into(x, format, None, &mut outs[0]),
            );
        }
        // Random bytes would hold scales that are NaN, so the blocks of one row of a wave take their place.
        let blocks = LazyCell::new(|| {
            let row: Vec<f32> = (0..values[1]).map(|index| (index as f32).sin()).collect();
            crate::weights::blocks(&row, format).repeat(values[0])
        });
        Case::new(name("dequantize_gguf"), U8, &bytes, F32, &[&values]).bench(
            criterion,
            None,
            |context, _, outs| {
                context.dequantize_gguf_into(&TensorView::new(&blocks, &bytes)?, format, &mut outs[0])
            },
        );
    }
}
