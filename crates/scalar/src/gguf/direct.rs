//! The formats whose scale is a formula.

use core::f64::consts::LOG2_E;

use narrowcast_types::gguf::{Direct, Layout, Meaning, Scale};

use super::arithmetic::{extreme, inverse, nearest, power_of_two, range, sum};
use super::bits::{write, write_codes, write_half, write_halves};

pub fn quantize(layout: &Layout, direct: Direct, x: &[f32], block: &mut [u8]) {
    let ([lowest, highest], bias) = (layout.codes.range(), layout.codes.bias());
    let (scale, minimum) = match direct {
        Direct::Extreme => (extreme(x) / lowest as f32, 0.0),
        Direct::Range => {
            let [low, high] = range(x);
            ((high - low) / highest as f32, low)
        }
        Direct::Magnitude => (extreme(x).abs() / highest as f32, 0.0),
        Direct::Unit => (extreme(x).abs(), 0.0),
        Direct::Mean => return under_mean(layout, x, block),
        Direct::Factor => return by_factor(layout, x, block),
        Direct::PowerOfTwo => return under_power_of_two(layout, x, block),
        Direct::E4M3 => return under_e4m3(layout, x, block),
    };
    let code = |&x: &f32| match (x - minimum) * inverse(scale) {
        // The scale was too small to invert, or the range too large. ggml's conversion then gives 0, to which only
        // the ternary formats add their bias.
        steps if !steps.is_finite() => i32::from(direct == Direct::Unit && layout.len == 256),
        // This sum is exact in f64, so halves go away from zero.
        steps if matches!(direct, Direct::Magnitude | Direct::Unit) => {
            (f64::from(steps) + 0.5f64.copysign(steps.into())) as i32 + bias
        }
        steps => ((steps + (bias as f32 + 0.5)) as i32).min(highest + bias),
    };
    write_halves(block, layout, scale, minimum);
    write_codes(block, layout, x.iter().map(code));
    if let Some(offset) = layout.sums {
        write_half(block, offset, x.iter().map(code).sum::<i32>() as f32 * scale);
    }
}

fn under_mean(layout: &Layout, x: &[f32], block: &mut [u8]) {
    write_halves(block, layout, sum(x.iter().map(|x| x.abs())) / x.len() as f32, 0.0);
    write(block, &layout.codes, x.iter().map(|&x| i32::from(x >= 0.0)));
}

fn by_factor(layout: &Layout, x: &[f32], block: &mut [u8]) {
    let (Scale::Single, Some(offset)) = (layout.scale, layout.sums) else { panic!("it is not Q8_K") };
    let factor = -127.0 / extreme(x);
    if extreme(x) == 0.0 {
        return;
    }
    let code = |&x: &f32| i32::from(nearest(factor * x).min(127) as i8);
    block[..4].copy_from_slice(&factor.recip().to_le_bytes());
    write(block, &layout.codes, x.iter().map(code));
    for (sum, x) in block[offset..].as_chunks_mut().0.iter_mut().zip(x.chunks(16)) {
        *sum = (x.iter().map(code).sum::<i32>() as i16).to_le_bytes();
    }
}

fn under_power_of_two(layout: &Layout, x: &[f32], block: &mut [u8]) {
    let amax = extreme(x).abs();
    // The top binade of E2M1 starts at 2^2. Where the byte would be negative, ggml's wraps round.
    block[0] = if amax == 0.0 { 0 } else { (floor_of_log2(amax) - 2 + 127) as u8 };
    let scale = power_of_two(i32::from(block[0]) - 128);
    write(block, &layout.codes, x.iter().map(|&x| nearest_entry(layout, x, scale)));
}

fn under_e4m3(layout: &Layout, x: &[f32], block: &mut [u8]) {
    let byte = |index: usize| {
        e4m3_of(extreme(&x[index / layout.sub_len * layout.sub_len..][..layout.sub_len]).abs() / 6.0)
    };
    (0..layout.subs()).for_each(|sub| block[sub] = byte(sub * layout.sub_len));
    let code = |(index, &x)| nearest_entry(layout, x, half_of_e4m3(byte(index)));
    write(block, &layout.codes, x.iter().enumerate().map(code));
}

/// The first code whose value lies nearest to `x`.
fn nearest_entry(layout: &Layout, x: f32, scale: f32) -> i32 {
    let Meaning::Table(values) = layout.codes.meaning else { panic!("E2M1 is a table") };
    let error = |code: i32| (f32::from(values[code as usize]) * scale - x).abs();
    (1..16).fold(0, |best, code| if error(code) < error(best) { code } else { best })
}

/// ggml's rounding to E4M3. Ties go up, a subnormal never rounds to a normal, and all the top binade becomes 448.
fn e4m3_of(x: f32) -> u8 {
    if x < power_of_two(-6) {
        return ((x * 512.0 + 0.5) as u8).min(7);
    }
    let value = |code: u8| 2.0 * half_of_e4m3(code);
    (8..0x78).find(|&code| x < value(code).midpoint(value(code + 1))).unwrap_or(0x7E)
}

/// ggml ignores the sign. It takes the positive NaN for 0, and the negative one for the number after 448.
pub fn half_of_e4m3(byte: u8) -> f32 {
    match (i32::from(byte / 8 % 16), f32::from(byte % 8)) {
        _ if byte == 0x7F => 0.0,
        (0, mantissa) => mantissa * power_of_two(-10),
        (exponent, mantissa) => (8.0 + mantissa) * power_of_two(exponent - 11),
    }
}

/// The floor of the logarithm after that was rounded to f32, which lifts the values just below a power of two.
fn floor_of_log2(x: f32) -> i32 {
    let above = (f64::from(x).to_bits() >> 52) as i32 - 1022;
    let share = f64::from(x) / f64::from_bits(((above + 1023) as u64) << 52);
    // Where the rounding could reach `above`, the logarithm is its own tangent to far more bits than f32 has.
    if (f64::from(above) + (share - 1.0) * LOG2_E) as f32 == above as f32 { above } else { above - 1 }
}
