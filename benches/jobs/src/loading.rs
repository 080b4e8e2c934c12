//! Quantizing a model as it is loaded.

use std::path::Path;

use anyhow::Result;
use candle_core::Device;
use candle_core::quantized::{GgmlDType, QTensor};
use candle_core::safetensors::MmapedSafetensors;
use narrowcast_candle::narrowcast::{self, TensorView};
use narrowcast_candle::{TensorExt, to_qtensor};

use crate::race;

#[expect(unsafe_code, reason = "it is candle's fastest way to read a file")]
fn map(folder: &Path) -> Result<MmapedSafetensors> {
    // SAFETY: nothing writes to the models while this runs.
    Ok(unsafe { MmapedSafetensors::new(folder.join("model.safetensors")) }?)
}

pub fn quantize_at_load(folder: &Path) -> Result<()> {
    for dtype in [GgmlDType::Q4K, GgmlDType::Q8_0] {
        let load = |quantize: &dyn Fn(&MmapedSafetensors, &str) -> Result<QTensor>| {
            let file = map(folder)?;
            let matrices = file.tensors().into_iter().filter(|(_, stored)| stored.shape().len() == 2);
            matrices.map(|(name, _)| quantize(&file, &name)).collect::<Result<Vec<_>>>()
        };
        // Rows of 576 are not whole blocks of Q4_K, so every way sees each matrix as one row.
        let tensor = |file: &MmapedSafetensors, name: &str| file.load(name, &Device::Cpu)?.flatten_all();
        let straight = |file: &MmapedSafetensors, name: &str| {
            let bytes = file.get(name)?.data();
            Ok(to_qtensor(
                &TensorView::from_bytes(narrowcast::DType::BF16, bytes, &[bytes.len() / 2])?,
                dtype,
                None,
            )?)
        };
        race(
            &format!("load bf16 weights and quantize them to {dtype:?}"),
            3,
            &[
                ("candle", &|| load(&|file, name| Ok(QTensor::quantize(&tensor(file, name)?, dtype)?))),
                ("narrowcast, from candle's tensors", &|| {
                    load(&|file, name| Ok(tensor(file, name)?.to_qtensor(dtype, None)?))
                }),
                ("narrowcast, from the mapped file", &|| load(&straight)),
            ],
        )?;
    }
    Ok(())
}
