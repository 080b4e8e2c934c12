//! Block quantization that finds its own scales, and its inverse.

use alloc::format;
use alloc::string::ToString;

use narrowcast_dispatch::verify::Call;
use narrowcast_dispatch::with_default_float_env;
use narrowcast_types::{Output, Storage};

use super::{Described, expect_dtype, expect_scale_shape, is_value, require};
use crate::engine::scale::{BlockQuantizer, Grid, Scaling, Stored, scale, tensor_scale};
use crate::tensor::layout::{PerAxis, element_count};
use crate::{
    BlockShape, Context, DType, Error, QuantizeOptions, Quantized, QuantizedView, Result, ScaleRule, Scheme,
    Tensor, TensorView, TensorViewMut, memory,
};

const VALUES: &str = "float32, float16 or bfloat16";

/// A scheme's blocks on a tensor of some shape.
pub struct Blocking {
    grid: Grid,
    pub scale_shape: PerAxis<usize>,
}

impl Blocking {
    /// `values` is the type on the side that is not quantized.
    pub fn new(operation: &'static str, values: DType, shape: &[usize], scheme: Scheme) -> Result<Self> {
        require(is_value(values), operation, values, VALUES)?;
        scheme.validate()?;
        let (len, mut scale_shape) = (element_count(shape)?, PerAxis::from_slice(shape));
        let grid = match (scheme.block, &mut scale_shape[..]) {
            (BlockShape::Tensor, _) => {
                return Ok(Self { grid: Grid::whole(len), scale_shape: PerAxis::new() });
            }
            (BlockShape::Row, [outer @ .., cols]) => {
                Grid::new(1, [outer.iter().product(), core::mem::replace(cols, 1)], [1, usize::MAX])
            }
            (BlockShape::Group(width), [outer @ .., cols]) => {
                Grid::new(1, [outer.iter().product(), cut(cols, width)], [1, width])
            }
            (BlockShape::Tile(height, width), [outer @ .., rows, cols]) => {
                Grid::new(outer.iter().product(), [cut(rows, height), cut(cols, width)], [height, width])
            }
            _ => {
                let expected = "at least one axis for rows and groups, and two for tiles";
                return Err(Error::InvalidSetting {
                    name: "the shape",
                    value: format!("{shape:?}"),
                    expected,
                });
            }
        };
        Ok(Self { grid, scale_shape })
    }

    /// The blocks of codes and scales that are to be dequantized to the type `to`.
    pub fn of_parts(codes: Described<'_>, scales: Described<'_>, scheme: Scheme, to: DType) -> Result<Self> {
        let blocking = Self::new("Dequantize", to, codes.1, scheme)?;
        expect_dtype(scheme.element, codes.0)?;
        expect_dtype(scheme.scale_dtype, scales.0)?;
        // Checkpoints store the scale of a whole tensor with any rank.
        if scheme.block != BlockShape::Tensor || scales.1.iter().any(|&len| len != 1) {
            expect_scale_shape("scale", &blocking.scale_shape, scales.1, "one for each block of the scheme")?;
        }
        Ok(blocking)
    }
}

/// Replaces an axis's length by its number of blocks, and returns the length.
fn cut(len: &mut usize, block: usize) -> usize {
    core::mem::replace(len, len.div_ceil(block))
}

fn invalid(name: &'static str, value: Option<f32>, expected: &'static str) -> Error {
    Error::InvalidSetting { name, value: value.map_or("none".into(), |value| value.to_string()), expected }
}

impl Context {
    /// Finds a scale for each block of `x`, and the nearest code for each element under that scale as stored.
    ///
    /// A block with a NaN or an infinity gets a NaN scale and zero codes. Sub-byte codes are packed.
    ///
    /// ```
    /// use narrowcast::{DType, QuantizeOptions, Scheme, TensorView};
    ///
    /// # let context = narrowcast::Context::new()?;
    /// let x = TensorView::new(&[1.1f32, -3.0, 12.0], &[3])?;
    /// let q = context.quantize(&x, Scheme::MXFP4, QuantizeOptions::new())?;
    /// assert_eq!((q.codes.as_bytes(), q.scales.as_bytes()), (&[0xB1, 0x07][..], &[128][..]));
    /// assert_eq!(context.dequantize(&q.view(), DType::F32)?.as_slice::<f32>()?, [1.0, -3.0, 12.0]);
    /// # Ok::<(), narrowcast::Error>(())
    /// ```
    pub fn quantize(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
    ) -> Result<Quantized> {
        let blocking = Blocking::new("Quantize", x.dtype(), x.shape(), scheme)?;
        let mut codes = Tensor::unfilled(Storage::onnx(scheme.element), x.shape())?;
        let mut scales = Tensor::unfilled(Storage::onnx(scheme.scale_dtype), &blocking.scale_shape)?;
        let tensor_scale =
            self.quantize_into(x, scheme, options, &mut codes.view_mut(), &mut scales.view_mut())?;
        Ok(Quantized { scheme, codes, scales, tensor_scale })
    }

