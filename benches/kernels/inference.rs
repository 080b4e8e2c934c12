//! ArgMax, TopK, Concat, DynamicQuantizeLinear and stochastic rounding.

use criterion::Criterion;
use narrowcast::{
    ArgOptions, CastOptions, ConcatOptions,
    DType::{BF16, F4E2M1, F8E4M3Fn, F16, F32, I8, I64, U8},
    RandomBits, TensorSpec, TopKOptions,
};

use crate::case::Case;
use crate::peers;

pub fn bench(criterion: &mut Criterion, size: &str, count: usize) {
    for dtype in [F32, BF16, I8] {
        for (layout, len, inner) in
            [("rows of 32000", 32000, 1), ("rows of 80", 80, 1), ("19 planes", 19, 4096)]
        {
            let shape = [count / (len * inner), len, inner];
            let case = Case::new(
                format!("{size}/arg_max/{dtype} {layout}"),
                dtype,
                &shape,
                I64,
                &[&[shape[0], 1, inner]],
            );
            case.bench(criterion, peers::arg_max(dtype, &shape), |context, x, outs| {
                context.arg_max_into(x, ArgOptions::new().axis(1), &mut outs[0])
            });
        }
        let (shape, best) = ([count / 32000, 32000], [count / 32000, 50]);
        let case = Case::new(format!("{size}/top_k/{dtype} 50 of 32000"), dtype, &shape, I64, &[&best]);
        case.and_output(TensorSpec::new(dtype, &best).unwrap()).bench(criterion, None, |context, x, outs| {
            let [indices, values] = outs else { unreachable!("there are two outputs") };
            context.top_k_into(x, best[1], TopKOptions::new(), values, indices)
        });
    }
    for (dtype, every) in [(F32, 1024), (F32, 1), (U8, 1)] {
        // The three parts lie end to end in the input.
        let (rows, name) = (count / (3 * every), format!("{size}/concat/{dtype} 3 parts of {every}"));
        let case = Case::new(name, dtype, &[3 * rows, every], dtype, &[&[rows, 3 * every]]);
        case.bench(criterion, peers::concat(dtype, 3, every), |context, x, outs| {
            let part = |index: usize| x.slice_axis(0, index * rows..(index + 1) * rows);
            context.concat_into(&[part(0)?, part(1)?, part(2)?], ConcatOptions::new().axis(1), &mut outs[0])
        });
    }
    let case = |name: String, to| Case::new(format!("{size}/{name}"), F32, &[count], to, &[&[count]]);
    case("dynamic_quantize_linear/float32".into(), U8).bench(criterion, None, |context, x, outs| {
        context.dynamic_quantize_linear_into(x, &mut outs[0]).map(drop)
    });
    for to in [BF16, F16, F8E4M3Fn, F4E2M1] {
        case(format!("stochastic/float32 to {to}"), to).bench(criterion, None, |context, x, outs| {
            context.cast_stochastic_into(x, CastOptions::new(), RandomBits::new(7), &mut outs[0])
        });
    }
}
