//! The files of `llama-imatrix`, which say for each matrix how much the error in each column matters.
//!
//! Both of its formats hold sums of squared activations, and what to divide them by. The sums stay in the file, since
//! those of a large mixture of experts take a gigabyte.

use std::collections::BTreeMap;
use std::io::{BufReader, Read};
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use narrowcast::DType;
use sync_file::{ReadAt, SyncFile};

use super::stream::Stream;
use super::{LONGEST_NAME, MAGIC, MOST_TENSORS};
use crate::Value;
use crate::files::input::{Input, LFS_POINTER, is_lfs_pointer, open_regular, starts_with};

/// Far more than any model has.
const MOST_EXPERTS: usize = 1 << 16;

pub struct ImportanceFile {
    pub input: Input,
    file: SyncFile,
    /// By the name of their matrix.
    pub entries: BTreeMap<String, Sums>,
    /// The name of the text that they were measured on, and in how many chunks.
    pub dataset: Option<String>,
    pub chunks: Option<u32>,
}

pub struct Sums {
    /// The columns of all experts.
    pub len: usize,
    offset: u64,
    /// One for each expert, or one for all. An expert that the text never reached has 0.
    divisors: Vec<f32>,
}

impl ImportanceFile {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            ensure!(!is_lfs_pointer(path), LFS_POINTER);
            let file = open_regular(path)?;
            let (input, entries) = (Input::new(path, &file)?, BTreeMap::new());
            let mut this = Self { input, file: file.into(), entries, dataset: None, chunks: None };
            if starts_with(path, &MAGIC) { this.read_gguf() } else { this.read_older() }?;
            ensure!(!this.entries.is_empty(), "it has no entry, so it is not an importance file");
            Ok(this)
        };
        open().with_context(|| path.display().to_string())
    }

    /// The importances of some `columns`, which count on through the experts and lie within one.
    pub fn read(&self, sums: &Sums, columns: Range<usize>) -> Result<Vec<f32>> {
        let divisor = sums.divisors[columns.start / (sums.len / sums.divisors.len())];
        let mut values = self.floats(sums.offset + 4 * columns.start as u64, columns.len())?;
        values.iter_mut().for_each(|value| *value = if divisor > 0.0 { *value / divisor } else { 1.0 });
        Ok(values)
    }

    fn floats(&self, offset: u64, len: usize) -> Result<Vec<f32>> {
        let mut values = vec![0f32; len];
        let read = self.file.read_exact_at(bytemuck::cast_slice_mut(&mut values), offset);
        read.with_context(|| format!("cannot read {}", self.input.path.display())).map(|()| values)
    }

    fn read_gguf(&mut self) -> Result<()> {
        let (notes, tensors) = super::parse(BufReader::new(self.file.clone()), self.input.stamp.0)?;
        let by_name = BTreeMap::from_iter(tensors.iter().map(|tensor| (&*tensor.spec.name, tensor)));
        for (name, sums) in
            by_name.iter().filter_map(|(name, sums)| Some((name.strip_suffix(".in_sum2")?, sums)))
        {
            let counts =
                by_name.get(&*format!("{name}.counts")).with_context(|| format!("`{name}` has no counts"))?;
            let [len, experts] = [sums, counts].map(|tensor| tensor.spec.len());
            let fits = (1..=len.min(MOST_EXPERTS)).contains(&experts) && len.is_multiple_of(experts);
            ensure!(fits, "`{name}` has {len} sums, which do not fit its {experts} counts");
            ensure!(
                [sums, counts].iter().all(|tensor| tensor.spec.dtype == DType::F32),
                "`{name}` is not float32"
            );
            let divisors = self.floats(counts.offset, experts)?.into_iter().map(f32::round).collect();
            self.entries.insert(name.into(), Sums { len, offset: sums.offset, divisors });
        }
        if let Some(Value::List(datasets)) = notes.get("imatrix.datasets") {
            self.dataset = datasets.first().and_then(Value::as_str).map(String::from);
        }
        self.chunks = notes.number("imatrix.chunk_count").and_then(|count| count.try_into().ok());
        Ok(())
    }

    /// A list of names, each with a divisor and its sums. It has no magic number.
    fn read_older(&mut self) -> Result<()> {
        let stream = &mut Stream::new(BufReader::new(self.file.clone()), self.input.stamp.0);
        let count = number(stream, MOST_TENSORS).context("not an importance file of llama-imatrix")?;
        for index in 0..count {
            let name = text(stream, LONGEST_NAME).with_context(|| format!("entry {index}"))?;
            let mut read = || {
                let (divisor, len) =
                    (i32::from_le_bytes(stream.array()?).max(1), number(stream, i32::MAX as u64)?);
                ensure!(len > 0, "it has no sums");
                let sums =
                    Sums { len: len as usize, offset: stream.position(), divisors: vec![divisor as f32] };
                stream.skip(4 * len).map(|()| sums)
            };
            self.entries.insert(name.clone(), read().with_context(|| format!("`{name}`"))?);
        }
        // The oldest files end here.
        if !stream.is_at_end() {
            self.chunks = Some(u32::from_le_bytes(stream.array()?));
            self.dataset = text(stream, 4 * LONGEST_NAME).ok().filter(|name| !name.is_empty());
        }
        Ok(())
    }
}

fn number(stream: &mut Stream<impl Read>, limit: u64) -> Result<u64> {
    let number = u32::from_le_bytes(stream.array()?).into();
    ensure!(number <= limit, "it has a count of {number}, where the limit is {limit}");
    Ok(number)
}

fn text(stream: &mut Stream<impl Read>, limit: u64) -> Result<String> {
    let len = number(stream, limit)?;
    Ok(String::from_utf8_lossy(stream.append(len, &mut Vec::new())?).into())
}
