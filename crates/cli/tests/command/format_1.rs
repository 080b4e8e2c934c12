//! What the first release stored. `format_1/` holds what it wrote in each scheme, and what it dequantized that to.

use std::fs;
use std::path::Path;

use crate::support::*;

#[test]
fn its_checkpoints_scan_and_dequantize_to_the_same_bits() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/format_1");
    for scheme in ["fp8-tensor", "fp8-row", "fp8-block", "int4-group", "mxfp4", "nvfp4"] {
        let place = Place::new();
        for name in ["config.json", "model.safetensors", "model.plain.safetensors"] {
            place.write(&format!("in/{name}"), fs::read(fixtures.join(scheme).join(name)).unwrap());
        }
        place.says("scan in", 0, &["0 problems and 0 warnings", "2 quantized weights"]);
        place.run("dequantize in out", 0);
        assert_eq!(place.load("out"), place.load("in/model.plain.safetensors"), "{scheme}");
    }
}
