//! Every method of `Isa` and `Dot` on its own, against plain arithmetic, on each instruction set that the CPU has.

/// Declares a test that calls each of the generic functions with each instruction set, and with each listed lane type.
macro_rules! on_each_isa {
    ($($name:ident $(<$($lane:ty),*>)?;)*) => {
        mod tests {$(
            #[test]
            fn $name() {
                fn run<S: narrowcast_simd::isa::Isa>() {
                    let Some(isa) = S::detect() else { return println!("this CPU lacks {}", S::NAME) };
                    on_each_isa!(@call $name, isa $($(, $lane)*)?);
                }
                narrowcast_simd::by_tier!(run::<_>());
            }
        )*}
    };
    (@call $name:ident, $isa:ident) => { super::$name($isa) };
    (@call $name:ident, $isa:ident $(, $lane:ty)+) => { $(super::$name::<_, $lane>($isa);)+ };
}

mod arithmetic;
mod conversions;
mod dot;
mod lanes;
mod masks;
mod memory;
mod moving;
