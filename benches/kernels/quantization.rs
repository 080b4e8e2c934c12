//! Quantizing and dequantizing, in rows of 4096.

use std::cell::LazyCell;

use criterion::Criterion;
use narrowcast::DType::{BF16, F8E4M3Fn, F32, I4, I8};
use narrowcast::{
    CastOptions, DequantizeLinearOptions, QuantizeLinearOptions, QuantizeOptions, QuantizedView, ScaleRule,
    Scheme, TensorView, infer,
};

use crate::case::Case;
use crate::weights::SCHEMES;

pub fn bench(criterion: &mut Criterion, size: &str, count: usize) {
    let (shape, scale) = (&[count / 4096, 4096], TensorView::new(&[0.3f32], &[]).unwrap());
    let case = |family, name: &str, from, to| {
        Case::new(format!("{size}/{family}/{name}"), from, shape, to, &[shape])
    };
    for codes in [I8, I4, F8E4M3Fn] {
        case("quantize_linear", codes.name(), F32, codes).bench(criterion, None, |context, x, outs| {
            context.quantize_linear_into(x, &scale, None, QuantizeLinearOptions::new(), &mut outs[0])
        });
        case("dequantize_linear", codes.name(), codes, F32).bench(criterion, None, |context, x, outs| {
            context.dequantize_linear_into(x, &scale, None, DequantizeLinearOptions::new(), &mut outs[0])
        });
    }
    let searches = [("nvfp4 search", Scheme::NVFP4), ("int4-group search", Scheme::INT4_GROUP)]
        .map(|(name, plain)| (name, plain.scale_rule(ScaleRule::Search)));
    let searches = searches.into_iter().filter(|_| size == "cache");
    for (name, scheme) in SCHEMES.map(|name| (name, name.parse().unwrap())).into_iter().chain(searches) {
        let (_, spec) = infer::quantize(BF16, shape, scheme).unwrap();
        case("quantize", name, BF16, scheme.element).and_output(spec.clone()).bench(
            criterion,
            None,
            |context, x, outs| {
                let [codes, scales] = outs else { unreachable!("there are two outputs") };
                context.quantize_into(x, scheme, QuantizeOptions::new(), codes, scales).map(drop)
            },
        );
        case("fake_quantize", name, BF16, BF16).bench(criterion, None, |context, x, outs| {
            context.fake_quantize_into(x, scheme, QuantizeOptions::new(), &mut outs[0])
        });
        let scales = LazyCell::new(|| {
            let values: Vec<f32> = (0..spec.len()).map(|index| 1.0 + (index % 7) as f32).collect();
            narrowcast::cast(
                &TensorView::new(&values, spec.shape()).unwrap(),
                spec.dtype(),
                CastOptions::new(),
            )
            .unwrap()
        });
        let tensor_scale = scheme.has_tensor_scale().then_some(0.3);
        case("dequantize", name, scheme.element, BF16).bench(criterion, None, |context, x, outs| {
            let parts = QuantizedView::new(scheme, x.clone(), scales.view()).with_tensor_scale(tensor_scale);
            context.dequantize_into(&parts, &mut outs[0])
        });
    }
}
