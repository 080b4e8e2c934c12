//! What earlier releases stored. `format_1/` and `format_2/` each hold what one wrote in every scheme, and what it
//! dequantized that to.

use std::fs;
use std::path::Path;

use crate::support::*;

#[test]
fn their_checkpoints_scan_and_dequantize_to_the_same_bits() {
    for (format, schemes) in [("format_1", 6), ("format_2", 8)] {
        let fixtures =
            fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(format)).unwrap();
        let fixtures = Vec::from_iter(fixtures.map(|entry| entry.unwrap().path()));
        assert_eq!(fixtures.len(), schemes);
        for fixture in fixtures {
            let place = Place::new();
            for name in ["config.json", "model.safetensors", "model.plain.safetensors"] {
                place.write(&format!("in/{name}"), fs::read(fixture.join(name)).unwrap());
            }
            place.says("scan in", 0, &["0 problems and 0 warnings", "2 quantized weights"]);
            place.run("dequantize in out", 0);
            assert_eq!(place.load("out"), place.load("in/model.plain.safetensors"), "{fixture:?}");
        }
    }
}
