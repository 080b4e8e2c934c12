//! The formats whose scale is a formula.

use core::f64::consts::LOG2_E;

use narrowcast_types::gguf::{Direct, Layout, Meaning};

use super::arithmetic::{extreme, inverse, power_of_two, range};
use super::bits::{write, write_halves};

pub fn quantize(layout: &Layout, direct: Direct, x: &[f32], block: &mut [u8]) {
    let ([lowest, highest], bias) = (layout.codes.range(), layout.codes.bias());
    let (scale, minimum) = match direct {
        Direct::Extreme => (extreme(x) / lowest as f32, 0.0),
        Direct::Range => {
            let [low, high] = range(x);
            ((high - low) / highest as f32, low)
        }
        Direct::Magnitude => (extreme(x).abs() / highest as f32, 0.0),
        Direct::PowerOfTwo => return under_power_of_two(layout, x, block),
    };
    let code = |&x: &f32| match (x - minimum) * inverse(scale) {
        // The scale was too small to invert, or the range too large. ggml's conversion then gives 0.
        steps if !steps.is_finite() => 0,
        // This sum is exact in f64, so halves go away from zero.
        steps if direct == Direct::Magnitude => (f64::from(steps) + 0.5f64.copysign(steps.into())) as i32,
        steps => ((steps + (bias as f32 + 0.5)) as i32).min(highest + bias),
    };
    write_halves(block, layout, scale, minimum);
    write(block, &layout.codes, x.iter().map(code));
}

fn under_power_of_two(layout: &Layout, x: &[f32], block: &mut [u8]) {
    let (Meaning::Table(values), amax) = (layout.codes.meaning, extreme(x).abs()) else {
        panic!("E2M1 is a table")
    };
    // The top binade of E2M1 starts at 2^2. Where the byte would be negative, ggml's wraps round.
    block[0] = if amax == 0.0 { 0 } else { (floor_of_log2(amax) - 2 + 127) as u8 };
    let scale = power_of_two(i32::from(block[0]) - 128);
    let code = |&x: &f32| {
        let error = |code: i32| (f32::from(values[code as usize]) * scale - x).abs();
        (1..16).fold(0, |best, code| if error(code) < error(best) { code } else { best })
    };
    write(block, &layout.codes, x.iter().map(code));
}

/// The floor of the logarithm after that was rounded to f32, which lifts the values just below a power of two.
fn floor_of_log2(x: f32) -> i32 {
    let above = (f64::from(x).to_bits() >> 52) as i32 - 1022;
    let share = f64::from(x) / f64::from_bits(((above + 1023) as u64) << 52);
    // Where the rounding could reach `above`, the logarithm is its own tangent to far more bits than f32 has.
    if (f64::from(above) + (share - 1.0) * LOG2_E) as f32 == above as f32 { above } else { above - 1 }
}
