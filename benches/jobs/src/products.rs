//! `Linear` against candle's `QMatMul`, on the same `QTensor`.

use anyhow::Result;
use candle_core::quantized::{GgmlDType, QMatMul, QStorage, QTensor};
use candle_core::{Device, Module, Tensor};
use narrowcast_candle::{Linear, TensorExt};

use crate::race;

/// One row is multiplied by so many bytes of copies of a matrix, which exceeds every cache.
const FROM_MEMORY: usize = 192 << 20;

pub fn run() -> Result<()> {
    use GgmlDType::*;
    let shapes = [(4096, 4096), (14336, 4096), (4096, 14336), (1536, 576)];
    for (dtype, (rows, columns)) in
        [Q4_0, Q8_0, Q4K, Q5K, Q6K].into_iter().flat_map(|dtype| shapes.map(|shape| (dtype, shape)))
    {
        if columns % dtype.block_size() != 0 {
            continue;
        }
        let part = Tensor::randn(0f32, 1.0, (128, columns), &Device::Cpu)?.to_qtensor(dtype, None)?;
        let bytes = part.data()?.repeat(rows / 128);
        let matrix =
            || QTensor::new(QStorage::from_data(bytes[..].into(), &Device::Cpu, dtype)?, (rows, columns));
        for (count, copies) in [(1, FROM_MEMORY.div_ceil(bytes.len())), (64, 1), (512, 1)] {
            let theirs =
                (0..copies).map(|_| Ok(QMatMul::from_qtensor(matrix()?)?)).collect::<Result<Vec<_>>>()?;
            let ours = (0..copies)
                .map(|_| Ok(Linear::from_qtensor(&matrix()?, None)?))
                .collect::<Result<Vec<_>>>()?;
            let x = Tensor::randn(0f32, 1.0, (count, columns), &Device::Cpu)?;
            race(
                &format!("{count} rows times {rows} by {columns} in {dtype:?}"),
                3,
                &[("candle", &|| apply_all(&theirs, &x)), ("narrowcast", &|| apply_all(&ours, &x))],
            )?;
        }
    }
    Ok(())
}

fn apply_all(layers: &[impl Module], x: &Tensor) -> Result<()> {
    Ok(layers.iter().try_for_each(|layer| layer.forward(x).map(drop))?)
}
