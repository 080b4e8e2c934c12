//! A tensor in a file, and the reading and writing of its pieces.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytemuck::NoUninit;
use narrowcast::{CastOptions, DType, Element, TensorView};
use sync_file::{ReadAt, SyncFile, WriteAt};

use super::pieces::{Grid, Piece};
use crate::workers::sized;

#[derive(Clone, Debug)]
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

    /// The layer and the parameter: what comes before and after the last dot.
    pub fn layer_and_leaf(&self) -> (&str, &str) {
        self.name.rsplit_once('.').unwrap_or(("", &self.name))
    }

    /// The name of another parameter of the same layer.
    pub fn sibling(&self, leaf: &str) -> String {
        format!("{}{leaf}", &self.name[..self.name.len() - self.layer_and_leaf().1.len()])
    }
}

#[derive(Debug)]
pub struct Tensor {
    pub spec: Spec,
    /// Its file, and the place of that among the model's.
    pub path: Arc<Path>,
    pub shard: usize,
    pub offset: u64,
}

impl Tensor {
    /// Files are opened for one tensor at a time, since a model can have more than a process may hold open.
    pub fn open(&self, dtype: DType, grid: Grid) -> Result<Region<'_>> {
        let file = SyncFile::open(&self.path).with_context(|| self.path.display().to_string())?;
        Ok(Region { file, path: &self.path, offset: self.offset, dtype, grid })
    }

    /// All the elements of a small tensor, cast to `T`.
    pub fn read_all<T: Element>(&self) -> Result<Vec<T>> {
        let (len, mut bytes) = (self.spec.len(), Vec::new());
        let region = self.open(self.spec.dtype, Grid::flat(len))?;
        let view = region.read(&Piece::flat(len), &mut bytes)?;
        Ok(narrowcast::cast(&view, T::DTYPE, CastOptions::new())?.to_vec()?)
    }
}

/// Bytes of a file, seen as a grid of some type.
#[derive(Clone)]
pub struct Region<'a> {
    pub file: SyncFile,
    pub path: &'a Path,
    pub offset: u64,
    pub dtype: DType,
    pub grid: Grid,
}

impl Region<'_> {
    /// The same bytes, seen otherwise.
    pub fn seen_as(&self, dtype: DType, grid: Grid) -> Self {
        Self { dtype, grid, ..self.clone() }
    }

    /// The row `index`, if each had `len` elements.
    pub fn row(&self, index: usize, len: usize) -> Self {
        Self {
            offset: self.offset + bytes_in(index * len, self.dtype),
            ..self.seen_as(self.dtype, Grid::flat(len))
        }
    }

    /// Room in `buffer` for the elements of `piece`.
    pub fn room<'b>(&self, piece: &Piece, buffer: &'b mut Vec<u8>) -> &'b mut [u8] {
        sized(buffer, bytes_in(piece.len(), self.dtype) as usize)
    }

    pub fn read_bytes<'b>(&self, piece: &Piece, buffer: &'b mut Vec<u8>) -> Result<&'b mut [u8]> {
        let bytes = self.room(piece, buffer);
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
    count as u64 * dtype.bits() as u64 / 8
}
