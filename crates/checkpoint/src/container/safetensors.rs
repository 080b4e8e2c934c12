//! The header of a safetensors file.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use narrowcast::{DType, GgufFormat, MAX_RANK};
use safetensors::tensor::{Dtype, TensorInfo};
use serde::ser::{SerializeMap, Serializer};
use serde_json::Value;

use super::{Entry, Header};
use crate::Metadata;
use crate::files::input::{Input, LFS_POINTER, is_lfs_pointer, open_regular};
use crate::files::json::Object;
use crate::files::tensor::Spec;

/// Over 100,000 tensors in one file. Parsing takes about ten times as much memory.
const LONGEST: u64 = 16 << 20;
/// The length of the JSON comes first, in this many bytes.
const PREFIX: usize = 8;

const DTYPES: [(Dtype, DType); 22] = [
    (Dtype::BOOL, DType::Bool),
    (Dtype::F4, DType::F4E2M1),
    (Dtype::F6_E2M3, DType::F6E2M3),
    (Dtype::F6_E3M2, DType::F6E3M2),
    (Dtype::U8, DType::U8),
    (Dtype::I8, DType::I8),
    (Dtype::F8_E5M2, DType::F8E5M2),
    (Dtype::F8_E4M3, DType::F8E4M3Fn),
    (Dtype::F8_E8M0, DType::F8E8M0),
    (Dtype::F8_E4M3FNUZ, DType::F8E4M3Fnuz),
    (Dtype::F8_E5M2FNUZ, DType::F8E5M2Fnuz),
    (Dtype::I16, DType::I16),
    (Dtype::U16, DType::U16),
    (Dtype::F16, DType::F16),
    (Dtype::BF16, DType::BF16),
    (Dtype::I32, DType::I32),
    (Dtype::U32, DType::U32),
    (Dtype::F32, DType::F32),
    (Dtype::C64, DType::Complex64),
    (Dtype::F64, DType::F64),
    (Dtype::I64, DType::I64),
    (Dtype::U64, DType::U64),
];

/// The one key of a header that names no tensor.
pub const NOTES_KEY: &str = "__metadata__";

/// safetensors has no type for GGUF's blocks. This entry of the metadata is a JSON object, which gives the name of their
/// format under that of each tensor of bytes that holds some.
pub const BLOCKS_NOTE: &str = "narrowcast_blocks";

pub fn read(path: &Path) -> Result<Header> {
    let mut file = open_regular(path)?;
    let input = Input::new(path, &file)?;
    let ((len, _), mut prefix) = (input.stamp, [0; PREFIX]);
    ensure!(len >= PREFIX as u64, "truncated: it has {len} bytes, too few for a safetensors header");
    file.read_exact(&mut prefix)?;
    let json_len = u64::from_le_bytes(prefix);
    if json_len > len - PREFIX as u64 {
        ensure!(!is_lfs_pointer(path), LFS_POINTER);
        bail!(
            "truncated, or not a safetensors file: its header claims {json_len} bytes, and it has {len} in all"
        );
    }
    ensure!(json_len <= LONGEST, "its header has {json_len} bytes, and the limit is {LONGEST}");
    let mut json = vec![0; json_len as usize];
    file.read_exact(&mut json)?;
    let header: safetensors::tensor::Metadata = serde_json::from_slice(&json)
        .map_err(|error| anyhow!("invalid header: {}", fault(&json).unwrap_or(error.to_string())))?;

    let start = PREFIX as u64 + json_len;
    let (claimed, held) = (header.data_len() as u64, len - start);
    let fault = if claimed > held { "truncated" } else { "invalid header" };
    ensure!(
        claimed == held,
        "{fault}: the header describes {claimed} bytes of tensors, and the file holds {held}"
    );
    let notes = header.metadata().clone().unwrap_or_default();
    let formats = notes.get(BLOCKS_NOTE).map(|text| formats(text)).transpose();
    let (formats, mut tensors) =
        (formats.with_context(|| format!("invalid {BLOCKS_NOTE}"))?.unwrap_or_default(), Vec::new());
    for (name, info) in header.tensors() {
        let dtype = DTYPES.iter().find(|pair| pair.0 == info.dtype);
        let dtype = dtype.ok_or_else(|| anyhow!("`{name}` has the unknown type {}", info.dtype))?.1;
        let spec = Spec { name, dtype, shape: info.shape.clone() };
        check_shape(&spec)?;
        // Other tools keep a file's metadata when they change its tensors.
        let fits = |&format: &GgufFormat| {
            narrowcast::infer::dequantize_gguf(dtype, &spec.shape, format, DType::F16).is_ok()
        };
        let blocks = formats.get(&spec.name).copied().filter(fits);
        tensors.push(Entry { spec, blocks, offset: start + info.data_offsets.0 as u64 });
    }
    Ok(Header {
        input,
        metadata: notes.into_iter().map(|(key, text)| (key, text.into())).collect(),
        notes: None,
        tensors,
    })
}