    /// Like [`quantize`](Self::quantize), into tensors of the types and shapes that
    /// [`infer::quantize`](crate::infer::quantize) gives. It returns the tensor's scale, if the rule has one.
    pub fn quantize_into(
        &self,
        x: &TensorView<'_>,
        scheme: Scheme,
        options: QuantizeOptions,
        codes: &mut TensorViewMut<'_>,
        scales: &mut TensorViewMut<'_>,
    ) -> Result<Option<f32>> {
        let Blocking { grid, scale_shape } = Blocking::new("Quantize", x.dtype(), x.shape(), scheme)?;
        let (has_tensor_scale, amax) = (scheme.scale_rule == ScaleRule::TwoLevel, options.tensor_amax);
        if amax.is_some_and(|amax| !has_tensor_scale || !(0.0..=f32::MAX).contains(&amax)) {
            return Err(invalid(
                "tensor_amax",
                amax,
                "a finite magnitude, and only for the two-level rule of nvfp4",
            ));
        }
        codes.expect(scheme.element, x.shape())?;
        scales.expect(scheme.scale_dtype, &scale_shape)?;

        let to = codes.storage;
        let compute = |backend, codes: Output<'_>, scales: Output<'_>| {
            let engine = self.engine(backend);
            let tensor_scale = has_tensor_scale.then(|| tensor_scale(engine, x, scheme, amax));
            BlockQuantizer { x, scheme, grid, tensor_scale, to }.run(engine, codes, scales);
            tensor_scale
        };
        let (mut codes, mut scales) = (codes.output(), scales.output());
        if !self.is_checked() {
            return Ok(with_default_float_env(|| compute(self.backend().0, codes.0, scales.0)));
        }
        // One output is compared at a time, and the scales first, since wrong scales make wrong codes.
        if has_tensor_scale {
            self.stats(x)?;
        }
        let call = |(out, output): &(Output<'_>, Storage)| Call {
            operator: "Quantize",
            input: x.dtype(),
            output: *output,
            bytes: out.len(),
        };
        let (mut spare, mut found) = (memory::Buffer::unfilled(codes.0.len().max(scales.0.len()))?, None);
        let checked_scales = self.run_checked(call(&scales), &mut |backend, out| {
            found = compute(backend, spare.output().take_front(codes.0.len()), out);
        })?;
        let checked_codes = self.run_checked(call(&codes), &mut |backend, out| {
            compute(backend, out, spare.output().take_front(scales.0.len()));
        })?;
        codes.0.write(0, &checked_codes);
        scales.0.write(0, &checked_scales);
        Ok(found)
    }

    /// Multiplies each code by its scale in f32, and rounds once to `to`: f32, f16 or bf16.
    pub fn dequantize(&self, q: &QuantizedView<'_>, to: DType) -> Result<Tensor> {
        require(is_value(to), "Dequantize", to, VALUES)?;
        Tensor::filled_by(Storage::onnx(to), q.codes.shape(), |out| self.dequantize_into(q, out))
    }

    /// Like [`dequantize`](Self::dequantize), to the type of `out`, which has the shape of the codes.
    pub fn dequantize_into(&self, q: &QuantizedView<'_>, out: &mut TensorViewMut<'_>) -> Result<()> {
        let &QuantizedView { scheme, ref codes, ref scales, tensor_scale } = q;
        let Blocking { grid, .. } =
            Blocking::of_parts(codes.describe(), scales.describe(), scheme, out.dtype())?;
        if tensor_scale.is_some() != (scheme.scale_rule == ScaleRule::TwoLevel) {
            return Err(invalid(
                "tensor_scale",
                tensor_scale,
                "one for the two-level rule of nvfp4, and none for others",
            ));
        }
        out.expect(out.dtype(), codes.shape())?;
        let (stored, to) =
            (Stored { scales, zeros: None, first: 0, precision: DType::F32, tensor_scale }, out.storage);
        self.run("Dequantize", codes.dtype(), out.output(), |engine, out| {
            scale(engine, Scaling::Dequantize, codes, grid, &stored, (out, to))
        })
    }
}
