//! A tensor in a file, and the reading and writing of its pieces.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytemuck::NoUninit;
use narrowcast::{CastOptions, DType, Element, GgufFormat, TensorView, TensorViewMut};
use sync_file::{ReadAt, SyncFile, WriteAt};

use super::format::Format;
use super::input::Input;
use super::pieces::{Cutter, Piece, Stack};

#[derive(Clone, Debug, PartialEq)]
pub struct Spec {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<usize>,
}

impl Spec {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn byte_len(&self) -> u64 {
        bytes_in(self.len(), self.dtype)
    }

    /// That of its values, if its bytes are such `blocks`.
    pub fn value_shape(&self, blocks: Option<GgufFormat>) -> Vec<usize> {
        let mut shape = self.shape.clone();
        if let Some((cols, format)) = shape.last_mut().zip(blocks) {
            *cols = *cols / format.block_bytes() * format.block_len();
        }
        shape
    }

    /// The layer and the parameter: what comes before and after the last dot.
    pub fn layer_and_leaf(&self) -> (&str, &str) {
        self.name.rsplit_once('.').unwrap_or(("", &self.name))
    }

    /// The name of another parameter of the same layer.
    pub fn sibling(&self, leaf: &str) -> String {
        format!("{}{leaf}", &self.name[..self.name.len() - self.layer_and_leaf().1.len()])
    }
}

#[derive(Clone, Debug)]
pub struct Tensor {
    pub spec: Spec,
    /// If its bytes are blocks, their format.
    pub blocks: Option<GgufFormat>,
    /// Its file, and the place of that among the model's.
    pub file: Arc<Input>,
    pub shard: usize,
    pub offset: u64,
    /// For a matrix that is stored transposed, the elements from the start of one column to that of the next.
    pub column_pitch: Option<usize>,
}

impl Tensor {
    pub fn format(&self) -> Format {
        self.blocks.map_or(Format::Plain(self.spec.dtype), Format::Gguf)
    }

    /// Files are opened for one tensor at a time, since a model can have more than a process may hold open.
    pub fn open(&self, dtype: DType, grid: Stack) -> Result<Region<'_>> {
        let Self { ref file, offset, column_pitch, .. } = *self;
        Ok(Region { file: file.open()?.into(), path: &file.path, offset, dtype, grid, column_pitch })
    }

    /// For work in which the shape plays no part. The region is one row, unless the tensor is stored transposed.
    pub fn open_elements(&self) -> Result<Region<'_>> {
        let Spec { dtype, ref shape, .. } = self.spec;
        self.open(
            dtype,
            if self.column_pitch.is_some() { Stack::of(shape) } else { Stack::flat(self.spec.len()) },
        )
    }

    /// All its bytes, as a tensor of any type and shape.
    pub fn read_whole(&self, dtype: DType, shape: &[usize]) -> Result<narrowcast::Tensor> {
        let mut bytes = Vec::new();
        self.read_bytes(&mut bytes)?;
        Ok(narrowcast::Tensor::from_bytes(dtype, bytes, shape)?)
    }

    pub fn read_bytes<'b>(&self, buffer: &'b mut Vec<u8>) -> Result<&'b mut [u8]> {
        let len = self.spec.len();
        // A whole tensor may be more than the memory holds, which must be an error and not the end of the process.
        if buffer.len() < self.spec.byte_len() as usize {
            *buffer = bytemuck::allocation::try_zeroed_vec(self.spec.byte_len() as usize)
                .map_err(|()| narrowcast::Error::OutOfMemory { bytes: self.spec.byte_len() as usize })?;
        }
        self.open(self.spec.dtype, Stack::flat(len))?.read_bytes(&Piece::flat(len), buffer)
    }

    /// All the elements of a small tensor, cast to `T`.
    pub fn read_all<T: Element>(&self) -> Result<Vec<T>> {
        let elements = self.read_whole(self.spec.dtype, &[self.spec.len()])?;
        Ok(narrowcast::cast(&elements.view(), T::DTYPE, CastOptions::new())?.into_vec()?)
    }
}

