//! GGUF's block formats: against scalar, and against inference.

#![no_main]

use libfuzzer_sys::fuzz_target;
use narrowcast::{CastOptions, DType, GgufFormat, TensorView, infer};
use narrowcast_fuzz::{Input, Type, codes_of, on_every_backend, spec_of};

fuzz_target!(|case: (u8, Option<[u8; 2]>, Type, Option<Vec<u16>>, Input)| {
    let (format, blocks, to, columns, input) = case;
    let format = GgufFormat::all().cycle().nth(format.into()).unwrap();
    // Few shapes would be whole blocks by chance.
    let unit = if input.dtype() == DType::U8 { format.block_bytes() } else { format.block_len() };
    let shape = blocks.map(|[rows, across]| [usize::from(rows % 6), usize::from(across % 5) * unit]);
    input.with_view_shaped(shape.as_ref().map(|shape| &shape[..]), |x| {
        let values = on_every_backend(|context| context.dequantize_gguf(x, format, to.get()));
        if let Ok(values) = &values {
            let bytes = codes_of(x);
            let packed = on_every_backend(|on| {
                on.dequantize_packed(&bytes[..].into(), format, values.shape(), to.get())
            });
            assert_eq!(packed.unwrap().as_bytes(), values.as_bytes());
        }
        assert_eq!(
            values.map(|y| spec_of(&y)),
            infer::dequantize_gguf(x.dtype(), x.shape(), format, to.get())
        );

        // Each is the top of a positive f32, so importances have every size.
        let columns: Option<Vec<f32>> = columns.map(|tops| {
            let row_len = x.shape().last().map_or(0, |&len| len.min(x.len()));
            tops.iter().cycle().take(row_len).map(|&top| f32::from_bits(u32::from(top) << 15)).collect()
        });
        let importance = columns.as_deref().map(TensorView::from);
        if let Ok(blocks) = on_every_backend(|context| context.quantize_gguf(x, format, importance.as_ref()))
        {
            assert_eq!(Ok(spec_of(&blocks)), infer::quantize_gguf(x.dtype(), x.shape(), format));
            let back = narrowcast::dequantize_gguf(&blocks.view(), format, DType::F32).unwrap();
            assert_eq!(narrowcast::stats(&back.view()).unwrap().first_non_finite, None);
            let wide = narrowcast::cast(x, DType::F32, CastOptions::new()).unwrap();
            let again = narrowcast::quantize_gguf(&wide.view(), format, importance.as_ref()).unwrap();
            assert_eq!(again.as_bytes(), blocks.as_bytes());
        }
    });
});
