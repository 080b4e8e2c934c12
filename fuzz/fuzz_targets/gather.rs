//! Rows, slices and joins of a quantized tensor of any scheme: against scalar, and against dequantizing all of it.

#![no_main]

use libfuzzer_sys::fuzz_target;
use narrowcast::{BlockShape, ConcatOptions, DType, QuantizeOptions, Scheme, TensorView};
use narrowcast_fuzz::{Input, Number, codes_of, numbers, on_every_backend};

/// The length and the axis of groups that replace those of the scheme.
type Groups = Option<(u8, i8)>;

fuzz_target!(|case: (u8, Groups, [u8; 3], Vec<Number>, Input)| {
    let (scheme, groups, [rows, across, cut], ids, input) = case;
    let named = Scheme::named().cycle().nth(scheme.into()).unwrap();
    let scheme = groups
        .map_or(named, |(len, axis)| named.block(BlockShape::Group(len.into())).axis((axis % 3).into()));
    let unit = scheme.gguf_format().map_or(7, |format| format.block_len());
    let (rows, ids) = (usize::from(rows % 9), numbers(&ids));
    input.with_view_shaped(Some(&[rows, usize::from(across % 6) * unit]), |x| {
        let Ok(q) = on_every_backend(|context| context.quantize(x, scheme, QuantizeOptions::new())) else {
            return;
        };
        let (q, ids) = (q.view(), &ids[..ids.len().min(64)]);
        let all = narrowcast::dequantize(&q, DType::F32).unwrap();
        let found = on_every_backend(|context| context.gather(&q, &TensorView::from(ids), DType::F32));
        let len = rows as i64;
        assert_eq!(found.is_ok(), ids.iter().all(|id| (-len..len).contains(id)));
        if let Ok(found) = found {
            let row = |id: &i64| id.rem_euclid(len) as usize;
            let rows = ids
                .iter()
                .map(row)
                .flat_map(|row| codes_of(&all.view().slice_axis(0, row..row + 1).unwrap()));
            assert_eq!(found.as_bytes(), Vec::from_iter(rows));
        }

        let cut = usize::from(cut) % (rows + 1);
        let (Ok(top), Ok(bottom)) = (q.slice_axis(0, 0..cut), q.slice_axis(0, cut..rows)) else { return };
        let parts = [top, bottom];
        if let Ok(joined) = on_every_backend(|context| context.concat_quantized(&parts, ConcatOptions::new()))
        {
            assert_eq!(
                narrowcast::dequantize(&joined.view(), DType::F32).unwrap().as_bytes(),
                all.as_bytes()
            );
        }
    });
});
