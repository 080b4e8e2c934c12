//! How values lie in a file's bytes.

use anyhow::Result;
use narrowcast::{DType, GgufFormat, infer};

use super::tensor::Spec;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// An element for each. Those of under a byte are packed.
    Plain(DType),
    Gguf(GgufFormat),
}

impl Format {
    /// The fewest values that fill whole bytes, and those bytes.
    pub fn unit(self) -> (usize, usize) {
        match self {
            Self::Plain(dtype) => {
                // The largest power of two that divides both its bits and 8.
                let shared = 1 << dtype.bits().trailing_zeros().min(3);
                (8 / shared, dtype.bits() / shared)
            }
            Self::Gguf(format) => (format.block_len(), format.block_bytes()),
        }
    }

    pub fn byte_len(self, count: usize) -> u64 {
        let (len, bytes) = self.unit();
        count as u64 * bytes as u64 / len as u64
    }

    /// The type of the elements as which the library takes the bytes.
    pub fn dtype(self) -> DType {
        if let Self::Plain(dtype) = self { dtype } else { DType::U8 }
    }

    /// How many of those elements hold so many values.
    pub fn elements(self, count: usize) -> usize {
        if let Self::Plain(_) = self { count } else { self.byte_len(count) as usize }
    }

    pub fn blocks(self) -> Option<GgufFormat> {
        if let Self::Gguf(format) = self { Some(format) } else { None }
    }

    /// The elements of a tensor whose values have this shape. It fails unless its rows are whole blocks.
    pub fn spec(self, name: &str, shape: &[usize]) -> Result<Spec> {
        let blocks =
            self.blocks().map(|format| infer::quantize_gguf(DType::F16, shape, format)).transpose()?;
        let shape = blocks.as_ref().map_or(shape, |blocks| blocks.shape()).into();
        Ok(Spec { name: name.into(), dtype: self.dtype(), shape })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Plain(dtype) => dtype.name(),
            Self::Gguf(format) => format.name(),
        }
    }
}
