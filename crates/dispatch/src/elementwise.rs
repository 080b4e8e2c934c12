//! The operators that map each element on its own: casts, tests and copies.

use narrowcast_kernels_copy::{COPY_ROWS, CopyRows};
use narrowcast_scalar as scalar;
use narrowcast_simd::codecs::Attributes;
use narrowcast_simd::driver::Route;
use narrowcast_simd::isa::ByTier;
use narrowcast_types::{CastOptions, DType, Error, IsInfOptions, Output, Rows, Run, Storage};

use crate::self_test::{COUNT, Trial};
use crate::{Backend, Policy, Traffic, Volume};

/// An operator together with the kernels for its types. Made in a `const`, it links no others.
#[derive(Clone, Copy, Debug)]
pub struct Elementwise {
    operator: Operator,
    kernels: Kernels,
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "predicates"), expect(dead_code))]
enum Operator {
    Copy,
    Cast(CastOptions),
    IsInf(IsInfOptions),
    IsNan,
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "predicates"), expect(dead_code))]
enum Kernels {
    /// It is named here, and not where it is called, so that other operators do not link it.
    Copy(&'static ByTier<CopyRows>),
    Map(Route, Attributes),
    AlwaysFalse,
}

impl Elementwise {
    /// The bytes as they are, for any type that is stored alike on both sides.
    pub const COPY: Self = Self { operator: Operator::Copy, kernels: Kernels::Copy(&COPY_ROWS) };

    /// The cast of a type to itself. It packs or unpacks sub-byte codes, and makes bools 0 or 1.
    pub const fn normalize(dtype: DType) -> Self {
        Self::cast_by(match narrowcast_kernels_copy::normalize(dtype) {
            Some(kernel) => Some(Route::of(kernel)),
            None => None,
        })
    }

    /// The cast between two numeric types, with ONNX's defaults.
    #[cfg(feature = "cast")]
    pub const fn cast(from: DType, to: DType) -> Self {
        Self::cast_by(narrowcast_kernels_cast::route(from, to))
    }

    /// Like `cast`, and quicker for types that are known only at run time.
    #[cfg(feature = "cast")]
    #[inline(always)]
    pub fn find_cast(from: DType, to: DType) -> Self {
        Self::cast_by(narrowcast_kernels_cast::find_route(from, to))
    }

    #[inline(always)]
    const fn cast_by(route: Option<Route>) -> Self {
        let kernels = match route {
            Some(route) => Kernels::Map(route, Attributes::of_cast(CastOptions::new())),
            None => Kernels::Copy(&COPY_ROWS),
        };
        Self { operator: Operator::Cast(CastOptions::new()), kernels }
    }

    /// The same cast with other options.
    #[inline(always)]
    pub fn with_options(mut self, options: CastOptions) -> Self {
        if let Kernels::Map(_, attributes) = &mut self.kernels {
            attributes.cast = options;
        }
        Self { operator: Operator::Cast(options), ..self }
    }

    /// IsInf, from a float type to bools or a bit mask.
    #[cfg(feature = "predicates")]
    pub const fn is_inf(dtype: DType, options: IsInfOptions) -> Self {
        Self::test(Operator::IsInf(options), narrowcast_kernels_predicates::is_inf(dtype, options))
    }

    /// IsNaN, from a float type to bools or a bit mask.
    #[cfg(feature = "predicates")]
    pub const fn is_nan(dtype: DType) -> Self {
        Self::test(Operator::IsNan, narrowcast_kernels_predicates::is_nan(dtype))
    }

    #[cfg(feature = "predicates")]
    const fn test(operator: Operator, test: Option<narrowcast_kernels_predicates::Test>) -> Self {
        match test {
            Some((kernel, attributes)) => {
                Self { operator, kernels: Kernels::Map(Route::of(kernel), attributes) }
            }
            None => Self { operator, kernels: Kernels::AlwaysFalse },
        }
    }

    /// ONNX's name for the operator.
    #[inline]
    pub fn name(&self) -> &'static str {
        match self.operator {
            Operator::Copy | Operator::Cast(_) => "Cast",
            Operator::IsInf(_) => "IsInf",
            Operator::IsNan => "IsNaN",
        }
    }

    /// What an element costs at least, for [`Volume::or_work`](crate::Volume::or_work). A single kernel keeps up with
    /// the bytes that it moves, or nearly.
    #[inline]
    pub fn cost(&self, backend: Backend) -> usize {
        match (backend.tier, &self.kernels) {
            (Some(tier), Kernels::Map(route, _)) if route.is_staged(tier) => 8,
            _ => 0,
        }
    }

    /// Whether it leaves every byte as it is.
    #[inline]
    pub fn only_copies(&self) -> bool {
        matches!(self.kernels, Kernels::Copy(_))
    }

