//! The header of a GGUF file: its notes, and then the name, shape, type and offset of each tensor.
//!
//! The crate `gguf-rs-lib` would lose the order of the notes, refuse a token that is not UTF-8, and lacks `F8_E4M3`.

pub mod importance;
mod notes;
pub mod split;
mod stream;

use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use narrowcast::{DType, GgufFormat};

pub use self::notes::Notes;
use self::stream::{Stream, put_string};
use super::{Entry, Header};
use crate::Metadata;
use crate::files::format::Format;
use crate::files::input::{Input, LFS_POINTER, is_lfs_pointer, open_regular, starts_with};
use crate::files::tensor::Spec;

const MAGIC: [u8; 4] = *b"GGUF";
/// Version 2 differs only in that it has no big-endian form.
const VERSION: u32 = 3;
/// The largest models have a few thousand.
const MOST_TENSORS: u64 = 1 << 17;
/// ggml's own limits are 63 bytes and 4 axes.
const LONGEST_NAME: u64 = 1024;
const MOST_AXES: u32 = 8;

/// The types that have no blocks, each with its `ggml_type`.
const PLAIN: [(u32, DType); 8] = [
    (0, DType::F32),
    (1, DType::F16),
    (24, DType::I8),
    (25, DType::I16),
    (26, DType::I32),
    (27, DType::I64),
    (28, DType::F64),
    (30, DType::BF16),
];

pub fn has_extension(path: &Path) -> bool {
    path.extension().is_some_and(|end| end.eq_ignore_ascii_case("gguf"))
}

/// The blobs of Ollama and of the hub's cache have no extension.
pub fn is_meant(path: &Path) -> bool {
    has_extension(path) || starts_with(path, &MAGIC)
}

pub fn read(path: &Path) -> Result<Header> {
    ensure!(!is_lfs_pointer(path), LFS_POINTER);
    let file = open_regular(path)?;
    let input = Input::new(path, &file)?;
    let (notes, tensors) = parse(BufReader::new(file), input.stamp.0)?;
    Ok(Header { input, metadata: Metadata::new(), notes: Some(notes), tensors })
}

/// From the start of a file of `len` bytes. It also checks that the file holds all its tensors.
pub fn parse(file: impl Read, len: u64) -> Result<(Notes, Vec<Entry>)> {
    let stream = &mut Stream::new(file, len);
    ensure!(stream.array()? == MAGIC, "not a GGUF file: it does not start with `GGUF`");
    match u32::from_le_bytes(stream.array()?) {
        2 | VERSION => {}
        swapped if (1..=VERSION).contains(&swapped.swap_bytes()) => {
            bail!("it is big-endian; convert it with llama.cpp's gguf_convert_endian.py")
        }
        other => bail!("it is of GGUF version {other}, and narrowcast reads versions 2 and 3"),
    }
    let count = stream.count("tensors", MOST_TENSORS)?;
    let (notes, mut tensors) = (Notes::parse(stream)?, Vec::new());
    for index in 0..count {
        let name = stream.text("a name", LONGEST_NAME).with_context(|| format!("tensor {index}"))?;
        tensors.push(parse_tensor(stream, &name).with_context(|| format!("`{name}`"))?);
    }
    let alignment = notes.alignment()?;
    let (start, mut last) = (stream.position().next_multiple_of(alignment), ("", 0));
    tensors.iter_mut().for_each(|tensor| tensor.offset = tensor.offset.saturating_add(start));
    tensors.sort_by_key(|tensor| (tensor.offset, tensor.spec.byte_len()));
    for Entry { spec: spec @ Spec { name, .. }, offset, .. } in &tensors {
        let end = offset.saturating_add(spec.byte_len());
        ensure!(
            end <= len || spec.len() == 0,
            "truncated: `{name}` ends at byte {end}, and the file has {len}"
        );
        ensure!(
            offset.is_multiple_of(alignment),
            "`{name}` starts at byte {offset}, not a multiple of {alignment}"
        );
        ensure!(*offset >= last.1, "`{}` and `{name}` overlap, as both have the byte {offset}", last.0);
        last = (name, end);
    }
    Ok((notes, tensors))
}

fn parse_tensor(stream: &mut Stream<impl Read>, name: &str) -> Result<Entry> {
    let rank = u32::from_le_bytes(stream.array()?);
    ensure!(rank <= MOST_AXES, "it has {rank} axes, and the limit is {MOST_AXES}");
    let mut lengths =
        (0..rank).map(|_| stream.array().map(u64::from_le_bytes)).collect::<Result<Vec<_>>>()?;
    // ggml lists the contiguous axis first.
    lengths.reverse();
    // A zero hides any other length from the check of the size.
    let extent = lengths.iter().try_fold(1u64, |extent, &len| extent.checked_mul(len.max(1)));
    ensure!(
        extent.is_some_and(|extent| extent < 1 << 52 && usize::try_from(extent).is_ok()),
        "its shape {lengths:?} is impossible"
    );
    let (shape, number) =
        (Vec::from_iter(lengths.iter().map(|&len| len as usize)), u32::from_le_bytes(stream.array()?));
    let format = match PLAIN.iter().find(|plain| plain.0 == number) {
        Some(&(_, dtype)) => Format::Plain(dtype),
        None => Format::Gguf(
            GgufFormat::from_ggml(number).ok().with_context(|| format!("its type {number} is unknown"))?,
        ),
    };
    let (spec, offset) = (format.spec(name, &shape)?, u64::from_le_bytes(stream.array()?));
    Ok(Entry { spec, blocks: format.blocks(), offset })
}

/// The start of a file that holds `tensors` in this order, the offset of each, and the length of the file.
pub fn write(notes: &Notes, tensors: &[(Spec, Option<GgufFormat>)]) -> Result<(Vec<u8>, Vec<u64>, u64)> {
    let mut header = [&MAGIC[..], &VERSION.to_le_bytes(), &(tensors.len() as u64).to_le_bytes()].concat();
    notes.write(&mut header);
    let (alignment, mut offsets, mut end) = (notes.alignment()?, Vec::new(), 0u64);
    for (spec @ Spec { name, dtype, .. }, blocks) in tensors {
        let number = blocks
            .map(GgufFormat::to_ggml)
            .or(PLAIN.iter().find(|plain| plain.1 == *dtype).map(|plain| plain.0));
        put_string(&mut header, name);
        header.extend((spec.shape.len() as u32).to_le_bytes());
        header.extend(spec.value_shape(*blocks).iter().rev().flat_map(|&len| (len as u64).to_le_bytes()));
        header.extend(
            number.with_context(|| format!("`{name}` is {dtype}, a type that GGUF lacks"))?.to_le_bytes(),
        );
        header.extend(end.to_le_bytes());
        offsets.push(end);
        end = (end + spec.byte_len()).next_multiple_of(alignment);
    }
    header.resize(header.len().next_multiple_of(alignment as usize), 0);
    let start = header.len() as u64;
    Ok((header, offsets.into_iter().map(|offset| start + offset).collect(), start + end))
}
