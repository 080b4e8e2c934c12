//! The header of a GGUF file: any bytes are refused or read, and what is read is written back to mean the same.

#![no_main]

use libfuzzer_sys::fuzz_target;
use narrowcast_checkpoint::container::gguf::{parse, write};

fuzz_target!(|case: (Option<[u8; 2]>, u32, &[u8])| {
    let (counts, data_len, rest) = case;
    // Few inputs would get past the first 24 bytes by chance.
    let start = counts.map(|counts| {
        let [tensors, notes] = counts.map(|count| u64::from(count % 4).to_le_bytes());
        [*b"GGUF\x03\0\0\0", tensors, notes]
    });
    let bytes = [start.as_ref().map_or(&[][..], |start| start.as_flattened()), rest].concat();
    let Ok((notes, tensors)) = parse(&bytes[..], bytes.len() as u64 + u64::from(data_len)) else { return };
    let tensors = Vec::from_iter(tensors.into_iter().map(|tensor| (tensor.spec, tensor.blocks)));
    let (header, _, len) = write(&notes, &tensors).unwrap();
    let (notes_again, tensors_again) = parse(&header[..], len).unwrap();
    // As text, a NaN equals itself.
    assert_eq!(format!("{:?}", notes.to_metadata()), format!("{:?}", notes_again.to_metadata()));
    let tensors_again = Vec::from_iter(tensors_again.into_iter().map(|tensor| (tensor.spec, tensor.blocks)));
    assert_eq!(write(&notes_again, &tensors_again).unwrap().0, header);
});
