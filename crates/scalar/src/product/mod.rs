//! The product of activations and prepared weights, as the manual's formula has it.

mod weights;

use narrowcast_types::Activations;
use narrowcast_types::product::{BLOCK, Weights};

pub use self::weights::{Row, code_values};
use crate::quantize::{PLAIN_NAN, nearest_integer};

/// One output: `x` times a row of the weights, plus `bias`. `x` comes in pieces of whole blocks, padded with zeros.
pub fn output<'a>(
    x: impl Iterator<Item = &'a [f32]>,
    (weights, row): (&Weights<'_>, usize),
    bias: f32,
    activations: Activations,
) -> f32 {
    let row = Row::new(weights, row);
    let sum = match activations {
        Activations::Int8 => sum_of_integers(x.flat_map(|x| x.chunks(BLOCK)), &row, weights),
        _ => x.flatten().zip(row.values()).fold(0.0, |sum, (&x, weight)| mul_add(x, weight, sum)),
    };
    // Adding +0 turns -0 into +0, and changes nothing else.
    let y = sum + bias + 0.0;
    if y.is_nan() { PLAIN_NAN } else { y }
}

fn sum_of_integers<'a>(
    blocks: impl Iterator<Item = &'a [f32]>,
    row: &Row<'_>,
    &Weights { format, columns, .. }: &Weights<'_>,
) -> f32 {
    let (group, unit, mut sum) = (format.group.min(BLOCK), format.codes.unit(), 0.0);
    for (x, start) in blocks.zip((0..columns).step_by(BLOCK)) {
        let x = &x[..BLOCK.min(columns - start)];
        if !x.iter().all(|x| x.is_finite()) {
            return PLAIN_NAN;
        }
        let step = (x.iter().fold(0f32, |most, x| most.max(x.abs())) / 127.0).max(f32::MIN_POSITIVE);
        for (x, first) in x.chunks(group).zip((start..).step_by(group)) {
            let (mut products, mut total) = (0, 0);
            for (x, column) in x.iter().zip(first..) {
                let rounded = nearest_integer(x / step);
                products += rounded * (row.code(column) / unit) as i64;
                total += rounded;
            }
            let (scale, minimum) = row.factors(first);
            sum = mul_add(mul_add(minimum, total as f32, products as f32 * (scale * unit)), step, sum);
        }
    }
    sum
}

/// `a * b + c`, rounded once, which `core` lacks.
fn mul_add(a: f32, b: f32, c: f32) -> f32 {
    let (product, addend) = (f64::from(a) * f64::from(b), f64::from(c));
    let (larger, smaller) = if product.abs() > addend.abs() { (product, addend) } else { (addend, product) };
    let sum = larger + smaller;
    let lost = smaller - (sum - larger);
    // An inexact sum that ends in 0 could be a false tie for f32. Its neighbour towards the true sum ends in 1.
    let is_doubtful = sum.is_finite() && lost != 0.0 && sum.to_bits() % 2 == 0;
    (match is_doubtful {
        true if lost > 0.0 => sum.next_up(),
        true => sum.next_down(),
        false => sum,
    }) as f32
}