    /// Fills the start of `dst`, which is not packed, from elements that lie two apart. It returns how many it has
    /// taken, and that is none unless its kernel can read them in place.
    #[inline]
    pub fn apply_to_every_other(
        &self,
        backend: Backend,
        elements: &Rows<'_>,
        dst: Output<'_>,
        traffic: &Traffic<'_>,
    ) -> usize {
        match (backend.tier, &self.kernels) {
            (Some(tier), Kernels::Map(route, attributes)) => {
                route.run_on_every_other(tier, (elements, dst), *attributes, traffic)
            }
            _ => 0,
        }
    }

    /// Fills the output of `run`. In line and with constant kernels, this comes down to calling one.
    #[inline(always)]
    pub fn apply<'o>(&self, backend: Backend, mut run: Run<'_, 'o>, traffic: &Traffic<'o>) {
        assert!(!backend.has_fault("panic"), "a planted panic");
        let Some(tier) = backend.tier else { return self.operator.by_reference(run) };
        match self.kernels {
            Kernels::Map(..) if backend.has_fault("IsInf") && self.name() == "IsInf" => run.dst.fill(0),
            Kernels::Map(route, mut attributes) => {
                attributes.cast.saturate &= !(backend.has_fault("Cast") && run.to.dtype() == DType::F8E4M3Fn);
                route.run(tier, run, attributes, traffic);
            }
            Kernels::Copy(kernels) => kernels.get(tier)(&Rows::one(run.src).into(), run.dst, traffic),
            Kernels::AlwaysFalse => run.dst.fill(0),
        }
    }
}

impl Operator {
    #[inline(never)]
    fn by_reference(self, run: Run<'_, '_>) {
        match self {
            Self::Copy => scalar::copy_rows(Rows::one(run.src).into(), run.dst),
            Self::Cast(options) => scalar::cast(run, options),
            Self::IsInf(options) => scalar::is_inf(run, options),
            Self::IsNan => scalar::is_nan(run),
        }
    }
}

pub fn self_test(trial: &Trial<'_>) -> Result<(), Error> {
    let from = trial.from.dtype();
    check_one(trial, Elementwise::normalize(from), trial.from, 0)?;
    #[cfg(feature = "cast")]
    {
        use narrowcast_types::RoundMode;

        let default = CastOptions::new();
        for to in DType::all().filter(|dtype| dtype.is_numeric()) {
            // Claiming a huge size brings in the streaming stores, and the casts by table.
            for (storage, options, bytes) in [
                (Storage::onnx(to), default, 0),
                (Storage::unpacked(to), default.saturate(false).round_mode(RoundMode::Nearest), usize::MAX),
                (Storage::onnx(to), default.round_mode(RoundMode::Down), usize::MAX),
            ] {
                check_one(trial, Elementwise::cast(from, to).with_options(options), storage, bytes)?;
            }
        }
    }
    #[cfg(feature = "predicates")]
    if from.is_float() {
        let both = IsInfOptions::new();
        for to in [Storage::onnx(DType::Bool), Storage::BIT_MASK] {
            for options in [both, both.detect_negative(false), both.detect_positive(false)] {
                check_one(trial, Elementwise::is_inf(from, options), to, 0)?;
            }
            check_one(trial, Elementwise::is_nan(from), to, 0)?;
        }
        if !from.is_sub_byte() {
            check_every_other(trial, Elementwise::is_inf(from, both))?;
            check_every_other(trial, Elementwise::is_nan(from))?;
        }
    }
    Ok(())
}

fn check_one(trial: &Trial<'_>, operator: Elementwise, to: Storage, bytes: usize) -> Result<(), Error> {
    trial.compare(operator.name(), (to, COUNT), &|backend, dst| {
        let run = Run { src: trial.src, from: trial.from, dst, to, count: COUNT };
        Traffic::scope(
            Volume { bytes, multiplier: bytes.max(1), policy: Policy::of_this_cpu() },
            |traffic| operator.apply(backend, run, traffic),
        );
    })
}

#[cfg(feature = "predicates")]
fn check_every_other(
    trial @ &Trial { src, from, .. }: &Trial<'_>,
    operator: Elementwise,
) -> Result<(), Error> {
    let (elements, to) =
        (Rows::dense(src, 2 * from.size()).columns(0..from.size()), Storage::onnx(DType::Bool));
    trial.compare(operator.name(), (to, elements.count), &|backend, mut dst| {
        for index in operator.apply_to_every_other(backend, &elements, dst.reborrow(), &Traffic::cached())
            ..elements.count
        {
            operator.operator.by_reference(Run {
                src: elements.row(index),
                from,
                dst: dst.slice(index..index + 1),
                to,
                count: 1,
            });
        }
    })
}
