//! All four operators, on built-in data or on the tensors of a safetensors file.
//!
//! ```sh
//! cargo run --release --example tour
//! cargo run --release --example tour -- model.safetensors
//! ```

use std::error::Error;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use narrowcast::{
    Backend, CastOptions, Context, DType, F4E2M1, F8E4M3Fn, IsInfOptions, ReduceOptions, Split, SplitOptions,
    Tensor, TensorView, bf16,
};
use safetensors::{Dtype, SafeTensors};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tour: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<()> {
    let context = Context::new()?;
    let all: Vec<_> = Backend::available().map(Backend::name).collect();
    println!("backend: {} (this CPU runs {})\n", context.backend(), all.join(", "));
    match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] => built_in(&context),
        [path] => file(&context, path.as_ref()).map_err(|error| format!("{path:?}: {error}").into()),
        _ => Err("give one safetensors file, or nothing for built-in data".into()),
    }
}

fn built_in(context: &Context) -> Result<()> {
    let values = [0.3f32, -1.7, 5.2, 1000.0, f32::NEG_INFINITY, -0.01];
    let x = TensorView::new(&values, &[2, 3])?;
    println!("x, 2 by 3           {values:?}");
    let float8 = context.cast(&x, DType::F8E4M3Fn, CastOptions::new())?;
    println!("Cast to float8      {:?}", float8.as_slice::<F8E4M3Fn>()?);
    let fp4 = context.cast(&x, DType::F4E2M1, CastOptions::new())?;
    println!("Cast to packed FP4  {:?}, in the bytes {:02X?}", fp4.to_vec::<F4E2M1>()?, fp4.as_bytes());
    println!("IsInf               {:?}", context.is_inf(&x, IsInfOptions::new())?.as_slice::<bool>()?);
    println!(
        "ReduceMax of rows   {:?}",
        context.reduce_max(&x, &[1], ReduceOptions::new())?.as_slice::<f32>()?
    );
    let columns = context.split_to_sequence(&x, Split::Ones, SplitOptions::new().axis(1))?;
    let columns: Vec<Vec<f32>> = columns.iter().map(TensorView::to_vec).collect::<narrowcast::Result<_>>()?;
    println!("SplitToSequence     {columns:?}\n");

    let weights: Vec<bf16> = (0..1 << 22).map(|index| bf16::from_f32(4.0 * (index as f32).sin())).collect();
    survey(context, &[TensorView::new(&weights, &[4096, 1024])?])
}

fn file(context: &Context, path: &Path) -> Result<()> {
    let bytes = std::fs::read(path)?;
    let model = SafeTensors::deserialize(&bytes).map_err(|error| {
        // The error can quote the file, whose text must not act on the terminal.
        format!("not a whole safetensors file: {}", error.to_string().escape_debug())
    })?;
    let mut tensors = Vec::new();
    for (_, tensor) in model.iter() {
        if let Some(dtype) = float_type(tensor.dtype()) {
            // In place: a tensor in a file may have no alignment at all.
            tensors.push(TensorView::from_bytes(dtype, tensor.data(), tensor.shape())?);
        }
    }
    if tensors.len() < model.len() {
        println!("left out {} tensors that are not floats of a byte or more", model.len() - tensors.len());
    }
    if tensors.iter().all(TensorView::is_empty) {
        return Err("it holds no floats of a byte or more".into());
    }
    survey(context, &tensors)
}

fn float_type(dtype: Dtype) -> Option<DType> {
    Some(match dtype {
        Dtype::F64 => DType::F64,
        Dtype::F32 => DType::F32,
        Dtype::F16 => DType::F16,
        Dtype::BF16 => DType::BF16,
        Dtype::F8_E4M3 => DType::F8E4M3Fn,
        Dtype::F8_E4M3FNUZ => DType::F8E4M3Fnuz,
        Dtype::F8_E5M2 => DType::F8E5M2,
        Dtype::F8_E5M2FNUZ => DType::F8E5M2Fnuz,
        Dtype::F8_E8M0 => DType::F8E8M0,
        _ => return None,
    })
}

