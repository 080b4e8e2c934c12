//! The floating-point control register. Hosts often switch on flush-to-zero or another rounding
//! mode, and either would change what the conversion instructions give.

/// Whether the controls are IEEE 754's defaults.
#[inline(always)]
pub fn float_env_is_default() -> bool {
    control::read() & control::SETTINGS == control::DEFAULT
}

/// Runs `work` with IEEE 754's default controls, then puts the caller's back.
#[inline(always)]
pub fn with_default_float_env<R>(work: impl FnOnce() -> R) -> R {
    if float_env_is_default() { work() } else { with_controls_reset(control::read(), work) }
}

#[cold]
#[inline(never)]
fn with_controls_reset<R>(found: control::Word, work: impl FnOnce() -> R) -> R {
    struct Restore(control::Word);

    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: this is the state in which the caller entered.
            unsafe { control::write(self.0) }
        }
    }

    // The compiler knows nothing of the register, and only a call keeps arithmetic between the writes.
    #[inline(never)]
    fn call<R>(work: impl FnOnce() -> R) -> R {
        work()
    }

    let _restore = Restore(found);
    // SAFETY: this is the state that Rust code assumes.
    unsafe { control::write(found & !control::SETTINGS | control::DEFAULT) };
    core::hint::black_box(call(core::hint::black_box(work)))
}

#[cfg(target_arch = "x86_64")]
mod control {
    use core::arch::asm;

    pub type Word = u32;
    /// MXCSR without its six sticky status flags.
    pub const SETTINGS: Word = 0xFFC0;
    /// All exceptions masked, round to nearest, subnormals kept.
    pub const DEFAULT: Word = 0x1F80;

    #[inline(always)]
    pub fn read() -> Word {
        let mut word = 0;
        // SAFETY: it writes four bytes to `word` and changes nothing else.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut word, options(nostack, preserves_flags)) };
        word
    }

    /// # Safety
    /// Rust code that computes with floats may run only under the default settings.
    pub unsafe fn write(word: Word) {
        // SAFETY: it reads four bytes of `word`; the caller answers for the new state.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const word, options(nostack)) }
    }
}

#[cfg(target_arch = "aarch64")]
mod control {
    use core::arch::asm;

    pub type Word = u64;
    /// All of FPCR; the status flags have a register of their own.
    pub const SETTINGS: Word = !0;
    pub const DEFAULT: Word = 0;

    #[inline(always)]
    pub fn read() -> Word {
        let word;
        // SAFETY: it only reads a register.
        unsafe { asm!("mrs {}, fpcr", out(reg) word, options(nomem, nostack, preserves_flags)) };
        word
    }

    /// # Safety
    /// Rust code that computes with floats may run only under the default settings.
    pub unsafe fn write(word: Word) {
        // SAFETY: the caller answers for the new state.
        unsafe { asm!("msr fpcr, {}", in(reg) word, options(nostack, preserves_flags)) }
    }
}

/// Elsewhere the controls are left alone. WebAssembly has none.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod control {
    pub type Word = u8;
    pub const SETTINGS: Word = !0;
    pub const DEFAULT: Word = 0;

    pub fn read() -> Word {
        DEFAULT
    }

    /// # Safety
    /// None: it does nothing.
    pub unsafe fn write(_: Word) {}
}
