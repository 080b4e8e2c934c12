//! Cast, CastLike, IsInf, IsNaN, pack and unpack.

use narrowcast::{CastOptions, Context, DType, Error, IsInfOptions, RandomBits, infer};
use pyo3::prelude::*;

use crate::arguments::{Flag, random_bits};
use crate::call::{self, Destination};
use crate::error::OrRaise;
use crate::objects::Object;
use crate::operand::Operand;
use crate::packed::require_sub_byte;
use crate::{dtype, strings};

/// Casts `x` to the type `to`, rounding each exact value once, as ONNX's Cast does.
///
/// `to` is a NumPy, ml_dtypes or torch dtype, its name, or ONNX's name or number. With `saturate`, a float8
/// target clamps what it cannot hold. The `round_mode`s "up", "down" and "nearest" matter only for E8M0.
/// "stochastic" rounds to a signed float of at most 16 bits at random, with bits that follow from `seed`, and
/// from `offset` plus each element's row-major index.
/// A sub-byte result has one element a byte, unless `packed` is set or `out` is a `Packed`.
/// Returns `out` if it is given.
#[pyfunction]
#[pyo3(
    signature = (x, to, *, saturate = Flag(true), round_mode = "up", seed = None, offset = 0, packed = Flag(false), out = None),
    text_signature = "(x, to, *, saturate=True, round_mode='up', seed=None, offset=0, packed=False, out=None)"
)]
#[expect(clippy::too_many_arguments, reason = "keywords")]
pub fn cast<'py>(
    x: &Object<'py>,
    to: &Object<'py>,
    saturate: Flag,
    round_mode: &str,
    seed: Option<u64>,
    offset: u64,
    packed: Flag,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (x, dtype) = (Operand::input(x)?, dtype::parse(to)?);
    let options = options(saturate, round_mode, seed, offset)?;
    let out = Destination::new(out, packed.0)?.in_torch_pairs(dtype::names_torch_pairs(to, dtype)?);
    cast_to(&x, dtype, options, out)
}

/// Like `cast`, to the type of the tensor `like`.
#[pyfunction]
#[pyo3(
    signature = (x, like, *, saturate = Flag(true), round_mode = "up", seed = None, offset = 0, packed = Flag(false), out = None),
    text_signature = "(x, like, *, saturate=True, round_mode='up', seed=None, offset=0, packed=False, out=None)"
)]
#[expect(clippy::too_many_arguments, reason = "keywords")]
pub fn cast_like<'py>(
    x: &Object<'py>,
    like: &Object<'py>,
    saturate: Flag,
    round_mode: &str,
    seed: Option<u64>,
    offset: u64,
    packed: Flag,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (x, like, out) = (Operand::input(x)?, Operand::input(like)?, Destination::new(out, packed.0)?);
    let out = out.in_torch_pairs(like.is_torch && like.packed.is_some());
    cast_to(&x, like.dtype()?, options(saturate, round_mode, seed, offset)?, out)
}

/// Packs an array of 6-, 4- or 2-bit elements into ONNX's layout.
#[pyfunction]
pub fn pack<'py>(x: &Object<'py>) -> PyResult<Object<'py>> {
    repack("pack", x, true)
}

/// Unpacks a `Packed` into an ml_dtypes array, with one element a byte.
#[pyfunction]
pub fn unpack<'py>(packed: &Object<'py>) -> PyResult<Object<'py>> {
    repack("unpack", packed, false)
}

/// Marks the infinities of `x`, which has any float type. Returns `out` if it is given.
#[pyfunction]
#[pyo3(
    signature = (x, *, detect_negative = Flag(true), detect_positive = Flag(true), out = None),
    text_signature = "(x, *, detect_negative=True, detect_positive=True, out=None)"
)]
pub fn is_inf<'py>(
    x: &Object<'py>,
    detect_negative: Flag,
    detect_positive: Flag,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (x, out) = (Operand::input(x)?, Destination::new(out, false)?);
    let options = IsInfOptions::new().detect_negative(detect_negative.0).detect_positive(detect_positive.0);
    call::map(&x, out, infer::is_inf, |context, x, y| context.is_inf_into(x, options, y))
}

/// Marks the NaNs of `x`, which has any float type. Returns `out` if it is given.
#[pyfunction]
#[pyo3(signature = (x, *, out = None))]
pub fn is_nan<'py>(x: &Object<'py>, out: Option<Object<'py>>) -> PyResult<Object<'py>> {
    call::map(&Operand::input(x)?, Destination::new(out, false)?, infer::is_nan, Context::is_nan_into)
}

fn options(
    saturate: Flag,
    round_mode: &str,
    seed: Option<u64>,
    offset: u64,
) -> PyResult<(CastOptions, Option<RandomBits>)> {
    let options = CastOptions::new().saturate(saturate.0);
    match random_bits(round_mode, seed, offset)? {
        None => {
            let expected = "up, down, nearest or stochastic";
            let unknown =
                |_| Error::InvalidSetting { name: "round_mode", value: round_mode.into(), expected };
            Ok((options.round_mode(round_mode.parse().map_err(unknown).or_raise()?), None))
        }
        bits => Ok((options, bits)),
    }
}

fn repack<'py>(operation: &'static str, x: &Object<'py>, packed: bool) -> PyResult<Object<'py>> {
    let x = Operand::input(x)?;
    let dtype = x.dtype()?;
    require_sub_byte(operation, dtype)?;
    cast_to(&x, dtype, (CastOptions::new(), None), Destination::new(None, packed)?)
}

fn cast_to<'py>(
    x: &Operand<'py>,
    to: DType,
    (options, bits): (CastOptions, Option<RandomBits>),
    out: Destination<'py>,
) -> PyResult<Object<'py>> {
    if let Some(bits) = bits {
        // The bits follow row-major order, so the work cannot follow that of memory.
        return call::run(
            std::slice::from_ref(x),
            out,
            |xs| infer::cast_stochastic(xs[0].0, xs[0].1, to),
            |context, xs, y| context.cast_stochastic_into(&xs[0], options, bits, y),
        );
    }
    if to == DType::String || x.dtype()? == DType::String {
        return strings::cast(x, to, options, out);
    }
    call::map(
        x,
        out,
        |dtype, shape| infer::cast(dtype, shape, to),
        |context, x, y| context.cast_into(x, options, y),
    )
}
