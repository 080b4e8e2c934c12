//! Between candle's tensors and narrowcast's.

use candle_core::op::BackpropOp;
use candle_core::{CpuStorage, Error, Result, Shape, Storage, Tensor, bail};
use narrowcast::{DType, TensorView};

/// Lists candle's types, each with ours, and with what makes its vector out of one of our tensors.
macro_rules! types {
    ($($theirs:ident, $ours:ident, $take:path;)*) => {
        pub fn dtype_of(dtype: candle_core::DType) -> Result<DType> {
            match dtype {
                $(candle_core::DType::$theirs => Ok(DType::$ours),)*
                _ => bail!("narrowcast does not know candle's type {dtype:?}"),
            }
        }

        fn bytes_of(storage: &CpuStorage) -> &[u8] {
            match storage {
                $(CpuStorage::$theirs(elements) => bytemuck::cast_slice(elements),)*
            }
        }

        fn storage_of(tensor: narrowcast::Tensor) -> Result<CpuStorage> {
            match tensor.dtype() {
                $(DType::$ours => $take(tensor).map(CpuStorage::$theirs).map_err(Error::wrap),)*
                DType::Bool => Ok(CpuStorage::U8(tensor.into_bytes())),
                other => bail!("candle has no type {other}"),
            }
        }
    };
}

types! {
    U8, U8, narrowcast::Tensor::into_vec;
    U32, U32, narrowcast::Tensor::into_vec;
    I16, I16, narrowcast::Tensor::into_vec;
    I32, I32, narrowcast::Tensor::into_vec;
    I64, I64, narrowcast::Tensor::into_vec;
    BF16, BF16, narrowcast::Tensor::into_vec;
    F16, F16, narrowcast::Tensor::into_vec;
    F32, F32, narrowcast::Tensor::into_vec;
    F64, F64, narrowcast::Tensor::into_vec;
    F8E4M3, F8E4M3Fn, into_codes;
    F8E8M0, F8E8M0, into_codes;
    F6E2M3, F6E2M3, into_codes;
    F6E3M2, F6E3M2, into_codes;
    F4, F4E2M1, into_codes;
}

/// candle keeps the types of under a byte as safetensors does, which is packed.
fn into_codes<T: bytemuck::Pod>(mut tensor: narrowcast::Tensor) -> narrowcast::Result<Vec<T>> {
    if tensor.dtype().is_sub_byte() && !tensor.view().is_packed() {
        tensor = narrowcast::pack(&tensor.view())?;
    }
    Ok(bytemuck::cast_vec(tensor.into_bytes()))
}

fn on_cpu(storage: &Storage) -> Result<&CpuStorage> {
    let device = match storage {
        Storage::Cpu(storage) => return Ok(storage),
        Storage::Cuda(_) => "CUDA",
        Storage::Metal(_) => "Metal",
    };
    bail!("narrowcast runs on the CPU, and this tensor is on a {device} device; move it with `to_device`")
}

/// Lends `tensor` to `work`, as the input of any of narrowcast's operators.
///
/// # Errors
///
/// If the tensor is not on the CPU, or `work` fails.
pub fn with_view<R>(
    tensor: &Tensor,
    work: impl FnOnce(&TensorView<'_>) -> narrowcast::Result<R>,
) -> Result<R> {
    let (storage, layout) = tensor.storage_and_layout();
    let (bytes, dtype) = (bytes_of(on_cpu(&storage)?), dtype_of(tensor.dtype())?);
    let lend = || {
        let all = TensorView::from_bytes(dtype, bytes, &[bytes.len() * 8 / dtype.bits()])?;
        let unpacked;
        let all = match layout.contiguous_offsets() {
            _ if !all.is_packed() => all,
            Some((0, len)) => {
                return work(&TensorView::from_bytes(
                    dtype,
                    all.slice_axis(0, 0..len)?.as_bytes()?,
                    layout.dims(),
                )?);
            }
            _ => {
                unpacked = narrowcast::unpack(&all)?;
                unpacked.view()
            }
        };
        let strides: Vec<isize> = layout.stride().iter().map(|&stride| stride as isize).collect();
        work(&all.as_strided(layout.dims(), &strides, layout.start_offset())?)
    };
    lend().map_err(Error::wrap)
}

/// The result of one of narrowcast's operators as a tensor of candle's. Bools become `U8`. It keeps its memory, unless
/// it holds FP4 or FP6 that has to be packed.
///
/// # Errors
///
/// If candle lacks its type.
pub fn into_candle(tensor: narrowcast::Tensor) -> Result<Tensor> {
    let shape = Shape::from(tensor.shape());
    Ok(Tensor::from_storage(Storage::Cpu(storage_of(tensor)?), shape, BackpropOp::none(), false))
}

#[test]
fn another_device_is_named() {
    let error = on_cpu(&Storage::Cuda(candle_core::CudaStorage)).unwrap_err();
    assert!(error.to_string().contains("is on a CUDA device"), "{error}");
}
