//! The metadata of a GGUF file. Each value stays in its stored bytes, so it is written back exactly, and a tokenizer
//! is decoded only for those who ask.

use std::collections::HashSet;
use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::stream::{Stream, put_string};
use crate::{Metadata, Value};

const MOST_NOTES: u64 = 1 << 16;
const LONGEST_KEY: u64 = (1 << 16) - 1;
/// The largest tokenizers take a quarter of these bytes, and an eighth of these items.
const MOST_BYTES: u64 = 64 << 20;
const MOST_ITEMS: u64 = 1 << 23;
/// Arrays may hold arrays, though ggml reads no such file.
const DEEPEST: usize = 4;

const U16: u32 = 2;
const U32: u32 = 4;
const I32: u32 = 5;
const STRING: u32 = 8;
const ARRAY: u32 = 9;

/// In the file's order. A value starts with the number of its type.
#[derive(Clone, Default)]
pub struct Notes(Vec<(String, Arc<Vec<u8>>)>);

impl Notes {
    pub(super) fn parse(stream: &mut Stream<impl Read>) -> Result<Self> {
        let (mut notes, mut keys, mut items) = (Vec::new(), HashSet::new(), 0);
        for index in 0..stream.count("notes in its metadata", MOST_NOTES)? {
            let key =
                stream.text("a key", LONGEST_KEY).with_context(|| format!("note {index} of its metadata"))?;
            ensure!(keys.insert(key.clone()), "its metadata has `{key}` twice");
            let mut copier = Copier { stream, bytes: Vec::new(), items: &mut items };
            copier.kind().and_then(|kind| copier.value(kind, 0)).with_context(|| format!("`{key}`"))?;
            notes.push((key, copier.bytes.into()));
        }
        Ok(Self(notes))
    }

    pub(super) fn write(&self, header: &mut Vec<u8>) {
        header.extend((self.0.len() as u64).to_le_bytes());
        for (key, value) in &self.0 {
            put_string(header, key);
            header.extend(&**value);
        }
    }

    pub fn get(&self, key: &str) -> Option<Value> {
        self.0.iter().find(|note| note.0 == key).map(|note| decode(&note.1))
    }

    /// A number of 0 or more, or the first of a list that has one for each layer.
    pub fn number(&self, key: &str) -> Option<u64> {
        match self.get(key)? {
            Value::List(items) => items.first()?.as_u64(),
            value => value.as_u64(),
        }
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.get(key)?.as_str().map(String::from)
    }

    pub fn to_metadata(&self) -> Metadata {
        self.0.iter().map(|(key, value)| (key.clone(), decode(value))).collect()
    }

    /// That of every tensor's offset.
    pub(super) fn alignment(&self) -> Result<u64> {
        match self.get("general.alignment").map_or(Some(32), |value| value.as_u64()) {
            Some(alignment @ ..=0x10_0000) if alignment.is_power_of_two() => Ok(alignment),
            _ => bail!("its `general.alignment` is not a power of two up to 2^20"),
        }
    }

    pub fn remove(&mut self, is_unwanted: impl Fn(&str) -> bool) {
        self.0.retain(|note| !is_unwanted(&note.0));
    }

    pub fn set_u16(&mut self, key: &str, value: u16) {
        self.set(key, U16, &value.to_le_bytes());
    }

    pub fn set_u32(&mut self, key: &str, value: u32) {
        self.set(key, U32, &value.to_le_bytes());
    }

    pub fn set_i32(&mut self, key: &str, value: i32) {
        self.set(key, I32, &value.to_le_bytes());
    }

    pub fn set_text(&mut self, key: &str, text: &str) {
        let mut bytes = Vec::new();
        put_string(&mut bytes, text);
        self.set(key, STRING, &bytes);
    }

    /// As in ggml, it becomes the last.
    fn set(&mut self, key: &str, kind: u32, bytes: &[u8]) {
        self.remove(|other| other == key);
        self.0.push((key.into(), [&kind.to_le_bytes(), bytes].concat().into()));
    }
}

/// The bytes of a type that is no string and no array.
fn size(kind: u32) -> Option<u64> {
    match kind {
        0 | 1 | 7 => Some(1),
        2 | 3 => Some(2),
        4..=6 => Some(4),
        10..=12 => Some(8),
        _ => None,
    }
}

/// Checks one value as it copies it.
struct Copier<'a, R> {
    stream: &'a mut Stream<R>,
    bytes: Vec<u8>,
    /// In all the arrays so far.
    items: &'a mut u64,
}

impl<R: Read> Copier<'_, R> {
    fn take(&mut self, len: u64) -> Result<&[u8]> {
        let end = self.stream.position().saturating_add(len);
        ensure!(end <= MOST_BYTES, "with it the metadata claims {end} bytes, and the limit is {MOST_BYTES}");
        self.stream.append(len, &mut self.bytes)
    }

    fn kind(&mut self) -> Result<u32> {
        let kind = bytemuck::pod_read_unaligned(self.take(4)?);
        ensure!(size(kind).is_some() || matches!(kind, STRING | ARRAY), "its type {kind} is unknown");
        Ok(kind)
    }

    fn len(&mut self) -> Result<u64> {
        self.take(8).map(bytemuck::pod_read_unaligned)
    }

    fn value(&mut self, kind: u32, depth: usize) -> Result<()> {
        if kind != ARRAY {
            let len = size(kind).map_or_else(|| self.len(), Ok)?;
            return self.take(len).map(drop);
        }
        ensure!(depth < DEEPEST, "its arrays are nested over {DEEPEST} deep");
        let (kind, count) = (self.kind()?, self.len()?);
        *self.items = self.items.saturating_add(count);
        ensure!(
            *self.items <= MOST_ITEMS,
            "with it the arrays claim {} items, and the limit is {MOST_ITEMS}",
            self.items
        );
        match size(kind) {
            Some(size) => self.take(size * count).map(drop),
            None => (0..count).try_for_each(|_| self.value(kind, depth + 1)),
        }
    }
}

/// Of bytes that have been checked. Text that is not UTF-8, as some tokens are, gets replacement characters.
fn decode(mut bytes: &[u8]) -> Value {
    fn next<T: bytemuck::Pod>(bytes: &mut &[u8]) -> T {
        bytemuck::pod_read_unaligned(bytes.split_off(..size_of::<T>()).expect("it was checked"))
    }
    fn value(kind: u32, bytes: &mut &[u8]) -> Value {
        match kind {
            0 => Value::Integer(next::<u8>(bytes).into()),
            1 => Value::Integer(next::<i8>(bytes).into()),
            U16 => Value::Integer(next::<u16>(bytes).into()),
            3 => Value::Integer(next::<i16>(bytes).into()),
            U32 => Value::Integer(next::<u32>(bytes).into()),
            I32 => Value::Integer(next::<i32>(bytes).into()),
            6 => Value::Float(next::<f32>(bytes).into()),
            7 => Value::Bool(next::<u8>(bytes) != 0),
            STRING => {
                let len = next::<u64>(bytes) as usize;
                Value::Text(String::from_utf8_lossy(bytes.split_off(..len).expect("it was checked")).into())
            }
            ARRAY => {
                let kind = next(bytes);
                Value::List((0..next::<u64>(bytes)).map(|_| value(kind, bytes)).collect())
            }
            10 => Value::Integer(next::<u64>(bytes).into()),
            11 => Value::Integer(next::<i64>(bytes).into()),
            _ => Value::Float(next(bytes)),
        }
    }
    value(next(&mut bytes), &mut bytes)
}