fn formats(note: &str) -> Result<BTreeMap<String, GgufFormat>> {
    let names: BTreeMap<String, String> = serde_json::from_str(note)?;
    names.into_iter().map(|(name, format)| Ok((name, format.parse()?))).collect()
}

fn check_shape(Spec { name, shape, .. }: &Spec) -> Result<()> {
    // A zero hides any other length from the check of the size.
    let extent = shape.iter().try_fold(1u64, |extent, &len| extent.checked_mul(len.max(1) as u64));
    ensure!(shape.len() <= MAX_RANK, "`{name}` has over {MAX_RANK} axes");
    ensure!(extent.is_some_and(|extent| extent < 1 << 56), "`{name}` has an impossible shape");
    Ok(())
}

/// What is wrong with a header that the crate safetensors refuses, whose own errors seldom name the entry or the cause.
fn fault(json: &[u8]) -> Option<String> {
    let mut entries: Object = serde_json::from_slice(json).ok()?;
    match entries.remove(NOTES_KEY) {
        Some(Value::Object(notes)) => {
            if let Some((key, value)) = notes.iter().find(|(_, value)| !value.is_string()) {
                return Some(format!(
                    "`{key}` in {NOTES_KEY} is {:.60}, but only strings are allowed there",
                    value.to_string()
                ));
            }
        }
        Some(Value::Null) | None => {}
        Some(_) => return Some(format!("{NOTES_KEY} is not an object")),
    }
    let mut tensors = Vec::new();
    for (name, entry) in entries {
        match serde_json::from_value::<TensorInfo>(entry) {
            Ok(info) => tensors.push((name, info)),
            Err(error) => return Some(format!("`{name}`: {error}")),
        }
    }
    tensors.sort_by_key(|(_, info)| info.data_offsets);
    let (mut last, mut last_end) = ("", 0);
    for (name, TensorInfo { dtype, shape, data_offsets: (start, end) }) in &tensors {
        let bits = shape.iter().try_fold(dtype.bitsize(), |bits, &len| bits.checked_mul(len));
        if bits.is_none() || bits != end.checked_sub(*start).and_then(|bytes| bytes.checked_mul(8)) {
            return Some(format!(
                "`{name}` is {dtype} {shape:?}, which does not fit the bytes {start} to {end}"
            ));
        } else if *start < last_end {
            return Some(format!("`{last}` and `{name}` overlap, as both have the byte {start}"));
        } else if *start > last_end {
            return Some(format!("the bytes {last_end} to {start}, before `{name}`, belong to no tensor"));
        }
        (last, last_end) = (name, *end);
    }
    None
}

/// The start of a file that holds `specs`, and the offset of each.
pub fn write(metadata: &Metadata, specs: &[Spec]) -> Result<(Vec<u8>, Vec<u64>)> {
    let texts = metadata.iter().map(|(key, value)| {
        Ok((
            key,
            value
                .as_str()
                .with_context(|| format!("`{key}` is not text, the only metadata that safetensors has"))?,
        ))
    });
    let notes = &texts.collect::<Result<BTreeMap<_, _>>>()?;
    let (mut json, mut offsets, mut end) = (vec![0; PREFIX], vec![0; specs.len()], 0);
    // A tree of JSON values would take ten times the memory of its text.
    let mut serializer = serde_json::Serializer::new(&mut json);
    let mut header = serializer.serialize_map(None)?;
    if !notes.is_empty() {
        header.serialize_entry(NOTES_KEY, notes)?;
    }
    // With the widest types first, every tensor is aligned.
    let mut order: Vec<_> = (0..specs.len()).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(specs[index].dtype.bits()));
    for index in order {
        let Spec { name, dtype, shape } = &specs[index];
        check_shape(&specs[index])?;
        let dtype = DTYPES
            .iter()
            .find(|pair| pair.1 == *dtype)
            .with_context(|| format!("`{name}` is {dtype}, a type that safetensors lacks"))?
            .0;
        let data_offsets = (end, end + specs[index].byte_len() as usize);
        (offsets[index], end) = (end, data_offsets.1);
        header.serialize_entry(name, &TensorInfo { dtype, shape: shape.clone(), data_offsets })?;
    }
    header.end()?;
    json.resize(json.len().next_multiple_of(8), b' ');
    let len = (json.len() - PREFIX) as u64;
    ensure!(
        len <= LONGEST,
        "the header of {} tensors would pass {LONGEST} bytes; use more shards",
        specs.len()
    );
    json[..PREFIX].copy_from_slice(&len.to_le_bytes());
    let offsets = offsets.into_iter().map(|offset| (json.len() + offset) as u64).collect();
    Ok((json, offsets))
}
