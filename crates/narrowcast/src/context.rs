//! The value that says how operators run.

use core::fmt;

use narrowcast_dispatch::verify::{Call, against_scalar};
use narrowcast_dispatch::{self as dispatch, float_env_is_default, with_default_float_env};
use narrowcast_types::{DType, Output, Storage};

use crate::engine::Engine;
use crate::{Backend, Result};

/// How operators run: the backend, the threads, and whether calls are checked. Every operator is a method.
///
/// It is cheap to clone, and can be shared between threads.
///
/// ```
/// use narrowcast::{Backend, Context};
///
/// for backend in Backend::available() {
///     let context = Context::new()?.with_backend(backend).with_checked(true);
///     assert_eq!(context.reduce_max_slice(&[-2i8, -1])?, -1);
/// }
/// # Ok::<(), narrowcast::Error>(())
/// ```
#[derive(Clone)]
pub struct Context {
    backend: Backend,
    checked: bool,
    #[cfg(feature = "std")]
    pub(crate) executor: Option<alloc::sync::Arc<dyn crate::Executor>>,
}

impl Context {
    /// The best backend, serial and unchecked, unless the environment says otherwise.
    ///
    /// `NARROWCAST_BACKEND` names a backend, and `NARROWCAST_CHECK=1` turns checking on. A value that is
    /// unknown, or that this CPU cannot run, is an error. Without `std` there is no environment.
    pub fn new() -> Result<Self> {
        let backend =
            variable("NARROWCAST_BACKEND").map_or_else(|| Ok(Backend::best()), |name| name.parse())?;
        let checked = match variable("NARROWCAST_CHECK") {
            None => false,
            Some(value) if value == "0" || value == "1" => value == "1",
            Some(value) => {
                return Err(crate::Error::InvalidSetting {
                    name: "NARROWCAST_CHECK",
                    value,
                    expected: "0 or 1",
                });
            }
        };
        Ok(Self::from(backend).with_checked(checked))
    }

    /// The context of the free functions: what [`Context::new`] gave at its first use.
    #[cfg(feature = "std")]
    #[inline]
    pub fn global() -> Result<&'static Self> {
        static GLOBAL: std::sync::OnceLock<Result<Context>> = std::sync::OnceLock::new();
        GLOBAL.get_or_init(Self::new).as_ref().map_err(Clone::clone)
    }

    /// Runs on `backend`.
    #[must_use]
    pub fn with_backend(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// In checked mode every call also runs the scalar reference, and returns the first difference as
    /// [`Error::Mismatch`](crate::Error::Mismatch). That is slow, and allocates the result twice.
    #[must_use]
    pub fn with_checked(self, checked: bool) -> Self {
        Self { checked, ..self }
    }

    /// The backend that operators run on.
    pub fn backend(&self) -> Backend {
        self.backend
    }

    /// Whether calls are checked against the scalar reference.
    pub fn is_checked(&self) -> bool {
        self.checked
    }

    /// Whether a call on `count` elements needs none of what `run` and the engine provide.
    #[inline(always)]
    pub(crate) fn can_run_directly(&self, count: usize) -> bool {
        // From here on, their cost is lost in that of the kernel.
        const SHORT: usize = 2048;
        count < SHORT && !self.checked && float_env_is_default()
    }

    pub(crate) fn engine(&self, backend: dispatch::Backend) -> Engine<'_> {
        #[cfg(feature = "std")]
        return Engine { backend, executor: self.executor.as_deref() };
        #[cfg(not(feature = "std"))]
        return Engine { backend, executor: None };
    }

    /// Fills `out` by `compute`, under the default floating-point controls, and checked if that is asked.
    pub(crate) fn run(
        &self,
        operator: &'static str,
        input: DType,
        (mut out, output): (Output<'_>, Storage),
        compute: impl Fn(Engine<'_>, Output<'_>),
    ) -> Result<()> {
        let mut compute = |backend, out: Output<'_>| compute(self.engine(backend), out);
        if self.checked {
            let result =
                self.run_checked(Call { operator, input, output, bytes: out.len() }, &mut compute)?;
            out.write(0, &result);
        } else {
            with_default_float_env(|| compute(self.backend.0, out));
        }
        Ok(())
    }

    pub(crate) fn run_checked(
        &self,
        call: Call,
        compute: &mut dyn FnMut(dispatch::Backend, Output<'_>),
    ) -> Result<alloc::vec::Vec<u8>> {
        with_default_float_env(|| against_scalar(self.backend.0, call, compute))
    }
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Context");
        fields.field("backend", &self.backend).field("checked", &self.checked);
        #[cfg(feature = "std")]
        fields.field("threads", &self.executor.as_ref().map_or(1, |executor| executor.threads()));
        fields.finish()
    }
}

