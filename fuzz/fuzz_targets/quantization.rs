//! The linear operators and block quantization, against scalar and against inference.

#![no_main]

use libfuzzer_sys::arbitrary::{self, Arbitrary};
use libfuzzer_sys::fuzz_target;
use narrowcast::ScaleRule::*;
use narrowcast::*;
use narrowcast_fuzz::{Input, MAX_ELEMENTS, Number, Type, on_every_backend, spec_of};

#[derive(Arbitrary, Debug)]
enum Case {
    /// With `fitted`, the factors get the shape that the attributes call for, and keep only their elements.
    Linear {
        axis: Number,
        block_size: Number,
        types: [Option<Type>; 2],
        saturate: bool,
        fitted: bool,
        factors: (Input, Option<Input>),
    },
    Dynamic,
    Blocks {
        element: Type,
        axis: Option<Number>,
        /// For stochastic rounding.
        seed: Option<u64>,
        block: (u8, Number, Number),
        rule: u8,
        scale_dtype: Option<Type>,
        tensor_amax: Option<f32>,
        tensor_scale: Option<f32>,
        to: Type,
        /// An axis and a range of the result, to dequantize alone.
        part: [Number; 3],
    },
}

fuzz_target!(|case: (Case, Input)| case.1.with_view(|x| match case.0 {
    Case::Linear { axis, block_size, types, saturate, fitted, factors: (ref scale, ref zero) } => {
        let [output, precision] = types.map(|dtype| dtype.map(Type::get));
        let options = QuantizeLinearOptions::new()
            .axis(axis.get())
            .block_size(block_size.get())
            .output_dtype(output)
            .precision(precision)
            .saturate(saturate);
        let shape = fitted.then(|| scale_shape(x.shape(), options)).flatten();
        scale.with_view_shaped(shape.as_deref(), |scale| match zero {
            Some(zero) => {
                zero.with_view_shaped(shape.as_deref(), |zero| linear(x, scale, Some(zero), options))
            }
            None => linear(x, scale, None, options),
        });
    }
    Case::Dynamic => {
        let results = on_every_backend(|context| context.dynamic_quantize_linear(x));
        assert!(results.iter().all(|(_, scale, _)| *scale > 0.0 && scale.is_finite()));
        assert_eq!(
            results.map(|(codes, ..)| spec_of(&codes)),
            infer::dynamic_quantize_linear(x.dtype(), x.shape())
        );
    }
    Case::Blocks {
        element,
        axis,
        seed,
        block: (kind, rows, cols),
        rule,
        scale_dtype,
        tensor_amax,
        tensor_scale,
        to,
        part,
    } => {
        let [rows, cols] = [rows, cols].map(|len| len.get() as usize);
        let block =
            [BlockShape::Tensor, BlockShape::Row, BlockShape::Group(cols), BlockShape::Tile(rows, cols)]
                [usize::from(kind) % 4];
        let mut scheme = Scheme::new(
            element.get(),
            block,
            [Ratio, Floor, Even, Ceil, RCeil, TwoLevel, Search][usize::from(rule) % 7],
        );
        scheme.scale_dtype = scale_dtype.map_or(scheme.scale_dtype, Type::get);
        blocks(
            x,
            (scheme.axis(axis.map_or(-1, Number::get)), seed),
            QuantizeOptions::new().tensor_amax(tensor_amax).tensor_scale(tensor_scale),
            to.get(),
            part.map(Number::get),
        );
    }
}));

fn scale_shape(shape: &[usize], options: QuantizeLinearOptions) -> Option<Vec<usize>> {
    let (axis, mut blocks) =
        (usize::try_from(options.axis).ok().filter(|&axis| axis < shape.len())?, shape.to_vec());
    match usize::try_from(options.block_size).ok()? {
        0 => blocks = vec![shape[axis]],
        block => blocks[axis] = shape[axis].div_ceil(block),
    }
    Some(blocks)
}

