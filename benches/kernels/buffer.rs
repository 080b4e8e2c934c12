//! Memory for the benchmarks.

/// Touched bytes that start a cache line.
pub struct Buffer {
    bytes: Vec<u8>,
    len: usize,
}

impl Buffer {
    pub fn new(len: usize) -> Self {
        Self { bytes: vec![0x55; len + 64], len }
    }

    pub fn get(&self) -> &[u8] {
        &self.bytes[self.bytes.as_ptr().align_offset(64)..][..self.len]
    }

    pub fn get_mut(&mut self) -> &mut [u8] {
        let start = self.bytes.as_ptr().align_offset(64);
        &mut self.bytes[start..][..self.len]
    }
}
