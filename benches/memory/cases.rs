//! The cases, as rows that are repeated until the inputs and the outputs together take the wanted bytes.

use narrowcast::DType::*;
use narrowcast::*;

use crate::case::{Case, Tensors};
use crate::weights::{self, SCHEMES};

const ROW: usize = 4096;

/// Matrices with so many rows, each of a type and a length.
fn matrices<const N: usize>(
    inputs: (DType, usize),
    outputs: [(DType, usize); N],
) -> impl Fn(usize) -> Tensors {
    move |rows| {
        let spec = |(dtype, len)| TensorSpec::new(dtype, &[rows, len]).unwrap();
        [vec![spec(inputs)], outputs.map(spec).into()]
    }
}

pub fn all() -> impl Iterator<Item = Case> {
    reductions().chain(casts()).chain(searches()).chain(schemes()).chain(gguf()).chain(packing())
}

fn reductions() -> impl Iterator<Item = Case> {
    let types = [F32, BF16, I8].into_iter();
    let rows = types.clone().flat_map(|dtype| [3, 32, 1024].map(|len| (dtype, len))).chain([(I32, 5)]);
    let rows = rows.map(|(dtype, len)| {
        let tensors = matrices((dtype, len), [(dtype, 1)]);
        Case::new("ReduceMax", format!("{dtype}, rows of {len}"), tensors, |on, x, outs| {
            on.reduce_max_into(&x[0], &[1], ReduceOptions::new(), &mut outs[0])
        })
    });
    let others = [("all", 1024, &[0, 1][..]), ("1024 columns", 1024, &[0]), ("3 columns", 3, &[0])];
    rows.chain(types.flat_map(move |dtype| {
        others.map(|(name, len, axes)| {
            Case::new("ReduceMax", format!("{dtype}, {name}"), matrices((dtype, len), []), |on, x, _| {
                on.reduce_max(&x[0], axes, ReduceOptions::new()).map(drop)
            })
        })
    }))
}

fn casts() -> impl Iterator<Item = Case> {
    let floats = [(F32, F16), (F32, BF16), (F32, F8E4M3Fn), (BF16, F8E4M3Fn), (BF16, F4E2M1)];
    let there_and_back = floats.into_iter().chain([(F16, I8), (BF16, I8), (I8, I4)]);
    let fused = there_and_back.flat_map(|(a, b)| [("Cast", a, b), ("Cast", b, a)]);
    // These are among the many pairs that take two kernels.
    let staged = [(F64, BF16), (I32, F16), (F16, I16)].map(|(from, to)| ("StagedCast", from, to));
    let by_table = [(F8E4M3Fn, F8E5M2), (F6E2M3, F8E4M3Fn), (F4E2M1, F8E4M3Fn)]
        .map(|(from, to)| ("TableCast", from, to));
    let casts = fused.chain(staged).chain(by_table).map(|(family, from, to)| {
        Case::new(family, format!("{from} to {to}"), matrices((from, ROW), [(to, ROW)]), |on, x, outs| {
            on.cast_into(&x[0], CastOptions::new(), &mut outs[0])
        })
    });
    casts.chain([F64, F32, BF16, F8E5M2].map(|dtype| {
        Case::new("IsInf", dtype.to_string(), matrices((dtype, ROW), [(Bool, ROW)]), |on, x, outs| {
            on.is_inf_into(&x[0], IsInfOptions::new(), &mut outs[0])
        })
    }))
}

fn searches() -> impl Iterator<Item = Case> {
    let rows = [F32, BF16, I8].into_iter().flat_map(|dtype| [80, 1000, 128_256].map(|len| (dtype, len)));
    rows.map(|(dtype, len)| {
        let tensors = matrices((dtype, len), [(I64, 1)]);
        Case::new("ArgMax", format!("{dtype}, rows of {len}"), tensors, |on, x, outs| {
            on.arg_max_into(&x[0], ArgOptions::new().axis(1), &mut outs[0])
        })
    })
}

