//! The cases, as rows that are repeated until the inputs and the outputs together take the wanted bytes.

use narrowcast::DType::*;
use narrowcast::*;

use crate::case::{Case, Tensors};
use crate::weights::SCHEMES;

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
    reductions().chain(casts()).chain(searches()).chain(schemes()).chain(gguf())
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
    let there_and_back =
        [(F32, F16), (F32, BF16), (F32, F8E4M3Fn), (BF16, F8E4M3Fn), (BF16, F4E2M1), (I8, I4)];
    let casts = there_and_back.into_iter().flat_map(|(a, b)| [(a, b), (b, a)]).map(|(from, to)| {
        Case::new("Cast", format!("{from} to {to}"), matrices((from, ROW), [(to, ROW)]), |on, x, outs| {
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
    let quantize = formats.clone().map(move |format| {
        let tensors = matrices((F32, ROW), [blocks(format)]);
        Case::new("quantize_gguf", format!("float32 to {format}"), tensors, move |on, x, outs| {
            on.quantize_gguf_into(&x[0], format, None, &mut outs[0])
        })
    });
    quantize.chain(formats.map(move |format| {
        let tensors = matrices(blocks(format), [(BF16, ROW)]);
        let case =
            Case::new("dequantize_gguf", format!("{format} to bfloat16"), tensors, move |on, x, outs| {
                on.dequantize_gguf_into(&x[0], format, &mut outs[0])
            });
        Case { format: Some(format), ..case }
    }))
}
