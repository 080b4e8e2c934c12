//! Joining quantized tensors, with no value changed.

use alloc::format;
use alloc::string::String;

use narrowcast_dispatch::Elementwise;

use super::blocking::{Blocking, block_len};
use crate::engine::{Map, repack};
use crate::operators::split::concat::resolve;
use crate::tensor::layout::resolve_axis;
use crate::{
    BlockShape, ConcatOptions, DType, Error, Quantized, QuantizedView, Result, Scheme, ScopedContext, Tensor,
    TensorSpec, TensorViewMut, allocate,
};

/// What joining gives.
struct Joined {
    scheme: Scheme,
    codes: TensorSpec,
    scales: TensorSpec,
    /// Whether the scales span the axis, so that the result has those of one part.
    shares_scales: bool,
}

#[narrowcast_macros::operators]
impl ScopedContext<'_> {
    /// Joins quantized tensors along an axis, or stacks them along a new one. It copies their codes and scales.
    ///
    /// # Errors
    ///
    /// As for [`concat`](Self::concat), or if a value would change. So the parts must have one scheme and one tensor scale.
    /// Along the axis each but the last must end with a block, and scales that span the axis must be equal. A new axis must
    /// come before those that the blocks run along.
    pub fn concat_quantized(&self, parts: &[QuantizedView<'_>], options: ConcatOptions) -> Result<Quantized> {
        let joined = Joined::of(parts, options)?;
        let scales = self.joined_scales(parts, options, &joined)?;
        let codes =
            self.concat(&allocate::collect(parts.iter().map(|part| part.codes.try_clone()))?, options)?;
        let QuantizedView { tensor_scale, global_scale, .. } = parts[0];
        Ok(Quantized { scheme: joined.scheme, codes, scales, tensor_scale, global_scale })
    }

    /// Like [`concat_quantized`](Self::concat_quantized), into tensors of the types and shapes that
    /// [`infer::concat_quantized`](crate::infer::concat_quantized) gives.
    ///
    /// # Errors
    ///
    /// As for [`concat_quantized`](Self::concat_quantized), or if an output has the wrong type or shape.
    pub fn concat_quantized_into(
        &self,
        parts: &[QuantizedView<'_>],
        options: ConcatOptions,
        codes: &mut TensorViewMut<'_>,
        scales: &mut TensorViewMut<'_>,
    ) -> Result<()> {
        let joined = Joined::of(parts, options)?;
        codes.expect("codes", joined.codes.dtype(), joined.codes.shape())?;
        scales.expect("scales", joined.scales.dtype(), joined.scales.shape())?;
        // The scales are few. With them in hand, all that is left once the codes are written is a plain copy.
        let all = self.joined_scales(parts, options, &joined)?;
        let x = &all.try_view()?;
        self.concat_into(
            &allocate::collect(parts.iter().map(|part| part.codes.try_clone()))?,
            options,
            codes,
        )?;
        self.run_into(&Map { op: repack(x.storage, scales), x }, scales)
    }

    fn joined_scales(
        &self,
        parts: &[QuantizedView<'_>],
        options: ConcatOptions,
        joined: &Joined,
    ) -> Result<Tensor> {
        if !joined.shares_scales {
            return self
                .concat(&allocate::collect(parts.iter().map(|part| part.scales.try_clone()))?, options);
        }
        let x = &parts[0].scales;
        let shared =
            self.run_into_tensor(&Map { op: Elementwise::COPY, x }, x.storage, joined.scales.shape())?;
        for (index, part) in parts.iter().enumerate() {
            if !self.with_bytes(&part.scales, |own| Ok(own == shared.as_bytes()))? {
                return Err(otherwise(
                    index,
                    "has other scales than part 0, and each scale spans the axis".into(),
                ));
            }
        }
        Ok(shared)
    }
}

impl Joined {
    fn of(parts: &[QuantizedView<'_>], options: ConcatOptions) -> Result<Self> {
        let blockings = allocate::collect(parts.iter().map(QuantizedView::blocking))?;
        let shapes =
            || parts.iter().zip(&blockings).map(|(part, blocking)| blocking.value_shape(part.codes.shape()));
        let values = resolve(shapes().map(|shape| (DType::F16, shape)), options)?.spec()?;
        let (first, rank) = (&parts[0], values.shape().len());
        let (axis, mut scheme) = (resolve_axis(options.axis, rank)?, first.scheme);
        if options.new_axis && scheme.block != BlockShape::Tensor {
            let is_tile = matches!(scheme.block, BlockShape::Tile(..));
            if axis + usize::from(is_tile) > resolve_axis(scheme.axis, rank - 1)? {
                let (value, expected) =
                    (format!("{}", options.axis), "a new one before those that the blocks run along");
                return Err(Error::InvalidSetting { name: "axis", value, expected });
            }
            scheme.axis += i64::from(scheme.axis >= 0);
        }
        let len = block_len(scheme, axis, rank);
        let factors = |part: &QuantizedView<'_>| {
            [part.tensor_scale, part.global_scale].map(|own| own.map(f32::to_bits))
        };
        let mut left = values.shape()[axis];
        for (index, (part, shape)) in parts.iter().zip(shapes()).enumerate() {
            let own = if options.new_axis { 1 } else { shape[axis] };
            left -= own;
            let reason = match len {
                _ if part.scheme != first.scheme => {
                    format!("has the scheme {}, and part 0 has {}", part.scheme, first.scheme)
                }
                _ if factors(part) != factors(first) => "has another tensor scale than part 0".into(),
                Some(len) if left > 0 && !own.is_multiple_of(len) => {
                    format!("has {own} along the axis, and so ends within a block of {len}")
                }
                _ => continue,
            };
            return Err(otherwise(index, reason));
        }
        let blocking = Blocking::new("Concat", DType::F16, values.shape(), scheme)?;
        Ok(Self {
            scheme,
            codes: TensorSpec::new(scheme.element, blocking.code_shape(values.shape()))?,
            scales: TensorSpec::new(scheme.scale_dtype, &blocking.scale_shape)?,
            shares_scales: len.is_none() || blocking.grid().is_none(),
        })
    }
}

fn otherwise(index: usize, reason: String) -> Error {
    Error::PartQuantizedOtherwise { index, reason }
}

pub(crate) mod infer {
    use super::*;

    /// The scheme, the codes and the scales of quantized tensors that are joined. It reads none of their elements.
    ///
    /// # Errors
    ///
    /// As for [`concat_quantized`](crate::concat_quantized), except for what depends on the elements.
    pub fn concat_quantized(
        parts: &[QuantizedView<'_>],
        options: ConcatOptions,
    ) -> Result<(Scheme, TensorSpec, TensorSpec)> {
        Joined::of(parts, options).map(|joined| (joined.scheme, joined.codes, joined.scales))
    }
}
