//! Between one sub-byte element a byte and ONNX's bit stream. Both are casts of a type to itself.

use narrowcast_dispatch::Elementwise;
use narrowcast_types::Storage;

use crate::engine::{Map, MapSlice};
use crate::operators::require;
use crate::tensor::layout::check_len;
use crate::{DType, Element, Result, ScopedContext, Slot, Tensor, TensorView};

fn check_type(operation: &'static str, dtype: DType) -> Result<()> {
    require(dtype.is_sub_byte(), operation, dtype, "the 6-, 4- and 2-bit types")
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Packs sub-byte elements as ONNX does: one bit stream, lowest bits first, with spare bits zero.
    ///
    /// `out` has [`DType::byte_len`] bytes.
    ///
    /// ```
    /// use narrowcast::I2;
    ///
    /// # let context = narrowcast::Context::new()?;
    /// let (mut packed, mut back) = ([0u8; 2], [I2::MAX; 5]);
    /// context.pack_slice(&[I2::from_bits(0b11); 5], &mut packed)?;
    /// assert_eq!(packed, [0xFF, 0x03]);
    /// context.unpack_slice(&packed, &mut back)?;
    /// assert_eq!(back.map(I2::get), [-1; 5]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the type is not narrower than a byte, or `out` does not have exactly the packed bytes.
    pub fn pack_slice<'a, T: Element, S: Slot<Element = u8>>(
        &self,
        x: &[T],
        out: &'a mut [S],
    ) -> Result<&'a mut [u8]> {
        check_type("pack", T::DTYPE)?;
        let (from, to) = (Storage::unpacked(T::DTYPE), Storage::onnx(T::DTYPE));
        check_len("output bytes", to.bytes(x.len()), out.len())?;
        let op = const { Elementwise::normalize(T::DTYPE) };
        self.map_slice(MapSlice { op, src: bytemuck::cast_slice(x), from, count: x.len() }, out, to)
    }

    /// The inverse of [`pack_slice`](Self::pack_slice). The length of `out` gives the number of elements.
    ///
    /// # Errors
    ///
    /// If the type is not narrower than a byte, or `packed` does not have exactly the bytes of the elements.
    pub fn unpack_slice<'a, S: Slot>(&self, packed: &[u8], out: &'a mut [S]) -> Result<&'a mut [S::Element]> {
        let (dtype, count) = (S::Element::DTYPE, out.len());
        check_type("unpack", dtype)?;
        let (from, to) = (Storage::onnx(dtype), Storage::unpacked(dtype));
        check_len("packed bytes", from.bytes(count), packed.len())?;
        let op = const { Elementwise::normalize(S::Element::DTYPE) };
        self.map_slice(MapSlice { op, src: packed, from, count }, out, to)
    }

    /// A sub-byte tensor in ONNX's packed layout. [`cast_into`](Self::cast_into) does the same into a buffer.
    ///
    /// # Errors
    ///
    /// If the type is not narrower than a byte.
    pub fn pack(&self, x: &TensorView<'_>) -> Result<Tensor> {
        check_type("pack", x.dtype())?;
        self.run_into_tensor(
            &Map { op: Elementwise::normalize(x.dtype()), x },
            Storage::onnx(x.dtype()),
            x.shape(),
        )
    }

    /// A sub-byte tensor with one element a byte. [`cast_into`](Self::cast_into) does the same into a buffer.
    ///
    /// # Errors
    ///
    /// If the type is not narrower than a byte.
    pub fn unpack(&self, x: &TensorView<'_>) -> Result<Tensor> {
        check_type("unpack", x.dtype())?;
        self.run_into_tensor(
            &Map { op: Elementwise::normalize(x.dtype()), x },
            Storage::unpacked(x.dtype()),
            x.shape(),
        )
    }
}
