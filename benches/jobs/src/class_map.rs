//! From the logits of a segmentation model to the class of each pixel.

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor};
use narrowcast_candle::TensorExt;
use narrowcast_ndarray::ArrayExt;
use ndarray::{Array, Array3, Array4, ArrayView1, Axis, Zip};

use crate::race;

const SHAPE: [usize; 4] = [1, 150, 512, 512];

fn first_maximum(scores: ArrayView1<'_, f32>) -> u32 {
    let better = |best: (u32, f32), (class, &score)| if score > best.1 { (class, score) } else { best };
    (0..).zip(scores).fold((0, f32::NEG_INFINITY), better).0
}

/// What someone who minds the cache would write. The compiler vectorises it.
fn by_planes(logits: &Array4<f32>) -> Array3<u32> {
    let mut tops = logits.index_axis(Axis(1), 0).to_owned();
    let mut classes = Array3::zeros(tops.dim());
    for (class, plane) in (0..).zip(logits.axis_iter(Axis(1))).skip(1) {
        Zip::from(&mut tops).and(&mut classes).and(plane).for_each(|top, best, &score| {
            (*top, *best) = if score > *top { (score, class) } else { (*top, *best) };
        });
    }
    classes
}

pub fn run() -> Result<()> {
    let tensor = Tensor::randn(0f32, 3.0, &SHAPE, &Device::Cpu)?;
    let ours = || Ok(tensor.arg_max(1)?);
    let maps =
        race("a class map in candle", 5, &[("candle", &|| Ok(tensor.argmax(1)?)), ("narrowcast", &ours)])?;
    ensure!(maps[0].to_vec3::<u32>()? == maps[1].to_vec3::<u32>()?, "the classes differ");

    let array = Array::from_shape_vec(SHAPE, tensor.flatten_all()?.to_vec1()?)?;
    let maps = race(
        "a class map in ndarray, on one thread",
        5,
        &[
            ("ndarray's map_axis", &|| Ok(array.map_axis(Axis(1), first_maximum))),
            ("a loop over planes with ndarray's Zip", &|| Ok(by_planes(&array))),
            ("narrowcast", &|| Ok(array.arg_max(Axis(1))?)),
        ],
    )?;
    ensure!(maps.iter().all(|map| map == maps[0]), "the classes differ");
    Ok(())
}
