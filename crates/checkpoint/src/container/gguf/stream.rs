//! The numbers and strings of a header. No length in it is trusted before the file has shown that it has the bytes.

use std::io::Read;

use anyhow::{Context, Result, ensure};

pub struct Stream<R> {
    file: R,
    position: u64,
    len: u64,
}

impl<R: Read> Stream<R> {
    pub fn new(file: R, len: u64) -> Self {
        Self { file, position: 0, len }
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    pub fn is_at_end(&self) -> bool {
        self.position == self.len
    }

    /// Adds the next `len` bytes to `bytes`, and returns them.
    pub fn append<'b>(&mut self, len: u64, bytes: &'b mut Vec<u8>) -> Result<&'b [u8]> {
        self.advance(len)?;
        let start = bytes.len();
        bytes.resize(start + len as usize, 0);
        self.file.read_exact(&mut bytes[start..])?;
        Ok(&bytes[start..])
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.advance(N as u64)?;
        self.file.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    pub fn skip(&mut self, len: u64) -> Result<()> {
        self.advance(len)?;
        Ok(std::io::copy(&mut (&mut self.file).take(len), &mut std::io::sink()).map(drop)?)
    }

    /// How many there are of `what`.
    pub fn count(&mut self, what: &str, limit: u64) -> Result<u64> {
        let count = u64::from_le_bytes(self.array()?);
        ensure!(count <= limit, "it claims {count} {what}, and the limit is {limit}");
        Ok(count)
    }

    pub fn text(&mut self, what: &str, limit: u64) -> Result<String> {
        let (len, mut bytes) = (u64::from_le_bytes(self.array()?), Vec::new());
        ensure!(len <= limit, "it claims {what} of {len} bytes, and the limit is {limit}");
        self.append(len, &mut bytes)?;
        String::from_utf8(bytes).with_context(|| format!("it has {what} that is not UTF-8"))
    }

    fn advance(&mut self, len: u64) -> Result<()> {
        ensure!(len <= self.len - self.position, "truncated: the file ends after {} bytes", self.len);
        self.position += len;
        Ok(())
    }
}

pub fn put_string(bytes: &mut Vec<u8>, text: &str) {
    bytes.extend((text.len() as u64).to_le_bytes());
    bytes.extend(text.as_bytes());
}