/// Bytes of a file, seen as a grid of some type.
#[derive(Clone)]
pub struct Region<'a> {
    pub file: SyncFile,
    pub path: &'a Path,
    pub offset: u64,
    pub dtype: DType,
    pub grid: Stack,
    /// As for a tensor. A region that has one can only be read.
    pub column_pitch: Option<usize>,
}

impl Region<'_> {
    /// The same bytes, seen otherwise.
    pub fn seen_as(&self, dtype: DType, grid: Stack) -> Self {
        Self { dtype, grid, ..self.clone() }
    }

    /// Cuts a region that is one row, or is stored transposed, into any pieces.
    pub fn cut(&self, room: usize) -> Cutter {
        if self.column_pitch.is_some() {
            Cutter::deep(self.grid, [1, 1], room)
        } else {
            Cutter::flat(self.grid.cols)
        }
    }

    /// Room in `buffer` for the elements of `piece`.
    pub fn room<'b>(&self, piece: &Piece, buffer: &'b mut Vec<u8>) -> &'b mut [u8] {
        sized(buffer, bytes_in(piece.len(), self.dtype) as usize)
    }

    pub fn read_bytes<'b>(&self, piece: &Piece, buffer: &'b mut Vec<u8>) -> Result<&'b mut [u8]> {
        let bytes = self.room(piece, buffer);
        if let Some(pitch) = self.column_pitch {
            let grid = Stack { matrices: 1, rows: self.grid.cols, cols: pitch };
            let (stored, mut columns) = (Self { grid, column_pitch: None, ..self.clone() }, Vec::new());
            let rows = stored.read(&piece.transposed(), &mut columns)?.transpose(&[1, 0])?;
            let mut out = TensorViewMut::from_bytes(self.dtype, bytes, &piece.shape())?;
            narrowcast::cast_into(&rows, CastOptions::new(), &mut out)?;
            return Ok(bytes);
        }
        for (offset, part) in self.parts(piece) {
            let read = self.file.read_exact_at(&mut bytes[part], offset);
            read.with_context(|| format!("cannot read {}", self.path.display()))?;
        }
        Ok(bytes)
    }

    pub fn read<'b>(&self, piece: &Piece, buffer: &'b mut Vec<u8>) -> Result<TensorView<'b>> {
        Ok(TensorView::from_bytes(self.dtype, self.read_bytes(piece, buffer)?, &piece.shape())?)
    }

    pub fn write(&self, piece: &Piece, bytes: &[u8]) -> Result<()> {
        for (offset, part) in self.parts(piece) {
            let written = self.file.write_all_at(&bytes[part], offset);
            written.with_context(|| format!("cannot write {}", self.path.display()))?;
        }
        Ok(())
    }

    /// Fills a region that is one row.
    pub fn write_all<T: NoUninit>(&self, elements: &[T]) -> Result<()> {
        self.write(&Piece::flat(self.grid.cols), bytemuck::cast_slice(elements))
    }

    /// For each run of `piece`, its offset in the file and its place in a buffer.
    fn parts(&self, piece: &Piece) -> impl Iterator<Item = (u64, Range<usize>)> {
        self.grid.runs(piece).enumerate().map(|(index, run)| {
            let len = bytes_in(run.len(), self.dtype) as usize;
            (self.offset + bytes_in(run.start, self.dtype), index * len..(index + 1) * len)
        })
    }
}

fn bytes_in(count: usize, dtype: DType) -> u64 {
    Format::Plain(dtype).byte_len(count)
}

/// The first `len` bytes of `buffer`, whatever they hold.
pub fn sized(buffer: &mut Vec<u8>, len: usize) -> &mut [u8] {
    if buffer.len() < len {
        *buffer = vec![0; len];
    }
    &mut buffer[..len]
}