fn linear(
    x: &TensorView<'_>,
    scale: &TensorView<'_>,
    zero: Option<&TensorView<'_>>,
    options: QuantizeLinearOptions,
) {
    let inputs = (
        (x.dtype(), x.shape()),
        (scale.dtype(), scale.shape()),
        zero.map(|zero| (zero.dtype(), zero.shape())),
    );
    let spec = |y: Tensor| spec_of(&y);
    let codes = on_every_backend(|context| context.quantize_linear(x, scale, zero, options));
    assert_eq!(codes.map(spec), infer::quantize_linear(inputs.0, inputs.1, inputs.2, options));

    let options = DequantizeLinearOptions::new()
        .axis(options.axis)
        .block_size(options.block_size)
        .output_dtype(options.output_dtype);
    let values = on_every_backend(|context| context.dequantize_linear(x, scale, zero, options));
    assert_eq!(values.map(spec), infer::dequantize_linear(inputs.0, inputs.1, inputs.2, options));
}

fn blocks(
    x: &TensorView<'_>,
    (scheme, seed): (Scheme, Option<u64>),
    options: QuantizeOptions,
    to: DType,
    [axis, start, end]: [i64; 3],
) {
    // An empty input can have any number of scales.
    if infer::quantize(x.dtype(), x.shape(), scheme).is_ok_and(|(_, scales)| scales.len() > MAX_ELEMENTS) {
        return;
    }
    let quantize = |context: &Context| match seed {
        Some(seed) => context.quantize_stochastic(x, scheme, options, RandomBits::new(seed)),
        None => context.quantize(x, scheme, options),
    };
    let Ok(q) = on_every_backend(quantize) else { return };
    let Ok(values) = on_every_backend(|context| context.dequantize(&q.view(), to)) else { return };
    if seed.is_none() {
        let in_one_pass = on_every_backend(|context| context.fake_quantize(x, scheme, options)).unwrap();
        assert_eq!(in_one_pass.as_bytes(), dequantize(&q.view(), x.dtype()).unwrap().as_bytes());
    }
    let is_finite = |x: &TensorView<'_>| stats(x).unwrap().first_non_finite.is_none();
    assert_eq!(is_finite(&dequantize(&q.view(), x.dtype()).unwrap().view()), is_finite(x));
    // The sums must not depend on the backend, nor on the strides.
    let dense = cast(x, x.dtype(), CastOptions::new()).unwrap();
    let apart = on_every_backend(|context| context.difference(x, &values.view())).unwrap();
    assert_eq!(apart.to_words(), difference(&dense.view(), &values.view()).unwrap().to_words());

    let before = stats(x).unwrap();
    let not_finite = before.nan_count + before.pos_inf_count + before.neg_inf_count;
    assert!(stats(&values.view()).unwrap().nan_count >= not_finite);

    let range = start as usize..end as usize;
    if let Ok(part) = q.view().slice_axis(axis, range.clone()) {
        let expected = cast(&values.view().slice_axis(axis, range).unwrap(), to, CastOptions::new()).unwrap();
        assert_eq!(
            on_every_backend(|context| context.dequantize(&part, to)).unwrap().as_bytes(),
            expected.as_bytes()
        );
    }
    if let ([_, row_len @ (1..)], Ok(bytes), -1, None) = (x.shape(), x.as_bytes(), scheme.axis, seed)
        && scheme.scale_rule != Search
    {
        planned(bytes, x.dtype(), *row_len, &q);
    }
}

fn planned(values: &[u8], dtype: DType, row_len: usize, q: &Quantized) {
    let expected = dequantize(&q.view(), dtype).unwrap();
    for context in Backend::available().map(Context::from) {
        let options = QuantizeOptions::new().tensor_scale(q.tensor_scale);
        // A plan takes only rows of whole bytes, and an empty matrix can have rows of any length.
        let Ok(plan) = context.plan_quantize(q.scheme, dtype, row_len, options) else {
            return assert!(values.is_empty() || !(row_len * q.scheme.element.bits()).is_multiple_of(8));
        };
        let [mut codes, mut scales, mut back] =
            [q.codes.as_bytes(), q.scales.as_bytes(), values].map(|bytes| vec![0xA5u8; bytes.len()]);
        plan.quantize(values, &mut codes, &mut scales).unwrap();
        assert_eq!((&codes[..], &scales[..]), (q.codes.as_bytes(), q.scales.as_bytes()));
        assert_eq!(plan.dequantize(&codes, &scales, &mut back).unwrap(), expected.as_bytes());
    }
}