fn schemes() -> impl Iterator<Item = Case> {
    let schemes = SCHEMES.into_iter().map(|name| (name, name.parse::<Scheme>().unwrap()));
    let tensors = |scheme, rows| -> Tensors {
        let (codes, scales) = infer::quantize(BF16, &[rows, ROW], scheme).unwrap();
        [vec![TensorSpec::new(BF16, &[rows, ROW]).unwrap()], vec![codes, scales]]
    };
    let dequantize = schemes.clone().map(move |(name, scheme)| {
        let tensors = move |rows| {
            let [values, parts] = tensors(scheme, rows);
            [parts, values]
        };
        Case::new("dequantize", format!("{name} to bfloat16"), tensors, move |on, x, outs| {
            let parts = QuantizedView::new(scheme, x[0].clone(), x[1].clone());
            on.dequantize_into(
                &parts.with_tensor_scale(scheme.has_tensor_scale().then_some(0.3)),
                &mut outs[0],
            )
        })
    });
    dequantize.chain(schemes.map(move |(name, scheme)| {
        let tensors = move |rows| tensors(scheme, rows);
        let case = Case::new("quantize", format!("bfloat16 to {name}"), tensors, move |on, x, outs| {
            let [codes, scales] = outs else { unreachable!("there are two outputs") };
            on.quantize_into(&x[0], scheme, QuantizeOptions::new(), codes, scales).map(drop)
        });
        Case { reads_twice: scheme.has_tensor_scale() || scheme.block == BlockShape::Tensor, ..case }
    }))
}

fn gguf() -> impl Iterator<Item = Case> {
    use GgufFormat::*;
    let formats = [Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, MXFP4, NVFP4].into_iter();
    let blocks = |format: GgufFormat| (U8, ROW / format.block_len() * format.block_bytes());
    let quantize = formats.clone().chain([Q8_K]).map(move |format| {
        let tensors = matrices((F32, ROW), [blocks(format)]);
        Case::new("quantize_gguf", format!("float32 to {format}"), tensors, move |on, x, outs| {
            on.quantize_gguf_into(&x[0], format, None, &mut outs[0])
        })
    });
    let dequantize = move |family, format, to| {
        let tensors = matrices(blocks(format), [(to, ROW)]);
        Case::new(family, format!("{format} to {to}"), tensors, move |on, x, outs| {
            on.dequantize_gguf_into(&x[0], format, &mut outs[0])
        })
        .encoded_by(move |values| weights::blocks(values, format))
    };
    quantize
        .chain(formats.map(move |format| dequantize("dequantize_gguf", format, BF16)))
        .chain(GgufFormat::all().map(move |format| dequantize("DequantizePacked", format, F32)))
}

fn packing() -> impl Iterator<Item = Case> {
    let new = PackOptions::new();
    let rows = (1..=8).map(move |bits| (format!("{bits} bits"), new.bits(Some(bits)), 1 << bits));
    let columns = [3, 4].map(|bits| {
        (format!("{bits} bits, columns of words"), new.bits(Some(bits)).axis(0).output_type(U32), 1 << bits)
    });
    let trits = ("five trits".into(), new.radix(Some(3)).group_size(Some(5)), 3);
    let forms = rows.chain(columns).chain([trits]);
    let tensors = |options, rows| -> Tensors {
        [TensorSpec::new(U8, &[rows, ROW]), infer::pack_codes(U8, &[rows, ROW], options)]
            .map(|spec| vec![spec.unwrap()])
    };
    let below = |limit: u32| {
        move |values: &[f32]| Vec::from_iter(values.iter().map(|x| (x.to_bits() / 256 % limit) as u8))
    };
    let pack = forms.clone().map(move |(name, options, limit)| {
        Case::new(
            "Pack",
            name,
            move |rows| tensors(options, rows),
            move |on, x, outs| on.pack_codes_into(&x[0], options, &mut outs[0]),
        )
        .encoded_by(below(limit))
    });
    pack.chain(forms.map(move |(name, options, _)| {
        let tensors = move |rows| {
            let [codes, words] = tensors(options, rows);
            [words, codes]
        };
        Case::new("Unpack", name, tensors, move |on, x, outs| {
            on.unpack_codes_into(&x[0], options, &mut outs[0])
        })
        .encoded_by(below(3u32.pow(5)))
    }))
}