/// A serial, unchecked context on this backend, whatever the environment says.
impl From<Backend> for Context {
    fn from(backend: Backend) -> Self {
        Self {
            backend,
            checked: false,
            #[cfg(feature = "std")]
            executor: None,
        }
    }
}

/// An empty variable counts as unset, as shells and CI systems expect.
#[cfg(feature = "std")]
fn variable(name: &str) -> Option<alloc::string::String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}

#[cfg(not(feature = "std"))]
fn variable(_: &str) -> Option<alloc::string::String> {
    None
}

#[cfg(test)]
mod tests {
    use std::string::ToString;

    use narrowcast_dispatch::faulty;

    use crate::*;

    fn mismatch<T>(result: Result<T>) -> (&'static str, DType, DType, usize, u128, u128) {
        let Err(Error::Mismatch(found)) = result else { panic!("the fault was not caught") };
        (found.operator, found.input, found.output, found.index, found.expected, found.actual)
    }

    fn checked(backend: narrowcast_dispatch::Backend) -> Context {
        Context::from(Backend(backend)).with_checked(true)
    }

    #[test]
    fn checked_mode_reports_a_wrong_cast_and_leaves_the_output_alone() {
        let (x, mut y) = ([1.0f32, 2.0, 1000.0, -1000.0], [F8E4M3Fn::from_bits(9); 4]);
        let error = checked(faulty::CAST).cast_slice(&x, &mut y).unwrap_err();
        assert_eq!(
            error.to_string(),
            "Cast from float32 to float8_e4m3fn differs at index 2: backend faulty gave 0x7F, scalar gave 0x7E"
        );
        assert_eq!(y.map(F8E4M3Fn::to_bits), [9; 4]);
        // Unchecked, the same call goes through: the fault is real.
        assert_eq!(
            checked(faulty::CAST).with_checked(false).cast_slice(&x, &mut y).unwrap()[2].to_bits(),
            0x7F
        );
    }

    #[test]
    fn checked_mode_reports_the_other_operators() {
        let values = [1.0f32, 0.0, f32::NEG_INFINITY, 2.0];
        let x = TensorView::new(&values, &[2, 2]).unwrap();
        let (f32_, minus_inf) = (DType::F32, 0xFF80_0000);

        let found = mismatch(checked(faulty::IS_INF).is_inf_mask(&x, IsInfOptions::new()));
        assert_eq!(found, ("IsInf", f32_, DType::Bool, 2, 1, 0));
        let found = mismatch(checked(faulty::REDUCE_MAX).reduce_max(&x, &[1], ReduceOptions::new()));
        assert_eq!(found, ("ReduceMax", f32_, f32_, 1, 0x4000_0000, minus_inf));
        let found = mismatch(checked(faulty::STATS).stats(&[f32::NAN][..].into()));
        assert_eq!(found, ("Stats", f32_, DType::U64, 0, 1, 0));
        let found = mismatch(checked(faulty::SCALE_RULE).quantize(
            &[7f32][..].into(),
            Scheme::MXFP4,
            QuantizeOptions::new(),
        ));
        assert_eq!(found, ("Quantize", f32_, DType::F8E8M0, 0, 127, 128));
        let (scale, zero) = ([1f32][..].into(), [5u8][..].into());
        let found = mismatch(checked(faulty::QUANTIZE).quantize_linear(
            &x,
            &scale,
            Some(&zero),
            QuantizeLinearOptions::new(),
        ));
        assert_eq!(found, ("QuantizeLinear", f32_, DType::U8, 0, 6, 1));
        let by_column = SplitOptions::new().axis(1);
        let found = mismatch(checked(faulty::SPLIT).split_to_sequence_owned(&x, Split::Ones, by_column));
        assert_eq!(found, ("SplitToSequence", f32_, f32_, 1, minus_inf, 0x3F80_0000));
    }
}