/// Runs each operator over all the tensors, and prints what it found and how fast.
fn survey(context: &Context, tensors: &[TensorView<'_>]) -> Result<()> {
    let elements: usize = tensors.iter().map(TensorView::len).sum();
    let bytes: usize = tensors.iter().map(|x| x.len() * x.dtype().bits() / 8).sum();
    println!("tensors: {}, with {elements} elements in {:.1} MB", tensors.len(), bytes as f64 / 1e6);
    let report = |name: &str, took: Duration, found: String| {
        let rate = |amount: usize| amount as f64 / took.as_secs_f64() / 1e9;
        println!("{name:<20}{:6.2} G elements/s {:6.1} GB/s read   {found}", rate(elements), rate(bytes));
    };
    let megabytes = |ys: &[Tensor]| ys.iter().map(|y| y.as_bytes().len()).sum::<usize>() as f64 / 1e6;

    let (flags, took) = timed(
        context,
        tensors,
        |context, x| Ok(vec![context.is_inf(x, IsInfOptions::new())?]),
        |x, ys| context.is_inf_into(x, IsInfOptions::new(), &mut ys[0].view_mut()),
    )?;
    let infinities = flags.iter().flat_map(Tensor::as_bytes).filter(|&&flag| flag != 0).count();
    report("IsInf", took, format!("{infinities} infinities"));

    let last_axis = |x: &TensorView<'_>| if x.shape().is_empty() { &[][..] } else { &[-1] };
    let (maxima, took) = timed(
        context,
        tensors,
        |context, x| Ok(vec![context.reduce_max(x, last_axis(x), ReduceOptions::new())?]),
        |x, ys| context.reduce_max_into(x, last_axis(x), ReduceOptions::new(), &mut ys[0].view_mut()),
    )?;
    let mut rows: Vec<f64> = Vec::new();
    for y in &maxima {
        rows.extend(context.cast(&y.view(), DType::F64, CastOptions::new())?.as_slice::<f64>()?);
    }
    report(
        "ReduceMax of rows",
        took,
        format!("{} rows, largest {}", rows.len(), context.reduce_max_slice(&rows)?),
    );

    for (name, to) in [("Cast to float8", DType::F8E4M3Fn), ("Cast to packed FP4", DType::F4E2M1)] {
        let (codes, took) = timed(
            context,
            tensors,
            |context, x| Ok(vec![context.cast(x, to, CastOptions::new())?]),
            |x, ys| context.cast_into(x, CastOptions::new(), &mut ys[0].view_mut()),
        )?;
        report(name, took, format!("{:.1} MB of {to}", megabytes(&codes)));
    }

    let (parts, took) = timed(
        context,
        tensors,
        |context, x| {
            thirds(x).and_then(|(x, split, options)| context.split_to_sequence_owned(&x, split, options))
        },
        |x, ys| {
            let ((x, split, options), outs) = (thirds(x)?, ys.iter_mut().map(Tensor::view_mut));
            context.split_to_sequence_into(&x, split, options, &mut outs.collect::<Vec<_>>())
        },
    )?;
    report("SplitToSequence", took, format!("{} parts, {:.1} MB copied", parts.len(), megabytes(&parts)));
    println!("cross-check: every result has the same bits as the scalar backend's");
    Ok(())
}

/// Cuts the last axis in three. A scalar is taken as a list of one.
fn thirds<'a>(x: &TensorView<'a>) -> narrowcast::Result<(TensorView<'a>, Split<'static>, SplitOptions)> {
    let x = if x.shape().is_empty() { x.as_strided(&[1], &[1], 0)? } else { x.clone() };
    let third = x.shape()[x.shape().len() - 1].div_ceil(3).max(1);
    Ok((x, Split::Every(third as i64), SplitOptions::new().axis(-1)))
}

/// Gets all results in checked mode, then times one pass that writes over them, as a runtime would.
fn timed(
    context: &Context,
    tensors: &[TensorView<'_>],
    allocating: impl Fn(&Context, &TensorView<'_>) -> narrowcast::Result<Vec<Tensor>>,
    overwriting: impl Fn(&TensorView<'_>, &mut [Tensor]) -> narrowcast::Result<()>,
) -> Result<(Vec<Tensor>, Duration)> {
    let checked = context.clone().with_checked(true);
    let mut results =
        tensors.iter().map(|x| allocating(&checked, x)).collect::<narrowcast::Result<Vec<_>>>()?;
    let start = Instant::now();
    tensors.iter().zip(&mut results).try_for_each(|(x, ys)| overwriting(x, ys))?;
    let took = start.elapsed();
    Ok((results.into_iter().flatten().collect(), took))
}
